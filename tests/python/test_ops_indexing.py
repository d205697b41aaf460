"""Ops that write, find or pick elements, against ONNX Runtime or NumPy."""

import numpy as np
import pytest
from onnx import helper
from op_cases import assert_refused
from oracle import check_model, check_op, constant, floats, make_model

REDUCTIONS = ["none", "add", "mul", "max", "min"]


def integers(*shape, low=0, high=4, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64"])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_scatter(reduction, dtype):
    data, updates = integers(3, 4, 5, high=9, dtype=dtype), integers(2, 6, 5, low=1, dtype=dtype)
    check_op("ScatterElements", data, integers(2, 6, 5, low=-4), updates, axis=-2, reduction=reduction)
    check_op("ScatterND", data, integers(2, 6, 2, low=-3, high=3), updates, reduction=reduction)


def test_scatter_edges():
    data = floats(3, 4)
    check_op("ScatterND", data, integers(0, 2), floats(0))
    check_op("ScatterND", data, integers(1, 0), -data[None], expected=-data)
    check_op("Scatter", data, integers(1, 4, high=3), floats(1, 4), opset=9)
    assert_refused("out of range", "ScatterND", data, np.array([[3]]), floats(1, 4))
    assert_refused("must have the shape", "ScatterND", data, np.array([[1]]), floats(1, 3))
    assert_refused("out of range", "ScatterElements", data, np.array([[-4]]), floats(1, 1))


def test_tensor_scatter():
    cache, update = floats(2, 3, 5, 4), floats(2, 3, 2, 4)
    check_op("TensorScatter", cache, update, np.array([0, 3]), opset=24)
    check_op("TensorScatter", cache, update, np.array([4, 12]), mode="circular", opset=24)
    assert_refused("do not fit", "TensorScatter", cache, update, np.array([0, 4]), opset=24)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot(axis):
    indices, values = integers(3, 5, low=-6, high=6), np.array([2, 7], "f")
    check_op("OneHot", indices, np.array(4), values, axis=axis)
    check_op("OneHot", indices.astype("f"), constant([4.5], "f"), values, axis=axis)
    assert_refused("depth", "OneHot", indices, np.array(-1), values, axis=axis)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("shape", "axis", "k"), [((70, 1000), 1, 7), ((2, 90, 3), 1, 90), ((40, 3), 0, 1), ((4,), 0, 0)]
)
def test_top_k(shape, axis, k, largest):
    for x in floats(*shape), integers(*shape, low=-9, dtype="i"), np.sort(floats(*shape, dtype="d"), axis):
        check_op("TopK", x, np.array([k]), outputs=2, axis=axis, largest=largest)


def test_top_k_edges():
    x = np.array([-0.0, np.nan, 0, -np.inf, np.inf], "f")
    order = np.array([1, 4, 0, 2, 3])
    check_op("TopK", x, constant([5]), outputs=2, expected=[x[order], order])
    check_op("TopK", np.array([1, 2**63 + 1, 2**63], "Q"), constant([1]), expected=np.array([2**63 + 1], "Q"))
    check_op("TopK", floats(3, 4), k=2, outputs=2, opset=9)
    assert_refused("k is 6", "TopK", x, np.array([6]))


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": 1}, {"axis": -1}])
def test_unique(axis, is_sorted):
    for shape in (40, 2, 1), (2, 40, 2), (1, 2, 40):
        check_op("Unique", integers(*shape, low=-1, high=1, dtype="f"), outputs=4, sorted=is_sorted, **axis)


@pytest.mark.parametrize("shape", [(), (7,), (3, 0), (3, 4, 5)])
def test_non_zero(shape):
    for dtype in "f?q":
        check_op("NonZero", (floats(*shape) > -0.5).astype(dtype))


@pytest.mark.parametrize("length", [0, 2, 4, 20])
def test_compress(length):
    check_op("Compress", floats(3, 4), floats(length) > 0)
    check_op("Compress", floats(3, 4), floats(length) > 0, axis=-1)


@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(centered):
    boxes, scores = np.abs(floats(2, 200, 4)), floats(2, 3, 200).round(1)
    limits = [np.array([30]), np.array([0.3], "f"), np.array([0.5], "f")]
    for count in range(4):
        check_op("NonMaxSuppression", boxes, scores, *limits[:count], center_point_box=centered)
    check_op("NonMaxSuppression", boxes, scores, np.array(2**63 - 1), center_point_box=centered)
    check_op("NonMaxSuppression", boxes[:, :0], scores[..., :0], *limits)
    assert_refused("must have the shape", "NonMaxSuppression", boxes, scores[..., 1:], *limits)


def test_sizes_found_by_data_reach_later_ops():
    nodes = [
        helper.make_node("Compress", ["x", "keep"], ["kept"]),
        helper.make_node("Shape", ["kept"], ["count"]),
        helper.make_node("Min", ["count", "most"], ["k"]),
        helper.make_node("TopK", ["kept", "k"], ["y", "indices"]),
    ]
    for threshold in 0, 1.5, 9:
        feeds = {"x": floats(50), "keep": floats(50) > threshold}
        check_model(make_model(nodes, feeds, ["y", "indices"], {"most": np.array([8])}), feeds)


def test_reverse_sequence():
    x = floats(3, 3, 2)
    check_op("ReverseSequence", x, np.array([1, 3, 2]))
    check_op("ReverseSequence", x, np.array([2, 3, 1]), batch_axis=0, time_axis=1)
    assert_refused("length 4", "ReverseSequence", x, np.array([1, 4, 2]))


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1, 2**31, -(2**63)])
@pytest.mark.parametrize("step", [-1, -2])
def test_slice_backwards_to_a_limit(end, step):
    for start in -1, 3:
        check_op("Slice", floats(2, 6), *(constant([bound]) for bound in (start, end, 1, step)))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 2), (1, 3, 0), (2, 3, 4)])
def test_tf_idf(mode, shortest, longest, skips):
    pool = {
        "pool_int64s": [0, 2, 1, 1, 2, 0, 0, 1, 2, 3, 3, 3],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [3, 0, 5, 1, 2, 4],
        "weights": [0.5, 1.5, 2, 3, 4, 5.0],
    }
    lengths = {"min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
    for shape in (30,), (3, 25):
        check_op("TfIdfVectorizer", integers(*shape), mode=mode, **pool, **lengths)
