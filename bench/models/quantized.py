"""The suite's models in int8, as ONNX Runtime's quantizer writes them: QDQ, with a scale for each channel."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

from bench.models.__main__ import make
from bench.models.export import Exported

FIRST_OPSET_WITH_AXES = 13


def with_scales_by_channel(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model at an opset whose DequantizeLinear can have them."""
    if any(opset.domain == "" and opset.version < FIRST_OPSET_WITH_AXES for opset in model.opset_import):
        return onnx.version_converter.convert_version(model, FIRST_OPSET_WITH_AXES)
    return model


def static(name: str, *ops: str) -> Exported:
    """Quantizes these ops, or else all. It is calibrated on the one input that it is raced on."""
    exported = make(name)
    samples = iter([{key: tensor.numpy() for key, tensor in exported.inputs.items()}])
    logging.getLogger().setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        onnx.save(with_scales_by_channel(exported.model), source)
        quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            QuantFormat.QDQ,
            op_types_to_quantize=list(ops),
            per_channel=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
        )
        return replace(exported, model=onnx.load(target))
