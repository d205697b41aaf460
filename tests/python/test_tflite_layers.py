"""TFLite's convolutions, products, pools, normalizations and resizes, against LiteRT."""

import copy
import itertools

import numpy as np
import pytest
from binding import Program, RabbetError
from litert import (
    NONE,
    RELU,
    RELU6,
    SAME,
    VALID,
    LiteRT,
    Net,
    Tensor,
    check_net,
    check_op,
    fed,
    fixed,
    ints,
    op_net,
    options,
    schema,
    tensor_type,
)
from oracle import floats

PADDINGS = pytest.mark.parametrize("padding", [SAME, VALID])
FLAG_PAIRS = list(itertools.product([False, True], repeat=2))


def integers(dtype, *shape, limit=None):
    highest = limit or np.iinfo(dtype).max
    return np.random.default_rng(shape).integers(
        max(-highest, np.iinfo(dtype).min), highest, shape, dtype, True
    )


def opened(array):
    """With every size open but the last."""
    return fed(array, extras={"shapeSignature": [-1] * (array.ndim - 1) + [array.shape[-1]]})


def sliding(table, padding=SAME, strides=(1, 1), dilations=None, **fields):
    axes = "dhw"[-len(strides) :]
    fields |= {f"stride_{axis}": stride for axis, stride in zip(axes, strides, strict=True)}
    if dilations:
        fields |= {f"dilation_{axis}_factor": factor for axis, factor in zip(axes, dilations, strict=True)}
    return options(table, padding=padding, **fields)


@PADDINGS
@pytest.mark.parametrize("given", [fed, opened])
@pytest.mark.parametrize(("strides", "dilations"), [((1, 1), (1, 1)), ((2, 3), (1, 1)), ((2, 1), (3, 2))])
def test_convolutions(padding, given, strides, dilations):
    x, bias = given(floats(2, 10, 9, 4)), fixed(floats(8))
    table = sliding("Conv2D", padding, strides, dilations, fused_activation_function=RELU6)
    for members in (4, 2):
        check_op("CONV_2D", x, fixed(floats(8, 3, 2, members)), bias, table=table)
    check_op("CONV_2D", x, floats(8, 3, 2, 4), floats(8), table=table)
    # The multiplier in the options is often wrong, and LiteRT ignores it.
    table = sliding("DepthwiseConv2D", padding, strides, dilations, depth_multiplier=0)
    check_op("DEPTHWISE_CONV_2D", x, fixed(floats(1, 3, 2, 8)), bias, table=table)
    check_op("DEPTHWISE_CONV_2D", x, fixed(floats(1, 2, 3, 4)), table=table)
    table = sliding("Conv3D", padding, (2, *strides), (1, *dilations), fused_activation_function=RELU)
    check_op("CONV_3D", given(floats(1, 4, 8, 5, 3)), fixed(floats(2, 3, 2, 3, 8)), bias, table=table)


@PADDINGS
@pytest.mark.parametrize("given", [fixed, fed])
@pytest.mark.parametrize(
    ("size", "kernel", "stride"), [(8, 3, 2), (7, 3, 2), (9, 2, 3), (8, 4, 1), (11, 5, 3)]
)
def test_transposed_convolutions(padding, given, size, kernel, stride):
    length = -(-(size if padding == SAME else size - kernel + 1) // stride)
    x, weights, bias = floats(2, length, 4, 3), fixed(floats(5, kernel, 1, 3)), fixed(floats(5))
    table = sliding("TransposeConv", padding, (stride, 1), fused_activation_function=RELU)
    for rest in ([], [bias]):
        check_op("TRANSPOSE_CONV", given(np.int32([2, size, 4, 5])), weights, x, *rest, table=table)
    table = sliding("Conv3D", padding, (stride, 1, 1), (1, 1, 2))
    x, weights = floats(1, length, 2, 4 if padding == SAME else 2, 3), fixed(floats(kernel, 1, 2, 5, 3))
    check_op("CONV_3D_TRANSPOSE", given(np.int32([1, size, 2, 4, 5])), weights, x, bias, table=table)


LAYERS = {
    "CONV_2D": ((6, 3, 3, 3), 0, sliding("Conv2D", strides=(2, 1), fused_activation_function=RELU)),
    "DEPTHWISE_CONV_2D": ((1, 3, 3, 6), 3, sliding("DepthwiseConv2D", depth_multiplier=2)),
    "TRANSPOSE_CONV": ((6, 3, 3, 3), 0, sliding("TransposeConv", strides=(2, 2))),
    "FULLY_CONNECTED": (
        (6, 3),
        0,
        options("FullyConnected", keep_num_dims=True, fused_activation_function=RELU),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("dtype", "bias_dtype"),
    [(np.uint8, np.int32), (np.int8, np.int32), (np.int16, np.int32), (np.int16, np.int64)],
)
def test_a_quantized_layer_is_one_group(name, dtype, bias_dtype):
    shape, axis, table = copy.deepcopy(LAYERS[name])
    zero_point = {np.uint8: 120, np.int8: -7, np.int16: 0}[dtype]
    scales = 0.01 if dtype == np.uint8 else np.linspace(0.005, 0.01, 6)
    weights = integers(np.uint8 if dtype == np.uint8 else np.int8, *shape)
    operands = [
        fed(integers(dtype, 2, 4, 5, 3), scale=0.1, zero_point=zero_point),
        fixed(weights, scale=scales, zero_point=130 * (dtype == np.uint8), axis=axis),
        fixed(integers(bias_dtype, 6, limit=3000), scale=0.1 * scales),
    ]
    if name == "TRANSPOSE_CONV":
        operands = [ints(2, 8, 10, 6), operands[1], operands[0], operands[2]]
    if dtype == np.int16:
        if name == "DEPTHWISE_CONV_2D" and bias_dtype == np.int32:
            pytest.skip("LiteRT has no such kernel")
        table.quantizedBiasType = tensor_type(bias_dtype)
    result = Tensor(dtype, scale=0.5, zero_point=zero_point)
    program = check_op(name, *operands, results=result, table=table, steps=2 if dtype == np.int16 else 1)
    ops = [op for op in program.ops() if op != "Relu"]
    assert ops.count("DequantizeLinear") == 3
    assert not {"Transpose", "Cast", "Mul", "Add"} & set(ops)


def test_an_int64_bias_shortens_the_factors():
    x = fed(integers(np.int16, 1, 20, 20, 3), scale=0.1)
    weights = fixed(integers(np.int8, 6, 1, 1, 3), scale=np.linspace(0.005, 0.01, 6))
    bias = fixed(np.zeros(6, np.int64), scale=0.1 * weights.scale)
    net = op_net("CONV_2D", x, weights, bias, results=Tensor(np.int16, scale=0.3), table=sliding("Conv2D"))
    (expected,) = LiteRT(net.serialize()).run(net.main.feeds).values()
    (got,) = Program(net.serialize()).run(net.main.feeds).values()
    assert np.mean(got != expected) < 0.005


def test_a_bias_beyond_32_bits():
    x, weights = fed(integers(np.int16, 2, 4), scale=1e-3), fixed(integers(np.int8, 2, 4), scale=1e-3)
    bias, result = fixed([3 << 32, -(5 << 31)], np.int64, scale=1e-6), Tensor(np.int16, scale=1)
    check_op("FULLY_CONNECTED", x, weights, bias, results=result, table=options("FullyConnected"), steps=1)


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_hybrid_layers(name):
    """The input is on the grid that LiteRT rounds it to, so that nothing is lost there."""
    shape, axis, table = LAYERS[name]
    x = integers(np.int8, 2, 4, 5, 3).astype(np.float32)
    x[..., 0], x[..., 1] = 127, -128 if name != "FULLY_CONNECTED" else 5
    weights = fixed(integers(np.int8, *shape), scale=np.linspace(0.005, 0.01, 6), axis=axis)
    check_op(name, x, weights, fixed(floats(6)), table=table, atol=1e-3)


def test_the_first_hybrid_models_call_their_weights_unsigned():
    x, weights = floats(2, 8), integers(np.int8, 3, 8)
    stored = fixed(weights.view(np.uint8), scale=0.01)
    check_op(
        "FULLY_CONNECTED",
        x,
        stored,
        None,
        table=options("FullyConnected"),
        expected=[x @ weights.T * np.float32(0.01)],
    )


def nibbles(weights, **keywords):
    packed = (weights.ravel()[::2] & 15) | (weights.ravel()[1::2] << 4)
    return Tensor("INT4", weights.shape, packed, is_constant=True, **keywords)


@pytest.mark.parametrize("shape", [(2, 64), (2, 3, 64)])
def test_blockwise_weights(shape):
    x, weights, scales = floats(*shape), integers(np.int8, 4, 64, limit=7), floats(4, 2, dtype=np.float16)
    net = Net()
    blocks = schema.BlockwiseQuantizationT(net.main.tensor(fixed(scales)), -1, 32)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    stored = nibbles(
        weights, extras={"quantization": schema.QuantizationParametersT(detailsType=kind, details=blocks)}
    )
    table = options("FullyConnected", keep_num_dims=True)
    net.main.give(net.main.op("FULLY_CONNECTED", x, stored, None, table=table))
    check_net(net, expected=[x @ (weights * np.float32(scales).repeat(32, 1)).T], atol=1e-4)


def test_weights_of_four_bits():
    stored = nibbles(integers(np.int8, 6, 3, 3, 3, limit=7), scale=np.linspace(0.05, 0.1, 6))
    x, bias = (
        fed(integers(np.int8, 1, 4, 5, 3), scale=0.1),
        fixed(np.zeros(6, np.int32), scale=0.1 * stored.scale),
    )
    check_op("CONV_2D", x, stored, bias, results=Tensor(np.int8, scale=0.3), table=sliding("Conv2D"), steps=1)


@pytest.mark.parametrize(
    "stored", [fixed(floats(6, 3, 3, 3), np.float16), fixed(integers(np.int8, 6, 3, 3, 3), scale=0.01)]
)
def test_weights_that_an_op_widens(stored):
    net = Net()
    weights = net.main.op("DEQUANTIZE", stored, results=Tensor(shape=stored.shape))
    net.main.give(
        net.main.op("CONV_2D", floats(1, 4, 5, 3), weights, fixed(floats(6)), table=sliding("Conv2D"))
    )
    assert "Transpose" not in check_net(net).ops()


@pytest.mark.parametrize("given", [fed, opened])
@pytest.mark.parametrize(
    ("shape", "keeps"),
    [((3, 12), False), ((2, 3, 4), False), ((24,), False), ((2, 3, 12), True), ((12,), True)],
)
def test_fully_connected(given, shape, keeps):
    table = options("FullyConnected", keep_num_dims=keeps, fused_activation_function=RELU)
    check_op("FULLY_CONNECTED", given(floats(*shape)), fixed(floats(5, 12)), fixed(floats(5)), table=table)
    check_op("FULLY_CONNECTED", given(floats(*shape)), floats(5, 12), None, table=table)


def test_shuffled_weights():
    x = fed(integers(np.uint8, 4, 32), scale=1 / 128, zero_point=128)
    weights = fixed(integers(np.int8, 8, 32).view(np.uint8), scale=1 / 128, zero_point=128)
    bias = fixed(integers(np.int32, 8, limit=999), scale=1 / 128**2)
    net = Net()
    results = [Tensor(np.int16, scale=1 / 2048), Tensor(np.uint8, (4, 32))]
    table = options("FullyConnected", weights_format=1)
    net.main.give(net.main.op("FULLY_CONNECTED", x, weights, bias, results=results, table=table)[0])
    check_net(net, steps=1)


@pytest.mark.parametrize(("adj_x", "adj_y"), FLAG_PAIRS)
def test_batch_matmul(adj_x, adj_y):
    left, right = (2, 1, *((4, 3) if adj_x else (3, 4))), (3, *((5, 4) if adj_y else (4, 5)))
    table = options("BatchMatMul", adj_x=adj_x, adj_y=adj_y)
    check_op("BATCH_MATMUL", floats(*left), floats(*right), table=table)
    x, y = fed(integers(np.int8, *left), scale=0.1), fixed(integers(np.int8, *right), scale=0.01)
    check_op("BATCH_MATMUL", x, y, results=Tensor(np.int8, scale=0.2, zero_point=3), table=table, steps=1)
    check_op("BATCH_MATMUL", x, y, results=Tensor(np.int32, scale=0.001), table=table)


@PADDINGS
@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"])
def test_pools(name, padding):
    for activation, given in ((NONE, fed), (RELU, opened)):
        table = sliding(
            "Pool2D", padding, (2, 3), filter_height=3, filter_width=4, fused_activation_function=activation
        )
        check_op(name, given(floats(2, 8, 7, 3)), table=table)
    for dtype in (np.uint8, np.int8, np.int16) * (name != "L2_POOL_2D"):
        x = fed(integers(dtype, 1, 8, 7, 3), scale=0.1)
        check_op(name, x, results=Tensor(dtype, scale=0.1), table=table, steps=int(name != "MAX_POOL_2D"))


def test_softmax_and_normalizations():
    x, narrow = floats(2, 3, 2, 9), fed(integers(np.int8, 3, 9), scale=0.05, zero_point=4)
    for beta in (1.0, 0.3):
        table = options("Softmax", beta=beta)
        check_op("SOFTMAX", x, table=table)
        check_op(
            "SOFTMAX", narrow, results=Tensor(np.int8, scale=1 / 256, zero_point=-128), table=table, steps=1
        )
    check_op("LOG_SOFTMAX", x)
    check_op("LOG_SOFTMAX", narrow, results=Tensor(np.int8, scale=1 / 16, zero_point=127), steps=1)
    for size in (1, 1e-7, 0):
        check_op("L2_NORMALIZATION", x * np.float32(size), table=options("L2Norm"))
    check_op(
        "L2_NORMALIZATION", narrow, results=Tensor(np.int8, scale=1 / 128), table=options("L2Norm"), steps=1
    )
    # LiteRT's reference kernel, unlike its usual one and TensorFlow's, stops one channel short.
    for radius in (0, 2, 20):
        table = options("LocalResponseNormalization", radius=radius, bias=2.0, alpha=0.3, beta=0.6)
        check_op("LOCAL_RESPONSE_NORMALIZATION", x, table=table, reference=False)


@pytest.mark.parametrize(("aligns", "centers"), FLAG_PAIRS)
@pytest.mark.parametrize(
    ("before", "after"), [((3, 4), (6, 8)), ((7, 5), (1, 3)), ((2, 14), (82, 46)), ((1, 6), (4, 9))]
)
def test_resizes(aligns, centers, before, after):
    x, flags = floats(2, *before, 3), {"align_corners": aligns, "half_pixel_centers": centers}
    for operands in ((x, ints(*after)), (opened(x), np.int32(after))):
        check_op("RESIZE_NEAREST_NEIGHBOR", *operands, table=options("ResizeNearestNeighbor", **flags))
        if not (aligns and centers):
            check_op("RESIZE_BILINEAR", *operands, table=options("ResizeBilinear", **flags))


def test_quantized_resizes():
    x, result = fed(integers(np.int8, 1, 3, 4, 2), scale=0.1), Tensor(np.int8, scale=0.1)
    for name, table, steps in (("BILINEAR", "Bilinear", 1), ("NEAREST_NEIGHBOR", "NearestNeighbor", 0)):
        table = options(f"Resize{table}", half_pixel_centers=True)
        assert (
            "Resize"
            in check_op(f"RESIZE_{name}", x, ints(6, 8), results=result, table=table, steps=steps).ops()
        )


@pytest.mark.parametrize(("shape", "lengths"), [((3, 4, 8), (4, 8)), ((5, 6), (8, 4)), ((2, 1, 12), (1, 16))])
def test_real_fft(shape, lengths):
    x = floats(*shape)
    spectrum = np.fft.rfft2(x, lengths)
    expected = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
    check_op("RFFT2D", x, ints(*lengths), results=Tensor(np.complex64), expected=[expected])


@pytest.mark.parametrize(
    ("name", "operands", "table", "message"),
    [
        ("CONV_2D", [floats(1, 4, 4, 3), floats(2, 1, 1, 3)], sliding("Conv2D", strides=(0, 1)), "strides"),
        ("CONV_2D", [floats(1, 4, 4, 3), floats(2, 1, 1, 2)], sliding("Conv2D"), "3 channels"),
        ("CONV_2D", [floats(1, 4, 4, 3)], sliding("Conv2D"), "lacks input 1"),
        (
            "TRANSPOSE_CONV",
            [ints(1, -4, 4, 2), floats(2, 1, 1, 3), floats(1, 4, 4, 3)],
            sliding("TransposeConv"),
            "size -4",
        ),
        (
            "FULLY_CONNECTED",
            [floats(1, 4), floats(2, 4), ints(1, 2)],
            options("FullyConnected"),
            "integer bias",
        ),
        ("RESIZE_NEAREST_NEIGHBOR", [floats(1, 4, 4, 3), ints(-1, 2)], None, "cannot be -1"),
    ],
)
def test_a_bad_layer_is_refused(name, operands, table, message):
    with pytest.raises(RabbetError, match=message):
        Program(op_net(name, *operands, table=table).serialize())
