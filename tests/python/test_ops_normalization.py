"""The normalizations, and Softmax and its relatives."""

import numpy as np
import pytest
from oracle import check_op, floats
from single_op import check_reference, check_refused, run_op


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax", "LpNormalization"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_along_an_axis(op, axis):
    check_op(op, floats(30, 41, 70) * 50, axis=axis)
    assert run_op(op, floats(2, 0, 3), axis=axis)[0].shape == (2, 0, 3)


def test_hardmax_takes_the_first_of_equals():
    check_op("Hardmax", np.array([[1, 3, 3], [2, 2, 2]], np.float32))


@pytest.mark.parametrize("power", [1, 2])
def test_a_zero_norm_gives_zeros(power):
    check_op("LpNormalization", np.array([[0, 0], [3, -4]], np.float32), p=power)


@pytest.mark.parametrize("shape", [(2, 6, 5), (3, 6, 4, 5), (1, 6, 2, 3, 4)])
def test_by_channel(shape):
    x, scale, bias = floats(*shape), floats(6), floats(6) + 1
    check_op("BatchNormalization", x, scale, bias, scale / 2, abs(bias), epsilon=0.01)
    check_op("InstanceNormalization", x, scale, bias, epsilon=0.01)
    for groups in (1, 2, 6):
        check_op("GroupNormalization", x, scale, bias, num_groups=groups)


@pytest.mark.parametrize("size", [1, 3, 5, 9])
def test_lrn(size):
    check_op("LRN", floats(2, 7, 3, 4), size=size, alpha=0.7, beta=0.6, bias=1.5)


def test_an_even_lrn_window_leans_forwards():
    [y] = run_op("LRN", np.array([[[1], [2], [3]]], np.float32), size=2, alpha=2.0, beta=1.0, bias=0.0)
    np.testing.assert_allclose(y.ravel(), [1 / 5, 2 / 13, 3 / 9], rtol=1e-6)


@pytest.mark.parametrize(
    ("axis", "scale"),
    [(-1, (5,)), (1, (3, 5)), (0, (2, 3, 5)), (1, (5,)), (1, (3, 1)), (2, (2, 1, 5)), (2, (3, 5))],
)
def test_over_the_last_axes(axis, scale):
    x = floats(2, 3, 5) + 3
    check_op("LayerNormalization", x, floats(*scale), floats(*scale) + 1, axis=axis, outputs=3)
    check_op("LayerNormalization", x, floats(*scale), axis=axis, epsilon=0.1)
    check_op("RMSNormalization", x, floats(*scale), axis=axis, opset=23)


def test_half_precision_statistics_are_float():
    x = floats(3, 8).astype(np.float16)
    results = run_op("LayerNormalization", x, x[0], outputs=3)
    assert [result.dtype for result in results] == [np.float16, np.float32, np.float32]
    np.testing.assert_allclose(results[1].ravel(), x.astype(np.float32).mean(axis=1), atol=1e-6)


def test_double_keeps_its_precision():
    x = np.random.default_rng(0).normal(size=(2, 4, 4))
    check_reference("Softmax", x, axis=1, tolerance=1e-13)
    check_reference("InstanceNormalization", x, x[0, 0], x[0, 1], epsilon=0.25, tolerance=1e-13)
    check_reference("LayerNormalization", x, x[0, 0], x[0, 1], epsilon=0.25, tolerance=1e-13)


def test_bad_attributes_and_operands():
    x, six = floats(2, 6, 5), floats(6)
    check_refused("axis", "Softmax", x, axis=3)
    check_refused("do not divide into 4", "GroupNormalization", x, six, six, num_groups=4)
    check_refused("must have the shape", "InstanceNormalization", x, six, floats(5))
    check_refused("does not broadcast", "LayerNormalization", x, six)
    check_refused("stash_type", "LayerNormalization", x, floats(5), stash_type=7)
    check_refused("size must be at least 1", "LRN", x, size=0)
    check_refused("p must be 1 or 2", "LpNormalization", x, p=3)
