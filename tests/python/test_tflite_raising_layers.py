"""ONNX's elementwise ops, layers and quantized groups, converted to TFLite and run in LiteRT."""

import subprocess

import numpy as np
import onnx
import pytest
from binding import BUILD, Program
from litert import LiteRT, Net, Tensor, assert_within_steps, fixed, options, parse, schema
from onnx.helper import make_node
from oracle import assert_outputs, constant, expected_outputs, floats, make_model, op_model

OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if isinstance(code, int)}
IMAGE = floats(2, 4, 7, 8)


@pytest.fixture
def convert(tmp_path):
    """Takes an ONNX model or the bytes of a TFLite one, and gives the bytes of the result."""

    def run(model, *flags, suffix="tflite"):
        source, result = tmp_path / "source", tmp_path / f"result.{suffix}"
        source.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        done = subprocess.run(
            [BUILD / "rabbet", "convert", source, result, *flags], capture_output=True, text=True, check=False
        )
        if done.returncode:
            assert not result.exists()
            raise ValueError(done.stderr)
        return result.read_bytes()

    return run


def ops_of(content):
    model = parse(content)
    codes = [model.operatorCodes[op.opcodeIndex] for op in model.subgraphs[0].operators]
    return [OP_NAMES[code.builtinCode] for code in codes]


def check(convert, model, feeds, steps=0, rtol=1e-4, atol=2e-5):
    content = convert(model)
    got = LiteRT(content, reference=False).run(feeds)
    assert_within_steps(got, expected_outputs(model, feeds), steps, rtol, atol, "")
    return ops_of(content)


def case(op, *operands, **attributes):
    return pytest.param(op, operands, attributes, id=op)


def weights(*shape):
    return constant(floats(*shape))


def scales(*values):
    return None, constant(values, np.float32)


UNARY = [
    "Abs", "Atan", "Asinh", "Ceil", "Celu", "Cos", "Cosh", "Elu", "Erf", "Exp", "Floor", "Gelu",
    "HardSigmoid", "HardSwish", "IsInf", "IsNaN", "LeakyRelu", "Mish", "Neg", "Reciprocal", "Relu",
    "Round", "Selu", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Tan", "Tanh",
    "ThresholdedRelu"
]  # fmt: skip
WHOLE, DIVISORS = np.int32([-9, -4, 0, 7, 2**30 + 5]), np.int32([2, -3, 5, -4, 2**30 + 3])

ELEMENTWISE = [
    *(case(op, floats(3, 5)) for op in UNARY),
    *(case(op, np.float32([-0.9, 0, 0.4])) for op in ("Asin", "Acos", "Atanh")),
    *(case(op, np.float32([1, 2.5])) for op in ("Acosh", "Log", "Sqrt")),
    *(case(op, floats(2, 1, 3, 1, 2, 2), floats(4, 1, 2)) for op in ("Add", "Div", "Max", "Less")),
    *(case(op, WHOLE, DIVISORS) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Mod", "Equal")),
    *(case(op, np.int64(WHOLE), np.int64(DIVISORS)) for op in ("Div", "Mod", "Mul", "Min", "GreaterOrEqual")),
    case("Mod", WHOLE, DIVISORS, fmod=1),
    case("Sub", np.uint8([3, 200]), np.uint8([5, 100])),
    case("Xor", WHOLE > 0, DIVISORS > 0),
    case("BitShift", np.uint8([3, 200]), constant([2, 1], np.uint8), direction="LEFT"),
    case("Where", WHOLE > 0, floats(2, 5), floats(1)),
    case("Clip", floats(9), constant(-0.5, np.float32), constant(0.25, np.float32)),
    case("Pow", np.abs(floats(4)), floats(2, 4)),
    case("PRelu", IMAGE, weights(4, 1, 1)),
    case("Cast", floats(5) * 9, to=onnx.TensorProto.INT64),
]

LAYERS = [
    case("Conv", IMAGE, weights(6, 4, 3, 3), weights(6), pads=[1, 1, 1, 1], strides=[2, 2]),
    case("Conv", IMAGE, weights(6, 2, 3, 2), group=2, dilations=[2, 1], auto_pad="NOTSET", pads=[0, 2, 1, 0]),
    case("Conv", IMAGE, weights(8, 1, 3, 3), group=4, auto_pad="SAME_UPPER", strides=[2, 2]),
    case("Conv", floats(2, 4, 9), weights(3, 4, 2), auto_pad="SAME_LOWER"),
    case("Conv", floats(1, 4, 3, 4, 5), weights(2, 2, 2, 3, 2), weights(2), group=2, pads=[1, 0, 1] * 2),
    case("ConvTranspose", IMAGE, weights(4, 3, 4, 4), weights(3), strides=[2, 2], pads=[1] * 4),
    case("ConvTranspose", IMAGE, weights(4, 3, 3, 3), strides=[2, 3], pads=[1, 0] * 2, output_padding=[1, 1]),
    case("ConvTranspose", IMAGE, weights(4, 3, 2, 3), weights(6), group=2, strides=[3, 2], dilations=[1, 2]),
    case("ConvTranspose", floats(1, 2, 5), weights(2, 3, 3), strides=[2], pads=[2, 1]),
    case("ConvTranspose", floats(1, 2, 2, 3, 2), weights(2, 3, 2, 2, 3), strides=[2, 1, 2]),
    case("MaxPool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
    case("MaxPool", IMAGE, kernel_shape=[2, 3], dilations=[2, 2], pads=[1] * 4),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    case(
        "AveragePool",
        IMAGE,
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
        count_include_pad=1,
        ceil_mode=1,
    ),
    case("AveragePool", floats(1, 2, 3, 4, 5), kernel_shape=[2, 2, 3], pads=[1] * 6),
    case("LpPool", floats(1, 2, 9), kernel_shape=[3], p=3),
    *(case(op, IMAGE) for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")),
    case("MatMul", IMAGE, weights(8, 3)),
    case("MatMul", IMAGE, floats(4, 8, 3)),
    case("MatMul", floats(7), IMAGE),
    case("MatMul", np.int32(floats(2, 3) * 9), np.int32(floats(3, 4) * 9)),
    case("Gemm", floats(3, 2), weights(4, 3), weights(4), transA=1, transB=1, beta=0.5),
    case("Gemm", floats(2, 3), floats(4, 3), floats(2, 1), transB=1, alpha=2.0),
    case("BatchNormalization", IMAGE, *[weights(4)] * 3, constant(np.abs(floats(4)))),
    case("InstanceNormalization", IMAGE, weights(4), weights(4)),
    case("GroupNormalization", IMAGE, weights(4), weights(4), num_groups=2),
    case("LayerNormalization", IMAGE, weights(7, 8), axis=2),
    case("LpNormalization", IMAGE, axis=1),
    case("LRN", IMAGE, size=3, alpha=0.5),
    *(case(op, IMAGE, axis=1) for op in ("Softmax", "LogSoftmax", "Hardmax")),
    case("Attention", IMAGE, floats(2, 2, 5, 8), floats(2, 2, 5, 3), is_causal=1, opset=23),
    case("Resize", IMAGE, *scales(1, 1, 2, 3)),
    case("Resize", IMAGE, *scales(1, 1, 2, 2), mode="linear", coordinate_transformation_mode="align_corners"),
    case("Resize", floats(1, 2, 5), *scales(1, 1, 3), mode="linear"),
]


@pytest.mark.parametrize(("op", "operands", "attributes"), ELEMENTWISE + LAYERS)
def test_op(convert, op, operands, attributes):
    check(convert, *op_model(op, *operands, **attributes))


@pytest.mark.parametrize(("op", "operands", "attributes"), LAYERS)
def test_layer_of_open_size(convert, op, operands, attributes):
    model, feeds = op_model(op, *operands, **attributes)
    shape = model.graph.input[0].type.tensor_type.shape.dim
    is_image = op not in ("MatMul", "Gemm", "Attention", "LayerNormalization")
    for axis in (0, *range(2, len(shape))) if is_image else range(len(shape) > 2):
        shape[axis].dim_param = f"size{axis}" if op != "Attention" else "batch"
    for other in model.graph.input[1:] if op == "Attention" else ():
        other.type.tensor_type.shape.dim[0].dim_param = "batch"
    check(convert, model, feeds)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_by_taps(convert, mode):
    assert "GATHER" in check(convert, *op_model("Resize", IMAGE, *scales(1, 1, 1.3, 0.7), mode=mode))


def small_network(dtype=np.float32):
    nodes = [
        make_node("Conv", ["x", "w"], ["a"], pads=[1] * 4),
        make_node("BatchNormalization", ["a", "s", "s", "s", "s"], ["b"]),
        make_node("Relu", ["b"], ["c"]),
        make_node("MaxPool", ["c"], ["y"], kernel_shape=[2, 2]),
    ]
    constants = {"w": floats(128, 4, 3, 3, dtype=dtype), "s": np.abs(floats(128, dtype=dtype)) + 1}
    feeds = {"x": IMAGE.astype(dtype)}
    return make_model(nodes, feeds, ["y"], constants), feeds


def test_layers_are_fused_and_share_a_layout(convert):
    assert check(convert, *small_network()) == ["TRANSPOSE", "CONV_2D", "MAX_POOL_2D", "TRANSPOSE"]


def test_float16_is_rounded_only_at_the_ends(convert):
    ops = check(convert, *small_network(np.float16), rtol=1e-2, atol=3e-2)
    assert (ops.count("CAST"), ops.count("DEQUANTIZE")) == (2, 1)


def test_channels_last_leaves_no_transpose(convert):
    model, feeds = small_network()
    content = convert(model, "--channels-last")
    assert ops_of(content) == ["CONV_2D", "MAX_POOL_2D"]
    expected = {"y": expected_outputs(model, feeds)["y"].transpose(0, 2, 3, 1)}
    assert_outputs(LiteRT(content).run({"x": IMAGE.transpose(0, 2, 3, 1)}), expected)


def test_circle_has_normalizations_of_its_own(convert):
    model, feeds = op_model("InstanceNormalization", IMAGE, weights(4), weights(4))
    content = convert(model, suffix="circle")
    assert len(parse(content).subgraphs[0].operators) == 3
    assert_outputs(Program(content).run(feeds), expected_outputs(model, feeds))


def test_refusals_come_all_at_once(convert):
    nodes = [make_node("Sin", ["x"], ["a"]), make_node("Exp", ["a"], ["y"])]
    with pytest.raises(ValueError, match="Sin of float64 and Exp of float64"):
        convert(make_model(nodes, {"x": np.float64([1])}, ["y"]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_quantized_group_is_one_op(convert, dtype):
    steps = np.float32([0.01, 0.02, 0.015])
    nodes = [
        make_node("DequantizeLinear", ["x", "s", "z"], ["real"]),
        make_node("DequantizeLinear", ["w", "steps"], ["weights"], axis=0),
        make_node("DequantizeLinear", ["b", "products"], ["bias"], axis=0),
        make_node("Conv", ["real", "weights", "bias"], ["sum"], pads=[1] * 4, strides=[2, 2]),
        make_node("Relu", ["sum"], ["positive"]),
        make_node("QuantizeLinear", ["positive", "t", "z"], ["y"]),
    ]
    constants = {"s": np.float32(0.05), "t": np.float32(0.2), "z": dtype(20), "steps": steps}
    constants |= {"w": np.int8(floats(3, 4, 3, 3) * 30), "b": np.int32([9, -800, 70])}
    constants["products"] = steps * constants["s"]
    feeds = {"x": np.abs(IMAGE * 25).astype(dtype)}
    ops = check(convert, make_model(nodes, feeds, ["y"], constants), feeds, steps=1)
    assert [op for op in ops if op not in ("TRANSPOSE", "QUANTIZE")] == ["PAD", "CONV_2D"]
    assert ops.count("QUANTIZE") == (2 if dtype == np.uint8 else 0)


def test_an_op_without_an_integer_kernel_stays_in_floats(convert):
    nodes = [
        make_node("DequantizeLinear", ["x", "s", "z"], ["a"]),
        make_node("Sin", ["a"], ["b"]),
        make_node("QuantizeLinear", ["b", "s", "z"], ["y"]),
    ]
    feeds = {"x": np.int8([-90, 3, 77])}
    model = make_model(nodes, feeds, ["y"], {"s": np.float32(0.03), "z": np.int8(4)})
    assert check(convert, model, feeds) == ["DEQUANTIZE", "SIN", "QUANTIZE"]


@pytest.mark.parametrize("dilations", [[1, 1], [2, 1]])
def test_the_padding_of_a_pool_is_not_quantized_as_a_float(convert, dilations):
    nodes = [
        make_node("Sin", ["x"], ["a"]),
        make_node("MaxPool", ["a"], ["b"], kernel_shape=[2, 3], pads=[1, 2, 0, 2], dilations=dilations),
        make_node("QuantizeLinear", ["b", "s", "z"], ["y"]),
    ]
    feeds = {"x": IMAGE}
    model = make_model(nodes, feeds, ["y"], {"s": np.float32(0.03), "z": np.int8(-13)})
    assert_within_steps(LiteRT(convert(model)).run(feeds), expected_outputs(model, feeds), 1, 0, 0, "")


def test_groups_survive_an_open_number_of_channels(convert):
    model, feeds = op_model("Conv", IMAGE, weights(6, 2, 3, 2), group=2, open_dims=True)
    check(convert, model, feeds)
    assert_outputs(Program(convert(model)).run(feeds), expected_outputs(model, feeds))


def test_optimizing_fuses_and_keeps_unknown_ops(convert):
    net = Net()
    shape = Tensor(shape=(2, 3))
    dense = net.main.op(
        "FULLY_CONNECTED",
        floats(2, 4),
        fixed(floats(3, 4)),
        None,
        results=shape,
        table=options("FullyConnected"),
    )
    shifted = net.main.op("ADD", dense, fixed(floats(3)), results=shape, table=options("Add"))
    positive = net.main.op("RELU", shifted, results=shape)
    net.main.give(net.main.op("Mystery", positive, results=shape, custom=b"\x01\x02\x03"))
    content = convert(net.serialize(), "--optimize")
    assert ops_of(content) == ["FULLY_CONNECTED", "CUSTOM"]
    assert bytes(parse(content).subgraphs[0].operators[1].customOptions) == b"\x01\x02\x03"
