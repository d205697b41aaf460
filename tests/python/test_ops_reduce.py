"""Reductions, ArgMax, ArgMin and CumSum."""

import itertools

import numpy as np
import pytest
from op_cases import SIGNED, UNSIGNED, assert_refused, assert_same, counting, extremes, ints, run_op
from oracle import check_op, constant, floats

# With the result for an empty set, and for one element of -2.
REDUCTIONS = {
    "ReduceSum": (0, -2),
    "ReduceMean": (np.nan, -2),
    "ReduceProd": (1, -2),
    "ReduceMax": (-np.inf, -2),
    "ReduceMin": (np.inf, -2),
    "ReduceL1": (0, 2),
    "ReduceL2": (0, 2),
    "ReduceSumSquare": (0, 4),
    "ReduceLogSum": (-np.inf, np.nan),
    "ReduceLogSumExp": (-np.inf, -2),
}


@pytest.mark.parametrize("op", REDUCTIONS)
def test_axes(op):
    x = np.abs(floats(3, 2, 19)) + 0.25 if op in ("ReduceLogSum", "ReduceProd") else floats(3, 2, 19)
    check_op(op, x, keepdims=0)
    check_op(op, x, np.array([1]))
    for axes in [(0,), (-1,), (2, 0), (0, 1), ()]:
        check_op(op, x, ints(*axes), keepdims=len(axes) % 2)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_empty_sets_and_no_axes(op):
    of_nothing, of_one = REDUCTIONS[op]
    assert_same(run_op(op, counting(2, 0), [1]), np.full((2, 1), of_nothing, np.float32))
    assert_same(run_op(op, counting(0, 2), [1]), counting(0, 1))
    assert_same(run_op(op, np.float16([-2, -2]), noop_with_empty_axes=1), np.float16([of_one] * 2))
    assert_same(run_op(op, -2.0), float(of_one))


@pytest.mark.parametrize("op", ["ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare"])
def test_small_integers(op):
    check_op(op, counting(4, 6, dtype=np.int32) - 11, ints(1))


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integers_are_exact(dtype):
    x = np.tile(extremes(dtype), 3).reshape(-1, 2)
    for op, function in {"Sum": np.add, "Prod": np.multiply, "Max": np.maximum, "Min": np.minimum}.items():
        assert_same(run_op("Reduce" + op, x, [0], keepdims=0), function.reduce(x, 0, dtype))
        assert_same(run_op("Reduce" + op, x, keepdims=0), function.reduce(x, None, dtype))
    assert_same(run_op("ArgMax", x, axis=1, keepdims=0), x.argmax(1))
    assert_same(run_op("CumSum", x, 0), x.cumsum(0, dtype))
    assert_same(run_op("ReduceMax", x[:0], keepdims=0), x.min())
    assert_same(run_op("ReduceMin", x[:0], keepdims=0), x.max())


def test_booleans():
    x = np.array([[True, True], [True, False], [False, False]])
    for part in [x, x[:, :0]]:
        assert_same(run_op("ReduceMax", part, [1], keepdims=0), part.any(1))
        assert_same(run_op("ReduceMin", part, [1], keepdims=0), part.all(1))


@pytest.mark.parametrize("position", [0, 9, 20])
def test_nan_is_the_extreme(position):
    x = np.where(np.arange(21) == position, np.nan, counting(21))
    for end in ["Max", "Min"]:
        assert np.isnan(run_op("Reduce" + end, x)).all()
        assert_same(run_op("Arg" + end, x), [position])


def test_long_sums_stay_accurate():
    x = np.full((1 << 20, 2), 0.1, np.float32)
    assert_same(run_op("ReduceMean", x, [0]), x[:1])
    assert_same(run_op("ReduceMean", x), x[:1, :1])


def test_log_sum_exp_does_not_overflow():
    x = np.array([[1e4, 1e4], [-1e4, -np.inf], [np.inf, 0], [-np.inf, -np.inf]])
    np.testing.assert_allclose(run_op("ReduceLogSumExp", x, [1], keepdims=0), np.logaddexp(*x.T), rtol=1e-14)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_extremes_with_ties(op):
    for axis, last in itertools.product([0, 1, -1], [0, 1]):
        check_op(op, np.round(floats(4, 5, 6)), axis=axis, keepdims=last, select_last_index=last)


def test_the_largest_among_infinities_and_nans():
    x = np.float32([[1, np.nan, 3, np.nan], [-np.inf, np.inf, 2, np.inf], [-np.inf] * 4, [-0.0, 0, -1, 0]])
    assert_same(run_op("ArgMax", x, axis=1, keepdims=0), x.argmax(1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_cumulative_sum(dtype):
    for axis, exclusive, reverse in itertools.product([0, 1, -1], [0, 1], [0, 1]):
        x = counting(2, 3, 4, dtype=dtype)
        check_op("CumSum", x, constant(np.array(axis, np.int32)), exclusive=exclusive, reverse=reverse)


def test_refusals():
    x = counting(2, 3)
    assert_refused("axis 2 is out of range", "ReduceSum", x, [2])
    assert_refused("axis -3 is out of range", "ArgMax", x, axis=-3)
    assert_refused("no extreme", "ArgMin", counting(0, 3))
    assert_refused("axis 2 is out of range", "CumSum", x, 2)
    assert_refused("must be one element", "CumSum", x, [0, 1])
