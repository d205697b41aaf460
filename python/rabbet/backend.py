"""Rabbet as an `onnx.backend`. Only this module needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ._errors import InvalidError, UnsupportedError
from ._program import Program
from .onnxruntime import get_available_providers

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_BACKENDS = {"CPU": "cpu", "CUDA": "cuda", "CUDA:0": "cuda"}


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) > len(names):
        raise InvalidError(f"expected {len(names)} inputs, found {len(values)}")
    return dict(zip(names, values, strict=False))


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    array = np.asarray(value)
    return onnx.helper.make_tensor_value_info(
        name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


class _Prepared(BackendRep):
    def __init__(self, program: Program) -> None:
        self._program = program
        self._outputs = namedtupledict("Outputs", [value.name for value in program.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        outputs = self._program.run(_by_name([value.name for value in self._program.inputs], inputs))
        return self._outputs(*(outputs[value.name] for value in self._program.outputs))


class _Backend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in _BACKENDS and (device == "CPU" or len(get_available_providers()) > 1)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> _Prepared:
        """The keywords are those of `rabbet.compile`; the tolerances of ONNX's tests are dropped."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device {device} is not available")
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        options.setdefault("backend", _BACKENDS[device])
        return _Prepared(Program(model, **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        feeds = _by_name([name for name in node.input if name], inputs)
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [_declare(name, value) for name, value in feeds.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.pop("opset_version", 1 if node.domain else onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **kwargs).run(feeds)


is_compatible = _Backend.is_compatible
prepare = _Backend.prepare
run_model = _Backend.run_model
run_node = _Backend.run_node
supports_device = _Backend.supports_device
