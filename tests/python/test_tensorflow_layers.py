"""TensorFlow's convolutions, pools, products and normalizations, plain and as Grappler fuses them."""

import numpy as np
import pytest
from binding import Program, RabbetError
from oracle import BACKENDS, assert_outputs, constant, floats
from tensorflow_oracle import check_function, check_op, expected_outputs, make_graph, tf

IMAGES = floats(2, 7, 8, 4)
VOLUMES = floats(2, 4, 5, 6, 3)
PADDINGS = [
    {"padding": "SAME"},
    {"padding": "VALID"},
    {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 2, 0, 0]},
]


def weights(*shape, seed=0):
    return constant(floats(*shape, seed=seed))


def ints(*numbers):
    return constant(numbers, np.int32)


def answers(function, *operands):
    return list(expected_outputs(*make_graph(function, *operands)).values())


def plainly(arguments):
    return {key: getattr(item, "array", item) for key, item in arguments.items()}


def check_graph(function, *operands, expected=None, edit=lambda node: None):
    """With static shapes only, after an edit to each node."""
    graph, feeds, names = make_graph(function, *operands)
    proto = graph.as_graph_def()
    for node in proto.node:
        edit(node)
    wanted = dict(zip(names, expected or answers(function, *operands), strict=True))
    for backend in BACKENDS:
        program = Program(proto.SerializeToString(), backend, inputs=feeds, outputs=names)
        assert_outputs(program.run(feeds), wanted, context=backend)
    return program


def check_both_layouts(op, images, **arguments):
    """TensorFlow's CPU kernels refuse channels first, so that is held to the answer with channels last."""
    check_op(op, **arguments)
    rank = arguments[images].ndim
    order = [0, rank - 1, *range(1, rank - 1)]
    function = getattr(tf.raw_ops, op)
    [last] = answers(lambda: function(**plainly(arguments)))
    arguments[images] = np.ascontiguousarray(arguments[images].transpose(order))
    for name in {"strides", "dilations", "ksize", "explicit_paddings"} & set(arguments):
        arguments[name] = np.reshape(arguments[name], [rank, -1])[order].ravel().tolist()
    if "input_sizes" in arguments:
        arguments["input_sizes"] = constant(arguments["input_sizes"].array[order])
    check_op(op, [last.transpose(order)], data_format="NCHW" if rank == 4 else "NCDHW", **arguments)


def internal(op, *inputs, outputs=1, **attributes):
    """One of the ops that have no Python function."""
    from tensorflow.python.framework import op_def_library, op_def_registry  # noqa: PLC0415

    definition = op_def_registry.get(op)
    if not definition:
        pytest.skip(f"this build of TensorFlow lacks {op}")
    named = {argument.name: value for argument, value in zip(definition.input_arg, inputs, strict=True)}
    named |= {attribute.name: None for attribute in definition.attr if attribute.HasField("default_value")}
    for name in "T", "TArgs", "num_args", "num_host_args", "num_side_inputs", "U":  # the inputs tell these
        named.pop(name, None)
    return tf.nest.flatten(op_def_library.apply_op(op, "fused", **named | attributes))[:outputs]


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    "motion", [{"strides": [1, 2, 3, 1]}, {"strides": [1] * 4, "dilations": [1, 2, 1, 1]}]
)
def test_convolution(padding, motion):
    check_both_layouts("Conv2D", "input", input=IMAGES, filter=weights(2, 3, 4, 5), **padding, **motion)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("multiplier", [1, 3])
def test_depthwise_convolution_and_its_gradient(padding, multiplier):
    layer = {"filter": weights(3, 3, 4, multiplier), "strides": [1, 2, 2, 1], **padding}
    check_both_layouts("DepthwiseConv2dNative", "input", input=IMAGES, **layer)
    height, width = {"SAME": (4, 4), "VALID": (3, 3), "EXPLICIT": (3, 5)}[padding["padding"]]
    check_both_layouts(
        "DepthwiseConv2dNativeBackpropInput",
        "out_backprop",
        input_sizes=ints(*IMAGES.shape),
        out_backprop=floats(2, height, width, 4 * multiplier),
        **layer,
    )


def test_other_convolutions():
    plain = {"strides": [1] * 4, "padding": "SAME"}
    check_graph(lambda x, w: tf.raw_ops.Conv2D(input=x, filter=w, **plain), IMAGES, weights(3, 3, 2, 6))
    check_op("Conv2D", input=IMAGES, filter=floats(3, 3, 4, 2), **plain)
    check_op("Conv2D", input=np.int32(IMAGES * 9), filter=np.int32(floats(3, 3, 4, 2) * 9), **plain)
    [merged] = answers(lambda x: tf.nn.conv2d(x, floats(3, 3, 3, 2), 1, "SAME"), VOLUMES.reshape(8, 5, 6, 3))
    check_op(
        "Conv",
        [merged.reshape(2, 4, 5, 6, 2)],
        input=VOLUMES,
        filter=weights(3, 3, 3, 2),
        batch_dims=2,
        **plain,
    )
    check_op("Conv", input=IMAGES, filter=weights(3, 3, 4, 2), **plain)
    volume = {"filter": weights(2, 3, 3, 3, 4), "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
    check_both_layouts("Conv3D", "input", input=VOLUMES, **volume)
    gradient = {"out_backprop": floats(2, 4, 3, 3, 4), **volume}
    check_both_layouts("Conv3DBackpropInputV2", "out_backprop", input_sizes=ints(*VOLUMES.shape), **gradient)
    check_op("Conv3DBackpropInput", graph_version=9, input=VOLUMES, **gradient)


@pytest.mark.parametrize(("padding", "size"), list(zip(PADDINGS, [(4, 3), (3, 2), (3, 3)], strict=True)))
def test_transposed_convolution(padding, size):
    layer = {
        "filter": weights(3, 4, 4, 5),
        "out_backprop": floats(2, *size, 5),
        "strides": [1, 2, 3, 1],
        **padding,
    }
    check_both_layouts("Conv2DBackpropInput", "out_backprop", input_sizes=ints(*IMAGES.shape), **layer)
    check_op("Conv2DBackpropInput", input_sizes=np.int32(IMAGES.shape), **layer)
    check_op("Conv2DBackpropInput", input_sizes=ints(7, 8), **layer)
    # TensorFlow has no kernel for the second version.
    first = answers(lambda: tf.raw_ops.Conv2DBackpropInput(input_sizes=IMAGES.shape, **plainly(layer)))
    check_op("Conv2DBackpropInputV2", first, input=IMAGES, **layer)


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
def test_convolution_with_a_mirrored_border(mode):
    # In a batch, TensorFlow's kernel gives every image the first one's answer.
    layer = {
        "input": IMAGES[:1],
        "paddings": ints([0, 0], [1, 2], [2, 1], [0, 0]),
        "filter": weights(3, 3, 4, 2),
    }
    layer |= {"mode": mode, "strides": [1, 2, 1, 1], "padding": "VALID"}
    check_op("FusedPadConv2D", **layer)
    check_op("FusedResizeAndPadConv2D", size=ints(9, 5), resize_align_corners=mode == "REFLECT", **layer)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pools(padding):
    window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 3, 1], "padding": padding}
    check_both_layouts("MaxPool", "input", input=IMAGES, **window)
    check_both_layouts("AvgPool", "value", value=IMAGES, **window)
    check_op("MaxPool", input=np.int32(IMAGES * 1e8), **window)
    check_op("MaxPoolV2", input=IMAGES, ksize=ints(1, 3, 2, 1), strides=ints(1, 2, 3, 1), padding=padding)
    check_op("MaxPoolWithArgmax", input=IMAGES, include_batch_in_index=padding == "SAME", **window)
    for op in "MaxPool3D", "AvgPool3D":
        check_both_layouts(
            op, "input", input=VOLUMES, ksize=[1, 2, 3, 2, 1], strides=[1, 1, 2, 3, 1], padding=padding
        )


def test_pools_with_given_padding_or_over_channels():
    check_both_layouts(
        "MaxPool", "input", input=IMAGES, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], **PADDINGS[2]
    )
    check_op("MaxPool", input=IMAGES, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_patches_and_dilation(padding, dtype):
    x = (IMAGES * 9).astype(dtype)
    motion = {"strides": [1, 2, 3, 1], "rates": [1, 2, 1, 1], "padding": padding}
    check_op("ExtractImagePatches", images=x, ksizes=[1, 3, 4, 1], **motion)
    check_op("Dilation2D", input=x, filter=constant(floats(2, 3, 4) * 3, dtype), **motion)


@pytest.mark.parametrize("swaps_x", [False, True])
@pytest.mark.parametrize("swaps_y", [False, True])
def test_products(swaps_x, swaps_y):
    swaps = {"transpose_a": swaps_x, "transpose_b": swaps_y}
    check_op("MatMul", a=floats(4, 4), b=weights(4, 4, seed=1), **swaps)
    sparse = np.maximum(floats(4, 4), 0).astype(tf.bfloat16.as_numpy_dtype if swaps_x else np.float32)
    check_op("SparseMatMul", a=sparse, b=weights(4, 4, seed=1), a_is_sparse=True, **swaps)
    swaps = {"adj_x": swaps_x, "adj_y": swaps_y}
    check_op("BatchMatMul", x=floats(2, 3, 3), y=floats(2, 3, 3, seed=1), **swaps)
    check_op("BatchMatMulV2", x=floats(2, 1, 3, 3), y=floats(4, 3, 3), **swaps)
    check_op(
        "BatchMatMulV3", x=np.int8(floats(2, 3, 3) * 30), y=np.int8(floats(3, 3) * 30), Tout=tf.int32, **swaps
    )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("abc,cde->abde", [(2, 3, 4), (4, 2, 5)]),
        ("abcd,cde->abe", [(2, 3, 4, 2), (4, 2, 5)]),
        ("aecd,abcd->acbe", [(2, 5, 3, 4), (2, 6, 3, 4)]),
        ("...ij,...jk->...ki", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij->j", [(3, 3, 2)]),
    ],
)
def test_einsum(equation, shapes):
    check_op("Einsum", inputs=[floats(*shape) for shape in shapes], equation=equation)


def test_bias_and_determinant():
    check_both_layouts("BiasAdd", "value", value=IMAGES, bias=weights(4))
    check_op("BiasAdd", value=floats(2, 3, 4), bias=floats(3), data_format="NCHW")
    check_op("BiasAddV1", value=IMAGES, bias=floats(4))
    check_op("MatrixDeterminant", input=floats(2, 3, 3))


def statistics(channels):
    lists = {name: floats(channels, seed=seed) for seed, name in enumerate(["scale", "offset", "mean"])}
    return {
        name: constant(array) for name, array in {**lists, "variance": floats(channels) ** 2 + 0.5}.items()
    }


@pytest.mark.parametrize("op", ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"])
@pytest.mark.parametrize(
    "mode", [{"is_training": False}, {"epsilon": 0.1}, {"exponential_avg_factor": 0.3, "data_format": "NCHW"}]
)
def test_batch_normalization(op, mode):
    operands = statistics(7 if "data_format" in mode else 4)

    def function(x, *lists):
        outputs = getattr(tf.raw_ops, op)(x=x, **dict(zip(operands, lists, strict=True)), **mode)
        return outputs[: 3 if "is_training" in mode else 5]  # TensorFlow leaves the rest unset

    check_function(function, IMAGES, *operands.values())


def test_keras_layer_normalization_becomes_one_op():
    def function(x):
        lists = {"scale": [1.0] * 6, "offset": [0.0] * 6, "mean": [], "variance": []}
        return tf.raw_ops.FusedBatchNormV3(x=x, data_format="NCHW", **lists).y

    assert check_function(function, floats(1, 6, 1, 1)).ops() == ["LayerNormalization"]


def test_other_normalizations():
    scale, offset, mean, variance = statistics(4).values()
    for scales in False, True:
        lists = {"m": mean, "v": variance, "beta": offset, "gamma": scale}
        gain = (scale.array if scales else 1) / np.sqrt(variance.array + 0.1)
        expected = np.float32((IMAGES - mean.array) * gain + offset.array)
        # TensorFlow itself no longer builds this op.
        with tf.Graph().as_default() as graph:
            names = [tf.compat.v1.placeholder(tf.float32, IMAGES.shape, "x").op.name]
            names += [tf.constant(value.array).op.name for value in lists.values()]
        proto = graph.as_graph_def()
        node = proto.node.add(name="y", op="BatchNormWithGlobalNormalization", input=names)
        node.attr["variance_epsilon"].f = 0.1
        node.attr["scale_after_normalization"].b = scales
        assert_outputs(Program(proto.SerializeToString()).run({"x": IMAGES}), {"y": expected})
    check_op("LRN", input=IMAGES, depth_radius=1, bias=2.0, alpha=0.3, beta=0.75)
    check_op("Softmax", logits=IMAGES)
    check_op("LogSoftmax", logits=IMAGES)


def test_losses():
    check_op("SoftmaxCrossEntropyWithLogits", features=floats(3, 5), labels=np.abs(floats(3, 5, seed=1)))
    check_op("SoftmaxCrossEntropyWithLogits", features=floats(1, 5), labels=np.abs(floats(3, 5)))
    check_op("SparseSoftmaxCrossEntropyWithLogits", features=floats(3, 5), labels=np.int32([4, 0, 2]))


ACTIVATIONS = {
    "Elu": tf.nn.elu,
    "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
    "GeluExact": tf.nn.gelu,
    "LeakyRelu": tf.nn.leaky_relu,
    "Mish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
    "Relu": tf.nn.relu,
    "Relu6": tf.nn.relu6,
    "Sigmoid": tf.sigmoid,
    "Tanh": tf.tanh,
    "_FusedHardSwish": lambda x: x * tf.nn.relu6(x + 3) / 6,
    "_MklSwish": tf.nn.silu,
}


def check_fused(fused, plain, *operands):
    check_function(fused, *operands, expected=answers(plain, *operands))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_fused_product(name):
    check_fused(
        lambda x, w, b: internal("_FusedMatMul", x, w, [b], fused_ops=["BiasAdd", name], transpose_b=True),
        lambda x, w, b: ACTIVATIONS[name](tf.matmul(x, w, transpose_b=True) + b),
        *(floats(3, 9), weights(5, 9), weights(5)),
    )


def test_fused_convolutions():
    window = {"strides": [1] * 4, "padding": "SAME"}

    def fused(names):
        return lambda x, w, *rest: internal(
            "_FusedConv2D", x, w, rest, [], num_args=len(rest), fused_ops=names, **window
        )

    check_fused(
        fused(["BiasAdd", "Add", "Relu"]),
        lambda x, w, b, side: tf.nn.relu(tf.nn.conv2d(x, w, **window) + b + side),
        *(IMAGES, weights(3, 3, 4, 4), weights(4), -IMAGES),
    )
    check_fused(
        fused(["FusedBatchNorm", "Elu"]),
        lambda x, w, s, o, m, v: tf.nn.elu(
            tf.nn.batch_normalization(tf.nn.conv2d(x, w, **window), m, v, o, s, 1e-4)
        ),
        *(IMAGES, weights(3, 3, 4, 4), *statistics(4).values()),
    )
    check_fused(
        lambda x, w, b: internal("_FusedDepthwiseConv2dNative", x, w, [b], fused_ops=["BiasAdd"], **window),
        lambda x, w, b: tf.nn.depthwise_conv2d(x, w, **window) + b,
        *(IMAGES, weights(3, 3, 4, 1), weights(4)),
    )
    check_fused(
        lambda x, w, b: internal(
            "_FusedConv3D", x, w, [b], fused_ops=["BiasAdd"], strides=[1] * 5, padding="VALID"
        ),
        lambda x, w, b: tf.nn.conv3d(x, w, [1] * 5, "VALID") + b,
        *(VOLUMES, weights(2, 2, 2, 3, 4), weights(4)),
    )


def test_fused_batch_normalization():
    check_fused(
        lambda x, *lists: internal(
            "_FusedBatchNormEx", x, *lists, [x], activation_mode="Relu", is_training=False
        ),
        lambda x, s, o, m, v: tf.nn.relu(tf.nn.batch_normalization(x, m, v, o, s, 1e-4) + x),
        *(IMAGES, *statistics(4).values()),
    )


def test_onednn_ops():
    def normalized(axes, epsilon):
        return lambda x, s, o: tf.nn.batch_normalization(
            x, *tf.nn.moments(x, axes, keepdims=True), o, s, epsilon
        )

    operands = IMAGES, weights(4), weights(4, seed=1)
    check_fused(lambda *inputs: internal("_MklLayerNorm", *inputs), normalized([3], 1e-3), *operands)
    check_fused(
        lambda *inputs: internal("_MklFusedInstanceNorm", *inputs, reduction_axes=[1, 2], fused_ops=["Relu"]),
        lambda *inputs: tf.nn.relu(normalized([1, 2], 1e-4)(*inputs)),
        *operands,
    )
    check_fused(lambda x: internal("_MklSwish", x), tf.nn.silu, IMAGES)
    check_fused(lambda x: internal("_MklFusedMish", x), ACTIVATIONS["Mish"], IMAGES)
    check_fused(
        lambda x, *rest: internal("_MklFusedBatchMatMulV2", x, x, rest, adj_y=True, fused_ops=["Mul", "Add"]),
        lambda x, factor, mask: tf.matmul(x, x, adjoint_b=True) * factor + mask,
        *(IMAGES, weights(), floats(2, 1, 8, 8)),
    )


def test_defaults_may_be_stripped_and_ranks_unknown():
    def function(x, w, *lists):
        x = tf.nn.bias_add(tf.nn.conv2d(x, w, 1, "SAME"), lists[0])
        x = tf.raw_ops.FusedBatchNormV3(x=x, **dict(zip(statistics(4), lists, strict=True))).y
        return tf.nn.softmax(tf.nn.max_pool2d(tf.raw_ops.LRN(input=x), 2, 2, "VALID"))

    def strip(node):
        for name in set(node.attr) - {"dtype", "value", "strides", "ksize", "padding"}:
            del node.attr[name]

    check_graph(function, IMAGES, weights(3, 3, 4, 4), *statistics(4).values(), edit=strip)


@pytest.mark.parametrize("batch", [(), (2, 3), (0,)])
def test_an_operand_of_unknown_rank_is_transposed(batch):
    def product(x, y):
        return tf.raw_ops.BatchMatMulV2(x=x, y=y, adj_x=True, adj_y=True)

    check_graph(product, floats(*batch, 4, 5), floats(3, 4), edit=lambda node: node.attr.pop("shape", None))


@pytest.mark.parametrize(
    ("name", "entries", "message"),
    [
        ("strides", [1, 0, 1, 1], "an entry of strides cannot be 0"),
        ("strides", [2, 1, 1, 1], "must be 1 for the batch"),
        ("dilations", [1, 1], "dilations must have 4 entries"),
        ("explicit_paddings", [0, 0, -1, 0, 0, 0, 0, 0], "axis 1 cannot be padded by -1"),
    ],
)
def test_wrong_attributes_are_named(name, entries, message):
    def spoil(node):
        if node.op == "Conv2D":
            node.attr[name].list.i[:] = entries

    with pytest.raises(RabbetError, match=message):
        check_graph(lambda x, w: tf.nn.conv2d(x, w, 1, [[0, 0]] * 4), IMAGES, weights(1, 1, 4, 1), edit=spoil)


def test_keras_attention_and_layer_normalization_become_whole_ops():
    def function(x):
        q, k, v = (
            tf.einsum("abc,cde->abde", x, floats(8, 2, 4, seed=i)) + floats(2, 4, seed=i) for i in range(3)
        )
        scores = tf.nn.softmax(tf.einsum("aecd,abcd->acbe", k, q * 0.1))
        x = tf.einsum("abcd,cde->abe", tf.einsum("acbe,aecd->abcd", scores, v), floats(2, 4, 8))
        mean, variance = tf.nn.moments(x, [2], keepdims=True)
        gain = tf.math.rsqrt(variance + 1e-3) * floats(8)
        return x * gain + (-mean * gain + floats(8, seed=1))

    ops = check_function(function, floats(2, 5, 8)).ops()
    assert set(ops) == {"MatMul", "Add", "Attention", "LayerNormalization"}


def test_bias_and_scale_fold_into_a_convolution_of_one_axis():
    def function(x):
        return (tf.nn.conv1d(x, floats(3, 4, 5), 1, "SAME") + floats(1, 1, 5)) * floats(5)

    assert not {"Add", "Mul"} & set(check_function(function, floats(2, 9, 4)).ops())


@pytest.mark.parametrize(
    ("shape", "axes", "op"),
    [
        ((2, 56, 4), [2], "LayerNormalization"),
        ((2, 7, 8, 4), [1, 2], "InstanceNormalization"),
        ((2, 7, 8, 2, 2), [1, 2, 4], "GroupNormalization"),
    ],
)
def test_keras_moments_become_whole_ops(shape, axes, op):
    def function(images):
        x = tf.reshape(images, shape)
        centered = x - tf.reduce_mean(x, axes, True)
        variance = tf.reduce_mean(centered**2, axes, True) - tf.reduce_mean(centered, axes, True) ** 2
        gain = tf.math.rsqrt(tf.maximum(variance, 0) + 1e-3) * floats(4).reshape(-1, shape[-1])
        return centered * gain + floats(4, seed=1).reshape(-1, shape[-1])

    assert set(check_function(function, IMAGES).ops()) - {"Reshape"} == {op}


def test_repeating_elements_is_a_broadcast():
    assert "Tile" not in check_function(lambda x: tf.repeat(x, 2, axis=1), IMAGES).ops()


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: tf.nn.relu(x) + -floats(4) * tf.nn.relu(-x), "PRelu"),
        (lambda x: tf.nn.relu(x) + floats(4) * (x - tf.abs(x)) * 0.5, "PRelu"),
        (lambda x: tf.minimum(x, 0) * floats(1, 1, 4) + tf.nn.relu(x), "PRelu"),
        (lambda x: tf.clip_by_value(tf.nn.relu(x), 0, 1), "Clip"),
    ],
)
def test_spelled_out_activations_become_whole_ops(function, op):
    assert check_function(function, IMAGES).ops() == [op]
