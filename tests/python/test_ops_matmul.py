"""MatMul and Gemm."""

import itertools

import numpy as np
import pytest
from oracle import check_op, floats
from single_op import check_reference, check_refused, run_op


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 3, 5), (4, 5, 9)),
        ((3, 5), (2, 1, 5, 2)),
        ((2, 3, 5), (1, 1, 5, 2)),
        ((131, 300), (300, 75)),
        ((0, 5), (5, 2)),
        ((3, 0), (0, 2)),
    ],
)
def test_matmul(left, right):
    check_op("MatMul", floats(*left), floats(*right) / 8)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integer_products_wrap_exactly(dtype):
    limits = np.iinfo(dtype)
    a, b, c = np.random.default_rng(0).integers(limits.min, limits.max, (3, 7, 7), dtype)
    np.testing.assert_array_equal(run_op("MatMul", a, b)[0], a @ b, strict=True)
    np.testing.assert_array_equal(run_op("Gemm", a, b, c, alpha=3.0)[0], 3 * (a @ b) + c, strict=True)


@pytest.mark.parametrize(("flips_a", "flips_b"), list(itertools.product([0, 1], repeat=2)))
@pytest.mark.parametrize("addend", [None, (1,), (9,), (6, 1), (6, 9)])
def test_gemm(flips_a, flips_b, addend):
    a = floats(5, 6) if flips_a else floats(6, 5)
    b = floats(9, 5) if flips_b else floats(5, 9)
    check_op("Gemm", a, b, addend and floats(*addend), transA=flips_a, transB=flips_b, alpha=0.5, beta=-2.0)


def test_double_keeps_its_precision():
    a, b, c = np.random.default_rng(0).normal(size=(3, 9, 9))
    check_reference("Gemm", a, b, c, beta=0.5, tolerance=1e-13)


def test_bad_operands():
    check_refused("cannot be multiplied", "MatMul", floats(2, 3), floats(4, 2))
    check_refused("batch axes", "MatMul", floats(2, 2, 3), floats(3, 3, 2))
    check_refused("must be a matrix", "Gemm", floats(3), floats(3, 2))
    check_refused("does not broadcast", "Gemm", floats(1, 3), floats(3, 2), floats(4, 2))
