"""TensorFlow's ops on shapes, and those that move or index elements, against TensorFlow."""

import numpy as np
import pytest
from binding import Program, RabbetError
from oracle import constant, floats
from tensorflow_oracle import check_complex, check_function, check_op, int32s, make_graph, tf

raw = tf.raw_ops
cases = pytest.mark.parametrize
X = floats(2, 3, 4)
# Parameters are constants, or are fed.
given_either_way = cases("given", [int32s, np.int64], ids=["constant", "computed"])


# ---- Shapes ----


def test_telling_shapes():
    def function(x, y):
        sizes = [
            raw.Shape(input=x),
            raw.Size(input=x),
            raw.Size(input=y, out_type=tf.int64),
            raw.Rank(input=x),
        ]
        return [*sizes, raw.ShapeN(input=[x, y], out_type=tf.int64)]

    check_function(function, X, floats())
    check_complex(function, (2, 3), ())


@given_either_way
def test_changing_shapes(given):
    check_op("Reshape", tensor=X, shape=given([4, -1]))
    check_op("Reshape", tensor=floats(2, 0), shape=given([0, 5]))
    check_function(lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), floats(0, 4, 3))
    check_op("Reshape", tensor=floats(1), shape=given([]))
    check_op("ExpandDims", input=X, axis=given(-2))
    check_op("BroadcastTo", input=floats(3, 1), shape=given([2, 3, 4]))
    check_op("Tile", input=X, multiples=given([2, 1, 3]))


@cases("axes", [[], [0], [-2, 0], [2, -2]])
def test_squeeze(axes):
    check_op("Squeeze", input=floats(1, 2, 1, 3), axis=axes)


@given_either_way
def test_lists_of_sizes_and_axes(given):
    check_op("BroadcastArgs", s0=given([3, 1]), s1=given([2, 1, 4]))
    check_op("InvertPermutation", x=given([2, 0, 3, 1]))
    check_op("ConcatOffset", concat_dim=int32s(-1), shape=[given([2, 3]), given([2, 5]), given([2, 1])])
    check_op("DataFormatDimMap", x=given([[0, 1], [-1, 2]]))
    check_op("DataFormatDimMap", x=given(1), src_format="NCDHW", dst_format="NDHWC")
    check_op("DataFormatVecPermute", x=given([5, 6, 7, 8]))
    check_op("DataFormatVecPermute", x=given([[1, 2], [3, 4]]), src_format="NHWC", dst_format="WCNH")


@given_either_way
def test_making_tensors(given):
    check_op("Fill", dims=given([2, 3]), value=np.float32(1.5))
    check_op("Range", start=given(7), limit=given(-3), delta=given(-4))
    check_op("Range", start=np.float32(0.5), limit=np.float32(2), delta=np.float32(0.4))
    check_op("Empty", shape=np.int32([2, 3]), dtype=tf.int64, init=True)
    for count in 1, 7:
        check_op("LinSpace", start=np.float32(-1), stop=np.float32(2.2), num=given(count))


def test_shape_arithmetic_is_not_run():
    def function(x):
        batch, height, width = tf.unstack(raw.Shape(input=x))
        area = tf.reduce_prod(raw.Shape(input=x)[1:])
        shape = tf.concat([[batch], tf.stack([area // 2, tf.maximum(height * width // area, 2)])], 0)
        return tf.tanh(tf.reshape(x, shape))

    assert set(check_function(function, X).ops()) == {"Reshape", "Tanh"}
    graph, feeds, names = make_graph(function, X, open_dims=True)
    program = Program(graph.as_graph_def().SerializeToString(), inputs=feeds, outputs=names)
    assert len(program.profile(feeds)) == 1


def test_unknown_ranks():
    def function(x):
        x = tf.compat.v1.placeholder_with_default(x, None, name="open")
        halves = tf.split(x, 2, -1)
        moved = [tf.squeeze(x[..., 1:2], -1), tf.stack(halves, -1), tf.concat(halves, 0), tf.reverse(x, [-1])]
        return [
            *moved,
            tf.reduce_sum(x),
            tf.gather(x, [1, 0], axis=-1),
            tf.transpose(x, [2, 0, 1]),
            tf.rank(x),
        ]

    graph, _, names = make_graph(function, X)
    graph_def = graph.as_graph_def()
    node = next(node for node in graph_def.node if node.name == "open")
    node.op = "Placeholder"
    node.ClearField("input")
    got = Program(graph_def.SerializeToString(), inputs=["open"], outputs=names).run({"open": X})
    with tf.compat.v1.Session(graph=graph) as session:
        for name in names:
            np.testing.assert_allclose(got[name], session.run(f"{name}:0", {"open:0": X}), 1e-5, strict=True)


# ---- Joining and cutting ----


@given_either_way
@cases("axis", [1, -2])
def test_joining_and_cutting(given, axis):
    narrow = int32s(axis) if given is int32s else np.int32(axis)
    check_op("ConcatV2", values=[X, floats(2, 1, 4), floats(2, 0, 4)], axis=given(axis))
    check_op("Concat", concat_dim=narrow, values=[X, floats(2, 2, 4)])
    check_op("Split", axis=narrow, value=X, num_split=3)
    check_op("SplitV", value=X, size_splits=given([1, -1, 0]), axis=narrow, num_split=3)


def test_packing():
    check_function(
        lambda x: [[tf.stack([x, -x], axis), tf.unstack(x, X.shape[axis], axis)] for axis in (0, -1)], X
    )
    check_function(lambda x: [tf.unstack(x, 4, 2)[1], tf.split(x, 4, 2)[0]], X)


@given_either_way
def test_slices(given):
    check_op("Slice", input=X, begin=given([1, 0, 1]), size=given([1, -1, 2]))
    bounds = {"begin": given([1, -1, 0]), "end": given([2, 0, 3])}
    bounds["strides"] = constant([1, -1, 2], np.int32 if given is int32s else np.int64)
    check_op("StridedSlice", input=X, **bounds)
    check_op("StridedSlice", input=X, **bounds, begin_mask=1, end_mask=6, shrink_axis_mask=1)
    check_op("StridedSlice", input=X, **bounds, ellipsis_mask=1, new_axis_mask=4)


def test_slice_masks():
    at = np.s_
    slices = (
        at[1],
        at[..., -1],
        at[None, :, ::-1],
        at[:, None, ..., 1::2, None],
        at[-1, 5:, :-9:-2],
        at[1, 2, 3],
    )
    check_function(lambda x: [x[index] for index in slices], X)
    check_complex(lambda x: [x[index] for index in slices], X.shape)


# ---- Reordering and surrounding ----


@given_either_way
def test_reordering(given):
    check_op("Transpose", x=X, perm=given([2, 0, 1]))
    check_op("ConjugateTranspose", x=X, perm=given([1, 0, 2]))
    check_op("ReverseV2", tensor=X, axis=given([-1, 0]))
    check_op("ReverseSequence", input=X, seq_lengths=given([3, 1]), seq_dim=2)
    check_op("ReverseSequence", input=X, seq_lengths=given([2, 0, 1, 2]), seq_dim=0, batch_dim=2)
    check_op("Roll", input=X, shift=given([1, -5, 2]), axis=given([2, 1, -1]))
    check_op("Roll", input=X, shift=given(3), axis=given(1))


def test_reverse_by_flags():
    for flags in constant([True, False, True]), np.array([False, True, False]), np.zeros(3, bool):
        check_op("Reverse", tensor=X, dims=flags)


@cases("op", ["SpaceToDepth", "DepthToSpace"])
def test_depth_blocks(op):
    x = floats(2, 4, 6, 8)
    check_op(op, input=x, block_size=2)
    # TensorFlow has no kernel for this layout on the CPU.
    expected = getattr(raw, op)(input=x, block_size=2).numpy().transpose(0, 3, 1, 2)
    check_op(op, input=x.transpose(0, 3, 1, 2).copy(), block_size=2, data_format="NCHW", expected=[expected])


@given_either_way
def test_batch_blocks(given):
    x, margins = floats(4, 3, 4, 2), given([[1, 0], [0, 2]])
    check_op("SpaceToBatch", input=x, paddings=margins, block_size=2)
    check_op("BatchToSpace", input=x, crops=margins, block_size=2)
    check_op("SpaceToBatchND", input=x, block_shape=int32s([2, 3]), paddings=margins)
    check_op("BatchToSpaceND", input=x, block_shape=int32s([4]), crops=given([[2, 1]]))


@given_either_way
def test_padding(given):
    paddings = given([[0, 1], [2, 0], [1, 3]])
    check_op("Pad", input=X, paddings=paddings)
    check_op("PadV2", input=X, paddings=paddings, constant_values=np.float32(7))
    for mode in "REFLECT", "SYMMETRIC":
        check_op("MirrorPad", input=X, paddings=paddings, mode=mode)


def test_moving_complex_numbers():
    def function(z):
        paddings = [[1, 0], [0, 2]]
        return [
            [tf.reshape(z, [-1]), tf.squeeze(z[:, :1], -1), tf.expand_dims(z, -1), tf.fill([2], z[0, 0])],
            [tf.concat([z, z], -1), tf.stack([z, z], -1), tf.unstack(z, 3, -1), tf.split(z, [1, 2], -1)],
            [tf.transpose(z, [1, 0], conjugate=True), tf.reverse(z, [-1]), tf.roll(z, 1, -1)],
            [
                tf.pad(z, paddings),
                tf.pad(z, paddings, "REFLECT"),
                tf.tile(z, [1, 2]),
                tf.slice(z, [0, 1], [1, 2]),
            ],
            [tf.broadcast_to(z, [2, 2, 3]), tf.gather(z, [2, 0], axis=-1), tf.gather_nd(z, [[1, 2]])],
            [tf.scatter_nd([[3], [1]], z, [4, 3]), tf.tensor_scatter_nd_sub(z, [[1]], z[:1])],
        ]

    check_complex(function, (2, 3))


# ---- Indexing ----


@given_either_way
def test_gathering(given):
    indices = given([[1, 0], [1, 1]])
    check_op("Gather", params=X, indices=indices)
    check_op("GatherNd", params=X, indices=indices)
    for axis in 0, -1:
        check_op("GatherV2", params=X, indices=indices, axis=given(axis))
    check_op("GatherV2", params=X, indices=given(2), axis=given(1))
    for batch_dims in 1, -1:
        check_op("GatherV2", params=X, indices=indices, axis=int32s(2), batch_dims=batch_dims)


@given_either_way
def test_scattering(given):
    indices, updates = given([[1, 0], [0, 2], [1, 0]]), floats(3, 4)
    check_op("ScatterNd", indices=indices, updates=updates, shape=given([2, 3, 4]))
    for kind in "Update", "Add", "Sub", "Min", "Max":
        check_op(f"TensorScatter{kind}", tensor=X, indices=indices, updates=updates)
    dense = {"output_shape": given([3, 4]), "default_value": np.float32(-1)}
    check_op("SparseToDense", sparse_indices=given([[0, 1], [2, 3]]), sparse_values=floats(2), **dense)


def test_bad_indices():
    indices = np.int32([[1, 0], [2, 0], [0, -1], [0, 2]])
    check_op("GatherNd", params=X, indices=indices, bad_indices_policy="IGNORE")
    check_op("TensorScatterAdd", tensor=X, indices=indices, updates=floats(4, 4), bad_indices_policy="IGNORE")
    with pytest.raises(RabbetError, match="index"):
        check_op("GatherNd", params=X, indices=indices, expected=[X])


@cases("axis", [-1, 0, 1])
def test_one_hot(axis):
    values = {"on_value": np.float32(2), "off_value": np.float32(-1)}
    check_op("OneHot", indices=np.int64([[0, -1], [3, 2]]), depth=np.int32(3), axis=axis, **values)


def test_partitions():
    check_op("DynamicPartition", data=X, partitions=np.int32([[0, 2, 0], [2, 2, 0]]), num_partitions=3)
    check_op("DynamicPartition", data=X, partitions=np.int32(1), num_partitions=2)
    indices = [np.int32([[0, 3], [4, 1]]), np.int32(2), int32s([3])]
    check_op("DynamicStitch", indices=indices, data=[floats(2, 2, 3), floats(3), floats(1, 3)])
    check_op("ParallelDynamicStitch", indices=[np.int32([2, 0]), np.int32([1])], data=[floats(2), floats(1)])


# ---- Diagonals ----


def test_main_diagonals():
    check_op("MatrixDiag", diagonal=X)
    check_op("MatrixDiagPart", input=X)
    check_op("MatrixSetDiag", input=X, diagonal=floats(2, 3))
    check_op("Diag", diagonal=floats(2, 3))
    check_op("DiagPart", input=floats(2, 3, 2, 3))


@given_either_way
def test_band_part(given):
    for below, above in (-1, 0), (1, -1), (0, 2):
        check_op("MatrixBandPart", input=X, num_lower=given(below), num_upper=given(above))


@cases("k", [np.int32(1), int32s([-1, -1]), int32s([-2, 2]), int32s([1, 3]), int32s([-2, -1])])
@cases("align", [None, "RIGHT_LEFT", "LEFT_RIGHT"])
def test_bands(k, align):
    def call(name, **arguments):
        return getattr(raw, name + ("V3" if align else "V2"))(
            **arguments, **({"align": align} if align else {})
        )

    def function(x, k):
        part = call("MatrixDiagPart", input=x, k=k, padding_value=9.0)
        # TensorFlow checks sizes wrongly against diagonals of an open length.
        part = part if x.shape.is_fully_defined() else tf.compat.v1.placeholder_with_default(part, None)
        sizes = (-1, -1), (3, 4), (3, -1)
        made = [
            call("MatrixDiag", diagonal=part, k=k, num_rows=m, num_cols=n, padding_value=7.0)
            for m, n in sizes
        ]
        return [part, call("MatrixSetDiag", input=x, diagonal=-part, k=k), made]

    check_function(function, X, k)
