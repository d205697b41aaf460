"""Quantized groups on the CPU's integer kernels, against the portable kernels, ONNX Runtime and LiteRT."""

import litert
import numpy as np
import pytest
from binding import Program
from litert import Tensor, fed, fixed, options
from onnx import helper
from oracle import assert_outputs, expected_outputs, make_model

SIGNS = [np.int8, np.uint8]


def random_integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def middle(dtype):
    return 128 if dtype == np.uint8 else 0


class Graph:
    """Scales are powers of two, so that floats are exact and every runtime must give the same bytes."""

    def __init__(self, dtype):
        self.dtype, self.nodes, self.constants, self.feeds = dtype, [], {}, {}

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(array)
        return name

    def op(self, name, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(name, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def convert(self, name, x, scale):
        return self.op(name, x, np.float32(scale), self.dtype(middle(self.dtype) - 13))

    def input(self, *shape, scale=1 / 16):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = random_integers(self.dtype, len(self.feeds) + 1, *shape)[-1]
        return self.convert("DequantizeLinear", name, scale)

    def weights(self, *shape, axis):
        """Unsigned ones have a zero point for each channel."""
        steps = np.arange(shape[axis]) % 3
        zero_points = (steps + 120 if self.dtype == np.uint8 else 0 * steps).astype(self.dtype)
        scales = (2.0 ** (-7 - steps)).astype(np.float32)
        return self.op(
            "DequantizeLinear", random_integers(self.dtype, *shape), scales, zero_points, axis=axis
        )

    def bias(self, channels):
        scales = (2.0 ** (-11 - np.arange(channels) % 3)).astype(np.float32)
        return self.op(
            "DequantizeLinear", random_integers(np.int16, channels).astype(np.int32), scales, axis=0
        )

    def quantize(self, x, scale):
        return self.convert("QuantizeLinear", x, scale)

    def requantize(self, x, scale):
        return self.convert("DequantizeLinear", self.quantize(x, scale), scale)


@pytest.fixture(params=SIGNS)
def graph(request):
    return Graph(request.param)


@pytest.fixture
def check(graph, monkeypatch):
    def run(kernels, *outputs, open_dims=True):
        models = [
            make_model(graph.nodes, graph.feeds, outputs, graph.constants, open_dims=is_open)
            for is_open in (False, open_dims)
        ]
        expected = expected_outputs(models[0], graph.feeds)
        assert all(len(np.unique(array)) > 3 for array in expected.values())
        assert_outputs(Program(models[0], "portable").run(graph.feeds), expected)
        for isa, model, threads in zip(
            ("avx512", "avx2", "scalar"), [*models, models[0]], (1, 3, 2), strict=True
        ):
            monkeypatch.setenv("RABBET_ISA", isa)
            program = Program(model, threads=threads)
            assert_outputs(program.run(graph.feeds), expected, context=isa)
            timings = program.profile(graph.feeds)
            assert {t.kernel for t in timings if t.backend == "cpu"} - {"transpose", "copy"} == kernels

    return run


@pytest.mark.parametrize(
    ("image", "filters", "attributes"),
    [
        ((1, 24, 30, 30), (70, 24, 1, 1), {}),
        ((2, 9, 7, 8), (5, 9, 1, 1), {"strides": [2, 2]}),
        ((2, 3, 21, 19), (17, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ((1, 20, 9, 12), (33, 20, 3, 3), {"dilations": [2, 3], "pads": [2, 4, 1, 0]}),
        ((2, 3, 41, 39), (17, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ((1, 1, 49, 40), (8, 1, 10, 8), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((3, 21, 5, 130), (70, 21, 2, 3), {"pads": [4, 9, 5, 70]}),
        ((1, 64, 30, 40), (16, 64, 3, 3), {"strides": [1, 3]}),
        ((1, 5, 2, 2), (8, 5, 3, 5), {"pads": [4, 6, 4, 6]}),
        ((2, 15, 8, 8), (21, 5, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
        ((1, 16, 5, 5), (12, 8, 1, 1), {"group": 2}),
        ((3, 6, 40), (10, 6, 4), {"pads": [3, 0], "strides": [3]}),
        ((2, 37, 40, 23), (37, 1, 3, 3), {"group": 37, "pads": [1, 1, 1, 1]}),
        ((1, 16, 15, 14), (16, 1, 5, 5), {"group": 16, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 3, 12, 12), (3, 1, 2, 4), {"group": 3, "dilations": [3, 2], "pads": [0, 5, 1, 2]}),
        ((2, 10, 30), (10, 1, 7), {"group": 10}),
        ((2, 37, 20, 1), (37, 1, 3, 1), {"group": 37, "dilations": [9, 1]}),
        ((2, 19, 30, 1), (19, 1, 5, 1), {"group": 19, "strides": [2, 1], "pads": [4, 0, 1, 0]}),
        ((3, 21, 4, 3), (21, 1, 3, 3), {"group": 21, "strides": [2, 2], "pads": [1, 1, 2, 1]}),
        ((1, 200, 9, 50), (200, 1, 7, 7), {"group": 200, "pads": [3, 9, 3, 8]}),
        ((2, 72, 11, 6), (72, 1, 9, 2), {"group": 72, "dilations": [1, 3], "pads": [10, 0, 0, 7]}),
        ((2, 40, 12, 1), (9, 40, 5, 1), {"pads": [6, 0, 2, 0]}),
    ],
)
def test_convolution(graph, check, image, filters, attributes):
    sums = graph.op(
        "Conv", graph.input(*image), graph.weights(*filters, axis=0), graph.bias(filters[0]), **attributes
    )
    clipped = graph.op("Clip", sums, np.float32(-9.3), np.float32(20))
    check(
        {"integer depthwise" if filters[1] == 1 < image[1] else "integer conv"},
        graph.quantize(clipped, 1 / 4),
    )


@pytest.mark.parametrize(
    ("image", "pads"), [((2, 32, 13, 23), [1, 1, 1, 1]), ((1, 64, 12, 11), [0, 2, 0, 0])]
)
def test_winograd_is_exact(graph, image, pads, monkeypatch):
    sums = graph.op(
        "Conv", graph.input(*image), graph.weights(75, image[1], 3, 3, axis=0), graph.bias(75), pads=pads
    )
    model = make_model(graph.nodes, graph.feeds, [sums], graph.constants)
    for isa, threads in (("avx512", 1), ("avx2", 3), ("scalar", 2)):
        monkeypatch.setenv("RABBET_ISA", isa)
        program = Program(model, threads=threads)
        assert_outputs(program.run(graph.feeds), expected_outputs(model, graph.feeds), rtol=0, atol=0)
    assert "integer winograd" in {timing.kernel for timing in program.profile(graph.feeds)}


def test_elementwise_nodes_read_and_write_bytes(graph, check):
    x, column = graph.input(3, 40, 37), graph.input(40, 1, scale=1 / 4)
    mixed = graph.op("Max", graph.op("Add", x, np.arange(37, dtype=np.float32)), column)
    check({"elementwise"}, graph.quantize(graph.op("Sub", mixed, x), 1 / 2), graph.op("Abs", x))


def test_layers_share_an_input_and_may_give_floats(graph, check):
    x, weights = graph.input(1, 8, 6, 6), graph.weights(8, 8, 3, 3, axis=0)
    depthwise = graph.op(
        "Conv", x, graph.weights(8, 1, 3, 3, axis=0), np.arange(8, dtype=np.float32), group=8
    )
    outputs = [
        graph.op("Relu", graph.op("Conv", x, weights)),
        graph.op("Conv", x, weights, strides=[2, 2]),
        depthwise,
    ]
    check({"integer conv", "integer depthwise"}, *outputs)


@pytest.mark.parametrize("rows", [(1,), (), (3, 50)])
def test_dense_layer(graph, check, rows):
    sums = graph.op("MatMul", graph.input(*rows, 67), graph.weights(67, 45, axis=1))
    check({"integer dense"}, graph.quantize(graph.op("Add", sums, graph.bias(45)), 1 / 2))


def test_gemm(graph, check):
    x, weights = graph.input(7, 30), graph.weights(19, 30, axis=0)
    sums = graph.op("Gemm", x, weights, graph.bias(19), transB=1, alpha=0.5, beta=2.0)
    check({"integer dense"}, graph.quantize(sums, 1 / 2))


@pytest.mark.parametrize(("left", "right"), [((2, 1, 9, 21), (3, 21, 35)), ((40, 90), (90, 150))])
def test_product_of_two_activations(graph, check, left, right):
    sums = graph.op("MatMul", graph.input(*left), graph.input(*right))
    check({"integer matmul"}, graph.quantize(sums, 4), open_dims=False)


@pytest.mark.parametrize("name", ["Add", "Sub", "Mul"])
@pytest.mark.parametrize("other", [(3, 5, 1100), (1100,), (3, 1, 1)])
def test_arithmetic(graph, check, name, other):
    result = graph.op(name, graph.input(*other), graph.input(3, 5, 1100, scale=1 / 8))
    check(
        {"integer multiply" if name == "Mul" else "integer add"},
        graph.quantize(graph.op("Relu", result), 1 / 4),
    )


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("MaxPool", {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ("MaxPool", {"kernel_shape": [2, 3], "dilations": [2, 1], "strides": [2, 2], "ceil_mode": 1}),
        ("AveragePool", {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
        ("AveragePool", {"kernel_shape": [4, 2], "pads": [1, 1, 2, 0], "count_include_pad": 1}),
        ("GlobalAveragePool", {}),
    ],
)
def test_pools(graph, check, name, attributes):
    pooled = graph.op(name, graph.input(2, 41, 8, 8), **attributes)
    check({"integer pool"}, graph.quantize(pooled, 1 / 8 if name == "AveragePool" else 1 / 16))


def test_a_chain_of_activations_is_one_table(graph, check):
    x = graph.input(5, 300)
    gate = graph.requantize(graph.op("Sigmoid", x), 1 / 128)
    check({"table"}, graph.quantize(graph.op("Sub", np.float32(1), graph.op("Mul", x, gate)), 1 / 16))


def test_values_are_moved_as_integers(graph, check):
    padded = graph.requantize(graph.op("Pad", graph.input(4, 6), np.array([0, 1, 0, 2])), 1 / 16)
    joined = graph.requantize(graph.op("Concat", padded, graph.input(4, 3, scale=1 / 8), axis=1), 1 / 16)
    turned = graph.op("Reshape", graph.op("Transpose", joined), np.array([-1]))
    check({"pad", "table", "concat"}, graph.quantize(turned, 1 / 16))


def test_nearest_resizing(graph, check):
    resized = graph.op("Resize", graph.input(2, 5, 7, 3), "", np.float32([1, 2, 1.5, 1]))
    check({"resize"}, graph.quantize(resized, 1 / 16))


def test_other_ops_stay_in_the_engine(graph, check):
    x = graph.input(3, 50)
    check(
        {"dequantize", "reduce", "quantize"},
        x,
        graph.quantize(graph.op("ReduceMax", x, np.array([0])), 1 / 8),
    )


@pytest.mark.parametrize("dtype", SIGNS)
@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D"])
def test_rounding_is_litert_s_to_the_bit(name, dtype):
    window = {"stride_h": 1, "stride_w": 1}
    shape, table = {
        "CONV_2D": ((12, 3, 3, 12), options("Conv2D", **window)),
        "DEPTHWISE_CONV_2D": ((1, 3, 3, 12), options("DepthwiseConv2D", depth_multiplier=1, **window)),
        "FULLY_CONNECTED": ((12, 12), options("FullyConnected", keep_num_dims=True)),
        "AVERAGE_POOL_2D": (None, options("Pool2D", filter_height=2, filter_width=2, **window)),
    }[name]
    scaling = {"scale": 0.5, "zero_point": middle(dtype) - 9}
    operands = [fed(random_integers(dtype, 1, 30, 30, 12) // 8 + dtype(middle(dtype) * 3 // 4), **scaling)]
    if shape:
        weights = fixed(random_integers(dtype, *shape) | 1, scale=0.0137, zero_point=middle(dtype))
        operands += [weights, fixed(np.arange(12) * 50, np.int32, scale=0.5 * 0.0137)]
    net = litert.op_net(name, *operands, results=Tensor(dtype, **scaling), table=table)
    content, feeds = net.serialize(), net.main.feeds
    assert_outputs(Program(content).run(feeds), litert.LiteRT(content).run(feeds))


def check_int16(kernel, net):
    content, feeds = net.serialize(), net.main.feeds
    expected = litert.LiteRT(content).run(feeds)
    assert all(len(np.unique(array)) > 20 for array in expected.values())
    for threads in (1, 3):
        program = Program(content, threads=threads)
        assert_outputs(program.run(feeds), expected)
        assert kernel in {timing.kernel for timing in program.profile(feeds)}


WINDOW = {"stride_h": 2, "stride_w": 1, "dilation_w_factor": 2}
INT16_LAYERS = {
    "plain": ("CONV_2D", (2, 20, 21, 35), (13, 3, 3, 35), "Conv2D", WINDOW),
    "grouped": ("CONV_2D", (1, 30, 30, 6), (15, 2, 3, 2), "Conv2D", WINDOW),
    "small": ("CONV_2D", (1, 5, 4, 3), (301, 1, 1, 3), "Conv2D", WINDOW),
    "depthwise": ("DEPTHWISE_CONV_2D", (2, 20, 21, 19), (1, 3, 4, 19), "DepthwiseConv2D", WINDOW),
    "multiplied": ("DEPTHWISE_CONV_2D", (1, 30, 30, 4), (1, 3, 3, 12), "DepthwiseConv2D", WINDOW),
    "dense": ("FULLY_CONNECTED", (90, 300), (131, 300), "FullyConnected", {}),
}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("layer", "bias_dtype"),
    [(layer, np.int64) for layer in INT16_LAYERS]
    + [(layer, np.int32) for layer in ("plain", "grouped", "small", "dense")]
    + [("dense", None)],
)
def test_int16_layers_are_litert_s_to_the_bit(layer, bias_dtype, per_channel):
    name, image, shape, table, fields = INT16_LAYERS[layer]
    axis = 3 if name == "DEPTHWISE_CONV_2D" else 0
    scales = np.geomspace(0.0007, 0.003, shape[axis]) if per_channel else 0.00137
    operands = [
        fed(random_integers(np.int16, *image), scale=0.11),
        fixed(random_integers(np.int8, *shape) | 1, scale=scales, axis=axis),
    ]
    table = options(table, fused_activation_function=int(per_channel), **fields)
    if bias_dtype:
        operands.append(fixed(random_integers(np.int16, shape[axis]), bias_dtype, scale=0.11 * scales))
        table.quantizedBiasType = litert.tensor_type(bias_dtype)
    net = litert.op_net(name, *operands, results=Tensor(np.int16, scale=0.17), table=table)
    check_int16("int16 dense" if layer == "dense" else "int16 conv", net)


def test_int16_sums_go_beyond_32_bits():
    x = fed(random_integers(np.int16, 1, 6, 6, 2000) // 4 - 24576, scale=0.1)
    weights = fixed(np.full((5, 1, 1, 2000), -127), np.int8, scale=0.001)
    bias = fixed(np.arange(5) << 31, np.int64, scale=0.0001)
    table = options("Conv2D", **WINDOW)
    result = Tensor(np.int16, scale=70)
    check_int16("int16 conv", litert.op_net("CONV_2D", x, weights, bias, results=result, table=table))


@pytest.mark.parametrize(("side", "padding"), [(2, 0), (5, 0), (12, 1)])
def test_int16_averages_are_litert_s_to_the_bit(side, padding):
    x = fed(random_integers(np.int16, 2, 12, 12, 37), scale=0.11)
    table = options("Pool2D", filter_height=side, filter_width=side, stride_h=1, stride_w=2, padding=padding)
    result = Tensor(np.int16, scale=0.11)
    check_int16("int16 pool", litert.op_net("AVERAGE_POOL_2D", x, results=result, table=table))


@pytest.mark.parametrize("dtype", SIGNS)
def test_int16_layers_of_onnx(dtype):
    graph = Graph(dtype)
    graph.feeds["x"] = random_integers(np.int16, 2, 6, 20) // 64
    x = graph.op("DequantizeLinear", "x", np.float32(1 / 16), np.int16(0))
    sums = [
        graph.op("Conv", x, graph.weights(9, 2, 3, axis=0), graph.bias(9), group=3, pads=[2, 1]),
        graph.op("Add", graph.op("MatMul", x, graph.weights(20, 7, axis=1)), np.arange(7, dtype=np.float32)),
    ]
    outputs = [graph.op("QuantizeLinear", y, np.float32(1 / 256), np.int16(5)) for y in sums]
    model = make_model(graph.nodes, graph.feeds, outputs, graph.constants, open_dims=True)
    program = Program(model)
    assert_outputs(program.run(graph.feeds), expected_outputs(model, graph.feeds))
    assert "int16 dense" not in {timing.kernel for timing in program.profile(graph.feeds)}
