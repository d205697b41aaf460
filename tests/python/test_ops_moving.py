"""Ops that move elements, and those that make a tensor from a few numbers."""

import itertools

import numpy as np
import pytest
from onnx import numpy_helper
from op_cases import SIZES, assert_refused, assert_same, counting, ints, run_op
from oracle import check_op, constant

LOWEST, HIGHEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("shape", [(), (0, 3, 2), (67, 1, 19), (2, 3, 17, 5)])
def test_transpose(dtype, shape):
    x = counting(*shape, dtype=dtype)
    assert_same(run_op("Transpose", x), x.T)
    for perm in itertools.permutations(range(x.ndim)) if shape else []:
        assert_same(run_op("Transpose", x, perm=perm), x.transpose(perm))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", SIZES)
def test_concat_and_split(axis, dtype):
    x = counting(5, 5, 5, dtype=dtype)
    check_op("Concat", *[part.copy() for part in np.split(x, [1, 1, 4], axis)], axis=axis)
    check_op("Split", x, ints(1, 0, 3, 1), outputs=4, axis=axis)
    check_op("Split", x, outputs=3, axis=axis, num_outputs=3)


def test_split_into_many():
    check_op("Split", counting(2, 20), ints(*[1] * 20), outputs=20, axis=1)


@pytest.mark.parametrize("step", [1, 2, -1, -3, HIGHEST, LOWEST])
def test_slice_bounds(step):
    x = counting(2, 5)
    for start, end in itertools.product([LOWEST, -5, -2, 0, 3, 5, HIGHEST], [LOWEST, -6, -1, 0, 4, HIGHEST]):
        # Unlike Python, ONNX moves a start before the front onto the first element.
        # The highest end means "all the way" in either direction, as in ONNX Runtime.
        expected = x[:, max(start, -5) : None if end == HIGHEST else end : step]
        assert_same(run_op("Slice", x, [start], [end], [-1], [step]), expected)


def test_slice_of_several_axes():
    x = counting(4, 5, 6)
    check_op("Slice", x, ints(1, 2), ints(3, HIGHEST))
    check_op("Slice", x, ints(-1, 1), ints(LOWEST, 4), ints(2, 0), ints(-2, 2))
    check_op("Slice", x, np.int32([1, 0]), np.int32([4, 5]), None, np.int32([2, 3]))
    check_op("Slice", counting(0, 3), ints(-1), ints(LOWEST), ints(0), ints(-1))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", SIZES)
def test_gather(axis, dtype):
    x = counting(3, 4, 5, dtype=dtype)
    for indices in [np.array(-1), np.int32([[0, -3], [2, 2]]), np.zeros((2, 0), np.int64)]:
        check_op("Gather", x, indices, axis=axis)
    check_op("GatherElements", x, counting(2, 3, 4, dtype=np.int64) % 5 - 2, axis=axis)


@pytest.mark.parametrize(
    ("shape", "batch_dims"), [((3,), 0), ((5, 1), 0), ((2, 2, 2), 0), ((3, 2), 1), ((3, 4, 2, 1), 2)]
)
def test_gather_nd(shape, batch_dims):
    check_op("GatherND", counting(3, 4, 5), counting(*shape, dtype=np.int64) % 5 - 2, batch_dims=batch_dims)


@pytest.mark.parametrize("target", [(), (1,), (4,), (2, 1, 4), (2, 3, 1), (0, 1, 1)])
def test_expand(target):
    check_op("Expand", counting(3, 1), ints(*target))


@pytest.mark.parametrize("repeats", [(1, 1, 1), (2, 3, 2), (1, 5, 1), (3, 0, 1), (1, 1, 3000)])
def test_tile(repeats):
    check_op("Tile", counting(2, 1, 3), ints(*repeats))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize("pads", [(0, 1, 2, 1, 0, 2), (5, 0, 9, 0, 7, 11), (0, -1, 2, 1, 1, -2)])
def test_pad(mode, pads):
    x = counting(2, 4, 5)
    pairs = np.reshape(pads, (2, 3)).T
    kept = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]
    assert_same(run_op("Pad", x, pads, mode=mode), np.pad(kept, np.maximum(pairs, 0), mode))


def test_pad_values_and_axes():
    x = counting(2, 3, 4)
    check_op("Pad", x, ints(1, 2, 3, -1), np.array(7, np.float32), ints(-1, 0))
    check_op("Pad", counting(0, 2), ints(1, 0, 1, 1), constant(np.array(7, np.float32)))
    assert_same(run_op("Pad", [1, 2], [-3, 3], HIGHEST), [HIGHEST, HIGHEST])
    assert_same(run_op("Pad", np.ones((1,) * 7), [0] * 13 + [1]).ravel(), [1.0, 0])


@pytest.mark.parametrize("k", [LOWEST, -3, -1, 0, 2, 4, HIGHEST])
def test_trilu(k):
    x = counting(2, 3, 4) + 1
    near = np.clip(k, -9, 9)
    assert_same(run_op("Trilu", x, k), np.triu(x, near))
    assert_same(run_op("Trilu", x, k, upper=0), np.tril(x, near))


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5001)])
def test_constant_of_shape(shape):
    check_op("ConstantOfShape", np.array(shape, np.int64))
    for dtype in SIZES:
        check_op(
            "ConstantOfShape", np.array(shape, np.int64), value=numpy_helper.from_array(np.array([3], dtype))
        )


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("bounds", [(0, 5, 1), (10, -4, -3), (3, 3, 1), (5, 0, 2), (-1.5, 9, 2.25)])
def test_range(dtype, bounds):
    check_op("Range", *[np.array(bound).astype(dtype) for bound in bounds])


def test_range_of_large_integers():
    assert_same(run_op("Range", HIGHEST - 3, HIGHEST, 2), [HIGHEST - 3, HIGHEST - 1])


@pytest.mark.parametrize(
    ("mention", "op", "operands", "attributes"),
    [
        ("each of 2 axes once", "Transpose", [], {"perm": [1, 1]}),
        ("perm has 3 axes", "Transpose", [], {"perm": [0, 1, 2]}),
        ("cannot be joined", "Concat", [counting(2, 4)], {"axis": 0}),
        ("axis 2 is out of range", "Concat", [counting(2, 3)], {"axis": 2}),
        ("add up to 3", "Split", [[1, 2]], {"outputs": 2}),
        ("negative", "Split", [[3, -1]], {"outputs": 2}),
        ("must have 2 elements", "Split", [[2]], {"outputs": 2}),
        ("step along axis 0 is 0", "Slice", [[0], [1], [0], [0]], {}),
        ("given twice", "Slice", [[0, 0], [1, 1], [1, -1]], {}),
        ("must have 2 elements", "Slice", [[0, 0], [1]], {}),
        ("too many", "Slice", [[0, 0, 0], [1, 1, 1]], {}),
        ("index 2 is out of range", "Gather", [[0, 2]], {}),
        ("index -3 is out of range", "GatherElements", [[[-3]]], {}),
        ("do not fit", "GatherElements", [[[0, 0, 0, 0]]], {}),
        ("index 3 is out of range for axis 1", "GatherND", [[1, 3]], {}),
        ("too long", "GatherND", [[0, 0, 0]], {}),
        ("batch_dims is 2", "GatherND", [[[0], [0]]], {"batch_dims": 2}),
        ("do not broadcast", "Expand", [[5, 1, 4]], {}),
        ("too large", "Expand", [[2**40, 2**40, 1, 1]], {}),
        ("repeated -1 times", "Tile", [[1, -1]], {}),
        ("too large", "Tile", [[HIGHEST, 1]], {}),
        ("must have 4 elements", "Pad", [[1, 1]], {}),
        ("too large", "Pad", [[HIGHEST, 0, LOWEST, 0]], {}),
        ("negative", "Pad", [[-3, 0, 0, 0]], {}),
        ("no elements to make a border", "Pad", [[-2, 0, 1, 0]], {"mode": "edge"}),
        ("mode cannot be 'mirror'", "Pad", [[0, 0, 0, 0]], {"mode": "mirror"}),
    ],
)
def test_refusals(mention, op, operands, attributes):
    assert_refused(mention, op, counting(2, 3), *operands, **attributes)


def test_refusals_of_generators():
    assert_refused("cannot be 0", "Range", 0, 5, 0)
    assert_refused("too long", "Range", LOWEST, HIGHEST, 1)
    assert_refused("cannot have", "Range", 0.0, np.nan, 1.0)
    assert_refused("negative", "ConstantOfShape", [2, -1])
    assert_refused("one element", "ConstantOfShape", [2], value=numpy_helper.from_array(counting(2)))
