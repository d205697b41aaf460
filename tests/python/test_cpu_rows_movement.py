"""The ops that move data, on the CPU back end."""

import itertools

import numpy as np
import pytest
from binding import Program, RabbetError
from cpu_cases import check_node, check_nodes
from onnx.helper import make_node
from oracle import constant, floats, op_model

DTYPES = [np.float32, np.int64, np.uint8, np.float16]


def numbered(shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) % 2039).reshape(shape).astype(dtype)


@pytest.mark.parametrize("shape", [(2, 3, 37, 41), (5, 18, 2, 64), (1, 4, 130, 70), (2, 0, 3, 3)])
@pytest.mark.parametrize("perm", list(itertools.permutations(range(4)))[1::2] + [(0, 2, 1, 3), (0, 3, 1, 2)])
def test_transpose(shape, perm):
    check_node(None, "Transpose", numbered(shape), perm=perm)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_each_op_and_type(axis, dtype):
    whole = numbered((30, 40, 50), dtype)
    parts = np.split(whole, [3, 3, 20], axis)
    check_node("concat", "Concat", *map(np.ascontiguousarray, parts), axis=axis)
    sizes = constant([part.shape[axis] for part in parts])
    check_node(None, "Split", whole, sizes, axis=axis, outputs=4)
    for start, end, step in [(2, -3, 1), (1, 99, 3), (-2, -99, -1), (5, 6, 1), (5, 5, 1)]:
        check_node(None, "Slice", whole, *(constant([number]) for number in (start, end, axis, step)))
    check_node("expand", "Expand", np.take(whole, [4], axis), constant([2, *whole.shape]))
    check_node("transpose", "Transpose", whole)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "pads", [[0, 1, 2, 0, 3, 1], [1, -2, 0, 2, 3, -4], [0, 0, -25, 0, 0, 30], [0, 35, 0, 0, -32, 0]]
)
def test_pad(pads, dtype):
    for value in (None, np.array(7, dtype)):
        check_node("pad", "Pad", numbered((9, 30, 21), dtype), constant(pads), value, oracle="portable")


def test_a_view_is_not_overwritten_in_place():
    nodes = [
        make_node("Abs", ["x"], ["whole"]),
        make_node("Split", ["whole"], ["top", "bottom"], num_outputs=2),
        make_node("Softmax", ["top"], ["soft"]),
        make_node("Neg", ["whole"], ["y"]),
        make_node("Concat", ["bottom", "soft", "top"], ["z"], axis=1),
    ]
    check_nodes(nodes, {"x": floats(6, 33)}, outputs=["y", "z", "bottom"])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather(axis, dtype):
    table = numbered((20, 30, 70), dtype)
    indices = np.random.default_rng(0).integers(-20, 20, (4, 25))
    check_node("gather", "Gather", constant(table), indices, axis=axis)
    check_node("gather", "Gather", table, indices.astype(np.int32), axis=axis)
    for index in (3, [-2], [[19]]):
        check_node(None, "Gather", table, constant(index), axis=axis)


@pytest.mark.parametrize("indices", [np.array([0, 5]), np.array([-6]), constant([5])])
def test_gather_refuses_an_index_out_of_range(indices):
    model, feeds = op_model("Gather", floats(5, 3), indices)
    with pytest.raises(RabbetError, match="out of range for axis 0"):
        Program(model, "cpu").run(feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("scales", [[1, 2, 2, 1], [1, 1, 1.7, 0.4], [2, 0.5, 1, 3], [1, 1, 1, 1]])
def test_resize(mode, mapping, scales):
    options = {"mode": mode, "coordinate_transformation_mode": mapping, "oracle": "portable"}
    check_node(None, "Resize", floats(2, 20, 30, 19), None, constant(scales, np.float32), **options)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize("pads", [[0, 1, 2, 0, 3, 1], [2, -2, 40, 3, 25, -1], [0, 31, -5, 0, 0, 17]])
def test_pad_from_the_input(pads, mode):
    check_node("pad", "Pad", numbered((1, 5, 7)), constant(pads), mode=mode, oracle="portable")


def test_pad_refuses_to_repeat_nothing():
    model, feeds = op_model("Pad", floats(2, 3), constant([0, -3, 0, 2]), mode="edge")
    with pytest.raises(RabbetError, match="axis 1 has no elements"):
        Program(model, "cpu").run(feeds)
