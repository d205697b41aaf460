"""ONNX's backend test data, from the installed package, on every back end."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from binding import Program, RabbetError
from onnx import numpy_helper
from oracle import BACKENDS, assert_outputs

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
RTOL, ATOL = 1e-3, 1e-7  # the suite's own
BFLOAT16_RTOL = 2**-6  # likewise

# Each pattern names cases that fail, and gives the reason. One of them that passes fails the test.
KNOWN_FAILURES = {
    r"node/(string_.*|strnormalizer_.*|regex_full_match_.*|equal_string.*)|simple/strnorm_model_.*": (
        "strings are not supported"
    ),
    r"node/ai_onnx_ml_label_encoder_.*": "their keys are strings",
    r"simple/gradient_.*": "Rabbet does not differentiate graphs",
    r"node/adam_multiple": "its answers were computed with an epsilon that its model does not have",
    r"node/image_decoder_.*": "ImageDecoder needs codecs, and the library links only libc",
    r"node/bernoulli.*": "the expected numbers are random, and were not drawn from the model's seed",
    r"node/dft_inverse(_opset19)?": "it expects float32 rounding noise of 2e-7 where the answer is 0",
    r"node/l2normalization_axis_0": (
        "it expects NaN for a vector of zeros, which ONNX Runtime and PyTorch leave as zeros"
    ),
    r"node/maxunpool_export_with_output_shape": (
        "its indices ignore output_shape, unlike those that MaxPool gives"
    ),
    r"node/qlinearmatmul_[23]D_int8_.*": "its results wrap where the specification has them saturate",
    r"node/resize_downsample_scales_(cubic|linear)_align_corners": (
        "it aligns to the corner of a fractional size, where exported models mean the last pixel"
    ),
}

# These could pass by chance, so they count as failed without a run.
UNSEEDED = r"node/bernoulli(_double)?(_expanded)?"

READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def name(self):
        return f"{self.folder.parent.name}/{self.folder.name.removeprefix('test_')}"

    @property
    def known_failure(self):
        return next(
            (why for pattern, why in KNOWN_FAILURES.items() if re.fullmatch(pattern, self.name)), None
        )

    def interface(self):
        graph = onnx.load(self.folder / "model.onnx").graph
        weights = {tensor.name for tensor in graph.initializer}
        return [value for value in graph.input if value.name not in weights], list(graph.output)

    def has_plain_tensors(self):
        types = [value.type for values in self.interface() for value in values]
        return all(kind.tensor_type.elem_type not in (0, onnx.TensorProto.STRING) for kind in types)


CASES = [Case(folder) for suite in SUITES for folder in sorted((DATA / suite).glob("test_*"))]


def read_values(folder, prefix, declarations):
    values = {}
    for index, declared in enumerate(declarations):
        message, convert = READERS[declared.type.WhichOneof("value")]
        values[declared.name] = convert(message.FromString((folder / f"{prefix}_{index}.pb").read_bytes()))
    return values


def compare(got, expected, where):
    if expected is None:
        assert got is None, where
    elif isinstance(expected, list):
        assert len(got) == len(expected), where
        for item, wanted in zip(got, expected, strict=True):
            compare(item, wanted, where)
    else:
        rtol = BFLOAT16_RTOL if expected.dtype.name == "bfloat16" else RTOL
        assert_outputs({where: got}, {where: expected}, rtol, ATOL)


@cache
def failure(case, backend):
    """What went wrong, or None."""
    if re.fullmatch(UNSEEDED, case.name):
        return "its results are random"
    inputs, outputs = case.interface()
    try:
        program = Program(case.folder / "model.onnx", backend)
        for folder in sorted(case.folder.glob("test_data_set_*")):
            got = program.run(read_values(folder, "input", inputs))
            for name, expected in read_values(folder, "output", outputs).items():
                compare(got[name], expected, name)
        assert program.warnings == []
    except (RabbetError, AssertionError) as error:
        return f"{type(error).__name__}: {error}"
    return None


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    for backend in BACKENDS:
        if case.known_failure:
            assert failure(case, backend), f"it passes on {backend}, so it is no known failure"
        else:
            assert failure(case, backend) is None, backend
    if case.known_failure:
        pytest.skip(case.known_failure)


def test_every_known_failure_names_a_case():
    for pattern in KNOWN_FAILURES:
        assert any(re.fullmatch(pattern, case.name) for case in CASES), pattern


@pytest.mark.parametrize("backend", BACKENDS)
def test_share_of_plain_cases_that_pass(backend):
    passes = [failure(case, backend) is None for case in CASES if case.has_plain_tensors()]
    assert len(passes) > 1500
    assert np.mean(passes) >= 0.98
