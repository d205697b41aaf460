"""Unary and binary ops, Clip and Where."""

import numpy as np
import pytest
from op_cases import FLOATS, SIGNED, SIZES, UNSIGNED, assert_refused, assert_same, counting, extremes, run_op
from oracle import check_op, constant, floats

PLAIN = """Abs Neg Sign Floor Ceil Round Reciprocal Exp Erf Sin Cos Tan Atan Sinh Cosh Tanh Asinh Relu
    LeakyRelu Elu Selu Celu ThresholdedRelu Sigmoid HardSigmoid HardSwish Gelu Softplus Softsign Mish
    Shrink"""
DOMAINS = {
    "Sqrt": (0, 9),
    "Log": (0.01, 9),
    "Asin": (-1, 1),
    "Acos": (-1, 1),
    "Acosh": (1, 9),
    "Atanh": (-0.9, 0.9),
}
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -1.5], np.float32)


@pytest.mark.parametrize("op", [*PLAIN.split(), *DOMAINS])
def test_unary(op):
    x = np.linspace(*DOMAINS.get(op, (-4, 4.75)), 36, dtype=np.float32).reshape(4, 9)
    x = x[x != 0] if op == "Reciprocal" else x
    check_op(op, x)
    single = run_op(op, x)
    np.testing.assert_allclose(run_op(op, x.astype(np.float64)), single, rtol=1e-6, atol=1e-6)
    half = x.astype(np.float16)
    assert_same(run_op(op, half), run_op(op, half.astype(np.float32)).astype(np.float16))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LeakyRelu", {"alpha": -2.0}),
        ("Elu", {"alpha": 0.5}),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("Celu", {"alpha": 2.0}),
        ("ThresholdedRelu", {"alpha": -0.3}),
        ("HardSigmoid", {"alpha": 0.9, "beta": 0.1}),
        ("Gelu", {"approximate": "tanh"}),
        ("Shrink", {"bias": 0.25, "lambd": 0.75}),
    ],
)
def test_activation_attributes(op, attributes):
    check_op(op, 3 * floats(5, 7), **attributes)


def test_swish():
    x = floats(20)
    np.testing.assert_allclose(run_op("Swish", x, alpha=1.7), x / (1 + np.exp(-1.7 * x)), rtol=1e-5)


@pytest.mark.parametrize("op", ["Softplus", "Mish", "Swish", "Gelu", "HardSwish", "Relu"])
def test_rectifiers_neither_overflow_nor_lose_nan(op):
    assert_same(run_op(op, np.float32([1e4, -1e4, np.nan])), np.float32([1e4, 0, np.nan]))


def test_tests_of_floats():
    check_op("IsNaN", SPECIAL)
    check_op("IsInf", SPECIAL)
    check_op("IsInf", SPECIAL, detect_negative=0)
    check_op("IsInf", SPECIAL, detect_positive=0)
    check_op("Not", np.array([True, False]))


def test_equality_of_booleans():
    truths = np.array([False, True, True])
    check_op("Equal", truths[:, None], truths)


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integers_are_exact(dtype):
    x = extremes(dtype)
    for op, function in {"Abs": np.abs, "Sign": np.sign, "BitwiseNot": np.invert}.items():
        assert_same(run_op(op, x), function(x))
    if dtype in SIGNED:
        assert_same(run_op("Neg", x), -x)
        assert_same(run_op("Relu", x), np.maximum(x, 0))
    assert_same(run_op("Clip", x, x[1], x[-2]), np.clip(x, x[1], x[-2]))
    column = x[:, None]
    with np.errstate(all="ignore"):
        assert_same(run_op("Mod", column, x), np.mod(column, x))
        assert_same(run_op("Mod", column, x, fmod=1), np.fmod(column, x))
    assert_same(run_op("BitwiseAnd", column, x), column & x)
    assert_same(run_op("BitwiseOr", column, x), column | x)
    assert_same(run_op("BitwiseXor", column, x), column ^ x)


@pytest.mark.parametrize("dtype", UNSIGNED)
def test_bit_shift(dtype):
    x, by = extremes(dtype)[:, None], np.array([0, 1, 7, 8, 31, 63, 64, 200], dtype)
    assert_same(run_op("BitShift", x, by, direction="LEFT"), x << by)
    assert_same(run_op("BitShift", x, by, direction="RIGHT"), x >> by)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_remainders(dtype):
    x = np.array([-7.5, 7.5, -2, 2, 0, np.inf], dtype)
    with np.errstate(invalid="ignore"):
        assert_same(run_op("Mod", x[:, None], x, fmod=1), np.fmod(x[:, None], x))


@pytest.mark.parametrize("base", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("exponent", [np.float32, np.float64, np.int32, np.int64])
def test_power_of_mixed_types(base, exponent):
    check_op("Pow", np.array([[-3], [1], [2], [5]], base), np.array([0, 1, 2, 3, 7], exponent))


def test_integer_powers():
    assert_same(run_op("Pow", [3], np.uint8([39])), [3**39])
    assert_same(run_op("Pow", [1, -1, -1, 2, 0], [-5, -5, -4, -1, -1]), [1, -1, 1, 0, 0])
    assert_same(run_op("Pow", [9, 10], np.float32(0.5)), [3, 3])


@pytest.mark.parametrize("slope", [(), (1,), (3, 1), (2, 3, 4)])
def test_prelu(slope):
    check_op("PRelu", floats(2, 3, 4), constant(counting(*slope) - np.float32(0.5)))


@pytest.mark.parametrize("bounds", [(), (-0.5,), (None, 0.5), (-0.5, 0.25), (0.5, -0.5)])
def test_clip(bounds):
    check_op(
        "Clip", floats(3, 9), *[None if bound is None else np.array(bound, np.float32) for bound in bounds]
    )


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize(
    "shapes", [[(2, 5)] * 3, [(3, 1, 1), (4, 1), (5,)], [(), (), ()], [(0, 1), (), (3,)]]
)
def test_where(dtype, shapes):
    condition = counting(*shapes[0], dtype=np.bool_)
    x, y = counting(*shapes[1], dtype=dtype), np.full(shapes[2], -1).astype(dtype)
    assert_same(run_op("Where", condition, x, y), np.where(condition, x, y))


def test_refusals():
    x = floats(2, 3)
    assert_refused("approximate cannot be 'fast'", "Gelu", x, approximate="fast")
    assert_refused("direction cannot be 'UP'", "BitShift", np.uint8([1]), np.uint8([1]), direction="UP")
    assert_refused("must be one element", "Clip", x, x)
    assert_refused("does not broadcast", "PRelu", x, floats(4, 2, 3))
    assert_refused("cannot be float32", "Where", x, x, x)
    assert_refused("does not take int64", "Sqrt", [4])
