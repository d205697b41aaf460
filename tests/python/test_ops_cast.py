"""Cast, against NumPy, ml_dtypes and the tables in ONNX's specification."""

import ml_dtypes
import numpy as np
import pytest
from binding import Program
from onnx import TensorProto, helper
from op_cases import FLOATS, SIGNED, UNSIGNED, assert_refused, assert_same, extremes, run_op
from oracle import make_model

FLOAT8 = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
PACKED = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn]

# Every bfloat16, which includes each tie of the narrower formats, and its neighbours in float32.
PROBES = ((np.arange(1 << 16)[:, None] << 16) + [-1, 0, 1, 0x1000, 0x8000]).astype(np.uint32).view(np.float32)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def through(dtype, x, op="Identity", constants=None, **attributes):
    """Casts float32 to the type, applies an op there, and casts back."""
    constants = constants or {}
    nodes = [
        helper.make_node("Cast", ["x"], ["narrow"], to=code_of(dtype), **attributes),
        helper.make_node(op, ["narrow", *constants], ["moved"]),
        helper.make_node("Cast", ["moved"], ["y"], to=TensorProto.FLOAT),
    ]
    model = make_model(nodes, {"x": x}, ["y"], constants, opset=25)
    return Program(model, backend="portable").run({"x": x})["y"]


def assert_same_with_signs(actual, expected):
    assert_same(actual, expected)
    assert_same(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


@pytest.mark.parametrize("source", SIGNED + UNSIGNED)
def test_from_integers(source):
    for target in [*SIGNED, *UNSIGNED, *FLOATS, np.bool_]:
        assert_same(run_op("Cast", extremes(source), to=code_of(target)), extremes(source).astype(target))


@pytest.mark.parametrize("source", [*FLOATS, np.bool_])
def test_from_floats_and_bool(source):
    x = np.array([-0.0, -0.9, 0.1, 1.5, 2.5, 127.9]).astype(source)
    for target in [*SIGNED, *UNSIGNED, *FLOATS, np.bool_]:
        assert_same(run_op("Cast", x, to=code_of(target)), x.astype(target))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float4_e2m1fn, *FLOAT8])
def test_rounding_without_saturation(dtype):
    assert_same_with_signs(through(dtype, PROBES, saturate=0), PROBES.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", FLOAT8)
def test_saturation(dtype):
    limit = float(ml_dtypes.finfo(dtype).max)
    expected = np.clip(PROBES, -limit, limit).astype(dtype).astype(np.float32)
    assert_same_with_signs(through(dtype, PROBES), expected)


@pytest.mark.parametrize(
    ("mode", "expected"), [("up", [1, 2, 2, 2]), ("down", [1, 1, 1, 1]), ("nearest", [1, 1, 2, 2])]
)
def test_powers_of_two(mode, expected):
    power = ml_dtypes.float8_e8m0fnu
    assert_same(through(power, np.float32([1, 1.25, 1.5, 1.75]), round_mode=mode), np.float32(expected))
    beyond = np.float32([0, 1e-42, np.inf, np.nan])
    assert_same(through(power, beyond, round_mode=mode), np.float32([2.0**-127, 2.0**-127, 2.0**127, np.nan]))
    assert np.isnan(through(power, beyond, round_mode=mode, saturate=0)).all()


@pytest.mark.parametrize("dtype", PACKED)
def test_packed_types_move(dtype):
    x = np.arange(-9, 16, dtype=np.float32).reshape(5, 5)
    # Out of range, ml_dtypes wraps only integers.
    expected = x.astype(np.int8).astype(dtype).astype(np.float32)
    assert_same(through(dtype, x, "Transpose"), expected.T)
    assert_same(
        through(dtype, x, "Pad", {"pads": np.array([1, 0, 1, 2])}), np.pad(expected, [(1, 1), (0, 2)])
    )


def test_refusals():
    assert_refused("not the number of a type", "Cast", [1], to=1 << 32 | 1)
    assert_refused("round_mode cannot be 'even'", "Cast", [1], to=1, round_mode="even")
    assert_refused("string", "Cast", [1], to=TensorProto.STRING)
