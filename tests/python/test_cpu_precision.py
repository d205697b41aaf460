"""Narrow weights, dynamic quantization, and fp16 and bf16 on the CPU."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from binding import BUILD, Program
from onnx.helper import make_node
from oracle import check_model, constant, floats, make_model, op_model


def kernels(program, feeds):
    return [timing.kernel for timing in program.profile(feeds)]


def integers(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(sum(shape)).integers(limits.min, limits.max + 1, shape).astype(dtype)


def quantized(dtype, shape, axis=None, block_size=0):
    """A DequantizeLinear that gives `w`, and its constants."""
    parameters = [] if axis is None else [shape[axis]]
    if block_size:
        parameters = [-(-size // block_size) if i == axis else size for i, size in enumerate(shape)]
    scale = np.asarray((1 + np.abs(floats(*parameters))) / ml_dtypes.iinfo(dtype).max / 8, np.float32)
    node = make_node("DequantizeLinear", ["q", "s", "z"], ["w"], axis=axis or 0, block_size=block_size)
    return node, {"q": integers(dtype, *shape), "s": scale, "z": integers(dtype, *parameters)}


def check(nodes, feeds, constants, outputs=("y",)):
    """Compares with ONNX Runtime, and gives the kernels that ran."""
    model = make_model(nodes, feeds, list(outputs), constants)
    check_model(model, feeds)
    return kernels(Program(model), feeds)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("grain", ["tensor", "column", "block"])
@pytest.mark.parametrize(("rows", "transposed"), [(1, 0), (3, 1), (9, 0), (9, 1)])
def test_quantized_weights_stay_narrow(dtype, grain, rows, transposed):
    axis = {"tensor": None, "column": 1 - transposed, "block": transposed}[grain]
    weights, constants = quantized(dtype, (37, 75) if transposed else (75, 37), axis, 16 * (grain == "block"))
    product = make_node("Gemm", ["x", "w", "b"], ["y"], transB=transposed, alpha=0.5)
    ran = check([weights, product], {"x": floats(rows, 75)}, constants | {"b": floats(37)})
    assert ran == [f"dense {ml_dtypes.iinfo(dtype).bits}-bit"]


@pytest.mark.parametrize(("axis", "block_size"), [(0, 0), (0, 2), (1, 16)])
def test_other_grains_are_expanded(axis, block_size):
    weights, constants = quantized(np.int8, (40, 37), axis, block_size)
    assert check([weights, make_node("MatMul", ["x", "w"], ["y"])], {"x": floats(2, 40)}, constants) == [
        "dense"
    ]


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.uint4])
@pytest.mark.parametrize(("channels", "side"), [(3, 5), (33, 1), (67, 3)])
def test_convolutions_with_quantized_weights(dtype, channels, side):
    weights, constants = quantized(dtype, (21, channels, side, side), 0)
    convolution = make_node("Conv", ["x", "w"], ["y"], strides=[2, 2], pads=[side // 2] * 4)
    check([weights, convolution], {"x": floats(2, channels, 7, 9)}, constants)


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.int4])
@pytest.mark.parametrize(("axis", "block_size"), [(None, 0), (0, 0), (1, 0), (0, 4), (1, 16)])
def test_a_table_tied_to_the_last_layer(dtype, axis, block_size):
    weights, constants = quantized(dtype, (19, 40), axis, block_size)
    nodes = [weights, make_node("Gather", ["w", "i"], ["x"]), make_node("Gemm", ["x", "w"], ["y"], transB=1)]
    ran = check(nodes, {"i": np.array([18, -19, 7])}, constants, "xy")
    assert "lookup" in ran or (dtype == np.uint8 and axis != 0 and not block_size)


def test_a_transposed_table_stays_narrow():
    weights, constants = quantized(ml_dtypes.int4, (19, 32), 1, 16)
    nodes = [weights, make_node("Transpose", ["w"], ["t"]), make_node("MatMul", ["x", "t"], ["y"])]
    assert "dense 4-bit" in check(nodes, {"x": floats(1, 2, 32)}, constants)


def dynamic_layer(op, shape, name, per_channel=False, **attributes):
    """As ONNX Runtime's quantizer writes it, after a DynamicQuantizeLinear."""
    channels = [shape[-1]] if per_channel else []
    dtype = np.uint8 if op == "ConvInteger" or per_channel else np.int8
    nodes = [
        make_node(op, ["xq", f"{name}q", "xz", f"{name}z"], [f"{name}i"], **attributes),
        make_node("Cast", [f"{name}i"], [f"{name}f"], to=onnx.TensorProto.FLOAT),
        make_node("Mul", ["xs", f"{name}s"], [f"{name}m"]),
        make_node("Mul", [f"{name}f", f"{name}m"], [name]),
    ]
    # With 7 bits, ONNX Runtime's sums of pairs cannot saturate.
    constants = {
        f"{name}q": integers(dtype, *shape) // 2,
        f"{name}z": np.asarray(integers(dtype, *channels) // 2),
        f"{name}s": np.asarray((1 + np.abs(floats(*channels))) / 1000, np.float32),
    }
    return nodes, constants


DYNAMIC = make_node("DynamicQuantizeLinear", ["x"], ["xq", "xs", "xz"])


@pytest.mark.parametrize("rows", [1, 110])
def test_dynamic_layers_share_their_bytes(rows):
    first, constants = dynamic_layer("MatMulInteger", (50, 37), "a")
    second, others = dynamic_layer("MatMulInteger", (50, 37), "b", per_channel=True)
    tail = [
        make_node("Add", ["a", "bias"], ["biased"]),
        make_node("Add", ["biased", "b"], ["sum"]),
        make_node("Relu", ["sum"], ["y"]),
    ]
    feeds = {"x": floats(2, rows, 50)}
    ran = check([DYNAMIC, *first, *second, *tail], feeds, constants | others | {"bias": floats(37)})
    assert ran.count("dynamic product") == 2
    assert "dequantize" not in ran


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((21, 6, 1, 1), {}),
        ((21, 6, 3, 3), {"pads": [1, 2, 4, 1], "strides": [2, 1]}),
        ((21, 6, 2, 3), {"pads": [1, 1, 1, 1], "dilations": [2, 2]}),
        ((6, 1, 3, 3), {"group": 6}),
    ],
)
def test_dynamic_convolutions(shape, attributes):
    nodes, constants = dynamic_layer("ConvInteger", shape, "y", **attributes)
    ran = check([DYNAMIC, *nodes], {"x": floats(2, 6, 11, 12)}, constants)
    assert ("dynamic product" in ran) == ("group" not in attributes)


def test_channels_stay_last_between_dynamic_convolutions():
    first, constants = dynamic_layer("ConvInteger", (6, 5, 3, 3), "a")
    second, others = dynamic_layer("ConvInteger", (7, 6, 1, 1), "y")
    again = make_node("DynamicQuantizeLinear", ["r"], ["rq", "rs", "rz"])
    for node in second:
        node.input[:] = [{"xq": "rq", "xs": "rs", "xz": "rz"}.get(name, name) for name in node.input]
    nodes = [DYNAMIC, *first, make_node("Relu", ["a"], ["r"]), again, *second]
    assert check(nodes, {"x": floats(1, 5, 6, 7)}, constants | others).count("transpose") == 2


def test_the_fused_ops_of_onnx_runtime_reach_the_same_kernels():
    def ran(op, weights, scales, **attributes):
        operands = floats(3, 32), constant(weights), constant(scales)
        model, feeds = op_model(op, *operands, domain="com.microsoft", **attributes)
        return kernels(Program(model), feeds)

    assert "dynamic product" in ran("DynamicQuantizeMatMul", integers(np.int8, 32, 5), floats(5))
    blocks = integers(np.uint8, 5, 2, 8)
    assert ran("MatMulNBits", blocks, floats(5, 2), K=32, N=5, bits=4, block_size=16) == ["dense 4-bit"]


def test_a_dynamic_layer_of_zeros():
    nodes, constants = dynamic_layer("MatMulInteger", (8, 5), "y")
    check([DYNAMIC, *nodes], {"x": np.zeros((3, 8), np.float32)}, constants)


LAYERS = {
    "dense": ("MatMul", (7, 301), (301, 130), {}),
    "one row": ("MatMul", (1, 301), (301, 130), {}),
    "convolution": ("Conv", (1, 67, 6, 7), (70, 67, 3, 3), {"strides": [2, 2], "pads": [1] * 4}),
}


def layer(name, change=lambda weights: weights):
    op, input_shape, shape, attributes = LAYERS[name]
    feeds = {"x": floats(*input_shape)}
    node = make_node(op, ["x", "w"], ["y"], **attributes)
    return make_model([node], feeds, ["y"], {"w": change(floats(*shape))}), feeds


def through(dtype):
    return lambda array: array.astype(dtype).astype(np.float32)


def assert_close(got, expected):
    assert np.abs(got["y"] - expected["y"]).max() < 3e-6 * np.abs(expected["y"]).max()


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("factor", [1, 2.0**30, 2.0**-30])
def test_fp16_rounds_only_the_weights_whatever_their_size(name, factor):
    model, feeds = layer(name, lambda weights: weights * np.float32(factor))
    rounded, _ = layer(name, lambda weights: through(np.float16)(weights) * np.float32(factor))
    program = Program(model, precision="fp16")
    assert program.warnings == []
    assert_close(program.run(feeds), Program(rounded, "portable").run(feeds))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("isa", ["", "scalar"])
def test_bf16_rounds_both_operands_or_says_why_not(name, isa, monkeypatch):
    monkeypatch.setenv("RABBET_ISA", isa)
    model, feeds = layer(name)
    program = Program(model, precision="bf16")
    if program.warnings and not isa:
        assert program.warnings == [
            "bf16 cannot help, since the processor's instruction set lacks it, so the model runs in fp32"
        ]
        assert_close(program.run(feeds), Program(model, "portable").run(feeds))
        return
    to_bf16 = through(ml_dtypes.bfloat16)
    expected = Program(layer(name, to_bf16)[0], "portable").run({"x": to_bf16(feeds["x"])})
    assert_close(program.run(feeds), expected)


@pytest.mark.parametrize("isa", ["", "scalar"])
@pytest.mark.parametrize(("channels", "filters", "side"), [(257, 130, 7), (128, 200, 14), (33, 70, 40)])
def test_winograd_in_bf16_at_most_triples_the_error_of_rounding(isa, channels, filters, side, monkeypatch):
    monkeypatch.setenv("RABBET_ISA", isa)
    x, weights = np.maximum(floats(1, channels, side, side), 0), floats(filters, channels, 3, 3)

    def run(x, weights, **options):
        node = make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)
        return Program(make_model([node], {"x": x}, ["y"], {"w": weights}), **options).run({"x": x})["y"]

    to_bf16 = through(ml_dtypes.bfloat16)
    exact = run(x, weights)
    rounding = np.linalg.norm(run(to_bf16(x), to_bf16(weights)) - exact)
    assert np.linalg.norm(run(x, weights, precision="bf16", threads=3) - exact) < 3 * rounding


def test_a_model_that_gains_nothing_is_warned_of_once():
    model = make_model([make_node("Relu", ["x"], ["y"])], {"x": floats(3)}, ["y"])
    (warning,) = Program(model, precision="fp16").warnings
    assert "fp16 cannot help, since no layer" in warning


@pytest.mark.parametrize("built_in", ["fp16", "bf16"])
def test_an_engine_file_serves_only_the_precision_that_it_was_packed_in(built_in, tmp_path, monkeypatch):
    monkeypatch.setenv("RABBET_ISA", "scalar")
    model, feeds = layer("dense")
    source, engine = tmp_path / "model.onnx", tmp_path / "model.rabbet"
    onnx.save(model, source)
    subprocess.run([BUILD / "rabbet", "build", source, "--precision", built_in, "-o", engine], check=True)
    for precision in ["fp32", "fp16", "bf16"]:
        got = Program(engine, precision=precision).run(feeds)
        assert np.array_equal(got["y"], Program(model, precision=precision).run(feeds)["y"])
