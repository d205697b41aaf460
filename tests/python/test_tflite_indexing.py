"""TFLite's ops that read and write elements by index, against LiteRT."""

import numpy as np
import pytest
from binding import Program, RabbetError
from litert import Net, Subgraph, Tensor, check_net, check_op, fed, fixed, ints, op_net, options
from oracle import floats

X = floats(2, 3, 4, 5)
BYTES = (X * 30).astype(np.int8)


def indices(*shape, limit, dtype=np.int32):
    return np.random.default_rng(0).integers(0, limit, shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "axis", "batch_dims"),
    [((), 0, 0), ((3, 2), -1, 0), ((2, 4), 1, 1), ((2, 2, 3), 3, 1), ((2,), 2, 1), ((2, 3, 6), 3, -1)],
)
def test_gather(shape, axis, batch_dims):
    table = options("Gather", axis=axis, batch_dims=batch_dims)
    check_op("GATHER", X, indices(*shape, limit=2), table=table)
    for dtype in (np.int8, np.int16):
        data, result = fed(BYTES.astype(dtype), scale=0.1), Tensor(dtype, scale=0.1)
        check_op("GATHER", data, indices(*shape, limit=2, dtype=np.int16), results=result, table=table)


def test_an_index_out_of_range_is_an_error():
    net = op_net("GATHER", X, np.int32([2]), table=options("Gather"))
    with pytest.raises(RabbetError, match="out of range"):
        Program(net.serialize()).run(net.main.feeds)


@pytest.mark.parametrize("width", [1, 2, 4])
@pytest.mark.parametrize("data", [X, BYTES, X > 0])
def test_tuples(data, width):
    tuples = indices(3, 2, width, limit=2)
    check_op("GATHER_ND", data, tuples, results=Tensor(data.dtype))
    updates = np.resize(data, (3, 2, *X.shape[width:]))
    check_op("SCATTER_ND", tuples, updates, np.int32(X.shape), results=Tensor(data.dtype))


@pytest.mark.parametrize(
    ("places", "shape", "values"),
    [(2, [4], 7), ([0, 3], [5], [1, 2]), ([[0, 1], [2, 0]], [3, 2], 7), ([[0, 1], [2, 0]], [3, 2], [4, 5])],
)
def test_sparse_to_dense(places, shape, values):
    operands = np.int32(places), np.int32(shape), np.float32(values), np.float32(-1)
    check_op("SPARSE_TO_DENSE", *operands, table=options("SparseToDense"))


@pytest.mark.parametrize("axis", [-1, 0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.bool_])
def test_one_hot(axis, dtype):
    operands = np.int32([[0, -1, 2], [3, 9, 1]]), np.int32(4), dtype(5), dtype(0)
    check_op("ONE_HOT", *operands, results=Tensor(dtype), table=options("OneHot", axis=axis))


@pytest.mark.parametrize("data", [X, BYTES])
def test_diagonals(data):
    check_op("MATRIX_DIAG", data[0], results=Tensor(data.dtype))
    for matrices in (data, data.swapaxes(2, 3).copy()):
        check_op("MATRIX_SET_DIAG", matrices, -data[..., 0], results=Tensor(data.dtype))


@pytest.mark.parametrize("shape", [(1, 3, 4, 5), (2, 1, 4, 5), (1, 2, 3, 2), X.shape])
def test_dynamic_update_slice_clamps_its_starts(shape):
    check_op("DYNAMIC_UPDATE_SLICE", X, -floats(*shape), np.int32([1, -4, 9, 2]))


def test_embedding_lookup():
    ids, table = np.int32([2, 0, 2]), BYTES[0].reshape(3, 20)
    check_op("EMBEDDING_LOOKUP", ids, fixed(X[0]))
    check_op("EMBEDDING_LOOKUP", ids, fixed(table, scale=0.1), results=Tensor(np.int8, scale=0.1))
    check_op("EMBEDDING_LOOKUP", ids, fixed(table, scale=0.1))
    check_op("EMBEDDING_LOOKUP", ids, fixed(table.view(np.uint8), scale=0.1))
    check_op("EMBEDDING_LOOKUP", ids, fixed(table, scale=[0.1, 0.2, 0.3]))


@pytest.mark.parametrize("combiner", range(3))
def test_sparse_embedding_lookup(combiner):
    places = np.int32([[0, 0, 0], [0, 0, 1], [1, 1, 0], [2, 0, 1]])
    operands = np.int32([1, 2, 0, 1]), places, np.int32([3, 2, 2]), np.float32([2, 0.5, 1, 3]), X[0]
    check_op("EMBEDDING_LOOKUP_SPARSE", *operands, table=options("EmbeddingLookupSparse", combiner=combiner))


def test_hashtable_lookup():
    results = [Tensor(), Tensor(np.uint8)]
    check_op("HASHTABLE_LOOKUP", np.int32([9, 4, -3, 0]), ints(-3, 0, 9), fixed(X[0, :, 0]), results=results)


def test_stablehlo_gather():
    starts = np.int64([[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [0, 9]]])
    table = options(
        "StablehloGather",
        offset_dims=[2, 3],
        collapsed_slice_dims=[0],
        start_index_map=[1, 0],
        index_vector_dim=2,
        slice_sizes=[1, 2, 2],
    )
    check_op("STABLEHLO_GATHER", floats(3, 4, 2), starts, results=Tensor(shape=(2, 3, 2, 2)), table=table)


@pytest.mark.parametrize("update", [None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM"])
def test_stablehlo_scatter(update):
    net = Net()
    body = Subgraph(net)
    old, new = body.tensor(np.float32(0)), body.tensor(np.float32(0))
    table = options(
        "StablehloScatter",
        update_window_dims=[2, 3],
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[1, 0],
        index_vector_dim=2,
        update_computation_subgraph_index=body.give(body.op(update, old, new) if update else new),
    )
    starts = np.int64([[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 0], [0, 9]]])
    net.main.give(net.main.op("STABLEHLO_SCATTER", floats(3, 4, 2), starts, floats(2, 3, 2, 2), table=table))
    check_net(net, reference=False)
