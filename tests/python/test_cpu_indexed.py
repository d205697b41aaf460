"""The CPU back end's scatters, gathers by element and by tuple, OneHot and Cast."""

import numpy as np
import pytest
from binding import Program, RabbetError
from cpu_cases import check_node, check_nodes
from onnx import TensorProto, helper
from oracle import constant, floats, op_model

known_or_not = pytest.mark.parametrize("wrap", [constant, np.asarray])


def tuples_of(shape, region):
    """The indices that an exporter writes for an assignment to a slice."""
    return np.moveaxis(np.indices(shape), 0, -1)[region]


def integers(low, high, *shape):
    return np.random.default_rng(0).integers(low, high, shape)


@known_or_not
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
@pytest.mark.parametrize("region", [np.s_[:], np.s_[:, 1:3], np.s_[1:, :, 2:5], np.s_[:, :, ::2], np.s_[:0]])
def test_slices(wrap, dtype, region):
    data = np.abs(floats(3, 4, 6) * 40).astype(dtype)
    indices = wrap(tuples_of(data.shape, region))
    check_node("scatter", "ScatterND", data, indices, data[region] + 1, oracle="portable")
    check_node("gather" if data[region].size else None, "GatherND", data, indices, oracle="portable")


@known_or_not
@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 6, 7], [4, 5, 6, 0, 1], [-1, 0], [2, 3, 2, 3]])
def test_uneven_runs(wrap, rows):
    indices = wrap(np.array(rows)[:, None])
    check_node("scatter", "ScatterND", floats(8, 3), indices, floats(len(rows), 3))
    check_node("gather", "GatherND", floats(8, 3), indices)


@known_or_not
def test_batches_of_tuples(wrap):
    check_node("gather", "GatherND", floats(4, 50, 64), wrap(integers(-50, 50, 4, 300, 1)), batch_dims=1)


@known_or_not
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_elements(wrap, axis, dtype):
    indices = wrap(integers(-5, 5, 4, 3).astype(dtype))
    check_node("gather", "GatherElements", floats(5, 6), indices, axis=axis)
    check_node("scatter", "ScatterElements", floats(5, 6), indices, floats(4, 3), axis=axis)


@pytest.mark.parametrize("outputs", [("y",), ("y", "data")])
def test_scatter_of_its_own_data(outputs):
    nodes = [
        helper.make_node("Neg", ["x"], ["data"]),
        helper.make_node("Slice", ["data", "zero", "two"], ["rows"]),
        helper.make_node("ScatterND", ["data", "places", "rows"], ["moved"]),
        helper.make_node("ScatterND", ["moved", "places", "more"], ["y"]),
    ]
    constants = {"zero": [0], "two": [2], "places": [[1], [0]]}
    check_nodes(nodes, {"x": floats(4, 5), "more": floats(2, 5)}, None, constants, outputs)


@known_or_not
def test_index_out_of_range(wrap):
    model, feeds = op_model("ScatterND", floats(4, 2), wrap([[4]]), floats(1, 2))
    with pytest.raises(RabbetError, match="the index 4 is out of range"):
        Program(model).run(feeds)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("values", [[0, 1], [-3, 7]])
def test_one_hot_takes_its_cast(axis, values):
    nodes = [
        helper.make_node("OneHot", ["x", "depth", "values"], ["hot"], axis=axis),
        helper.make_node("Cast", ["hot"], ["y"], to=TensorProto.FLOAT),
    ]
    check_nodes(nodes, {"x": integers(-60, 60, 90, 31)}, ["one hot"], {"depth": [50], "values": values})


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("int64", "FLOAT"),
        ("float32", "INT64"),
        ("float64", "FLOAT"),
        ("float32", "FLOAT16"),
        ("bool", "INT64"),
    ],
)
def test_cast(source, target):
    check_node("cast", "Cast", (floats(301, 203) * 1000).astype(source), to=getattr(TensorProto, target))
