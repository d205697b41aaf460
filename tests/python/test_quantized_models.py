"""Whole models that ONNX Runtime's quantizers and optimizers write, and what becomes of their weights."""

import numpy as np
import onnx
import onnxruntime
import pytest
from binding import Program
from onnx import TensorProto, helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from oracle import BACKENDS, check_model, expected_outputs, floats, make_model
from quantized_cases import MICROSOFT, codes, scales

WIDTH, HEADS = 32, 4


class Network:
    """Each call adds a node, whose operands are names or arrays, and gives the name of its output."""

    def __init__(self):
        self.nodes, self.constants = [], {}

    def __call__(self, op, *operands, **attributes):
        name = f"{op}{len(self.nodes)}"
        inputs = [item if isinstance(item, str) else f"{name}_{slot}" for slot, item in enumerate(operands)]
        self.constants |= {key: item for key, item in zip(inputs, operands, strict=True) if key is not item}
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def weights(self, *shape):
        return floats(*shape, seed=len(self.nodes)) / np.float32(np.prod(shape[1:]) ** 0.5)

    def model(self, feeds, *outputs):
        model = make_model(self.nodes, feeds, outputs, self.constants)
        for output in model.graph.output:
            output.type.tensor_type.elem_type = TensorProto.FLOAT
        return onnx.shape_inference.infer_shapes(model), feeds


def classifier():
    net = Network()
    x = net("Relu", net("Conv", "x", net.weights(16, 3, 3, 3), floats(16), pads=[1] * 4))
    y = net("LeakyRelu", net("Conv", x, net.weights(16, 1, 3, 3), floats(16), pads=[1] * 4, group=16))
    x = net("Add", x, net("Conv", y, net.weights(16, 16, 3, 3), pads=[1] * 4))
    x = net("Mul", x, net("Sigmoid", x))
    pools = [net(op, x, kernel_shape=[2, 2], strides=[2, 2]) for op in ("MaxPool", "AveragePool")]
    x = net("Flatten", net("GlobalAveragePool", net("Concat", *pools, axis=1)))
    x = net("Gemm", x, net.weights(20, 32), floats(20), transB=1)
    return net.model({"x": floats(2, 3, 16, 16)}, net("MatMul", x, net.weights(20, 10)))


def encoder():
    """One layer of BERT, as PyTorch exports it."""
    net = Network()

    def dense(x, rows=WIDTH, columns=WIDTH):
        return net(
            "Add", floats(columns, seed=len(net.nodes)) / 9, net("MatMul", x, net.weights(rows, columns))
        )

    def norm(x):
        return net("LayerNormalization", x, 1 + floats(WIDTH) / 9, floats(WIDTH, seed=1) / 9)

    def heads(x, order):
        return net("Transpose", net("Reshape", dense(x), np.int64([0, 0, HEADS, WIDTH // HEADS])), perm=order)

    x = norm(net("Add", net("Gather", floats(50, WIDTH), "ids"), floats(1, 7, WIDTH)))
    mask = net(
        "Cast", net("Unsqueeze", net("Unsqueeze", "mask", np.int64([1])), np.int64([2])), to=TensorProto.FLOAT
    )
    mask = net("Mul", net("Sub", np.float32(1), mask), np.float32(-10000))
    scores = net(
        "Div",
        net("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1])),
        np.float32((WIDTH // HEADS) ** 0.5),
    )
    mixed = net("MatMul", net("Softmax", net("Add", scores, mask), axis=3), heads(x, [0, 2, 1, 3]))
    mixed = net("Reshape", net("Transpose", mixed, perm=[0, 2, 1, 3]), np.int64([0, 0, WIDTH]))
    x = norm(net("Add", dense(mixed), x))
    y = dense(x, columns=64)
    gate = net("Add", net("Erf", net("Div", y, np.float32(2**0.5))), np.float32(1))
    y = net("Mul", net("Mul", y, gate), np.float32(0.5))
    feeds = {"ids": codes(2, 7, bits=5).astype(np.int64), "mask": np.int64([[1] * 7, [1] * 4 + [0] * 3])}
    return net.model(feeds, norm(net("Add", dense(y, rows=64), x)))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


def op_types(model):
    return {node.op_type for node in model.graph.node}


def check_quantized(model, feeds):
    """A tie that rounds the other way moves a few results by a step or two, and leaves the rest alone."""
    ((name, expected),) = expected_outputs(model, feeds).items()
    for backend in BACKENDS:
        program = Program(model, backend)
        errors = np.abs(program.run(feeds)[name] - expected) / np.ptp(expected)
        assert errors.max() < 2.5 / 255
        assert errors.mean() < 0.2 / 255
    return program


def assert_weights_are_packed(program, feeds):
    kernels = {timing.kernel for timing in program.profile(feeds)}
    assert not kernels & {"Conv", "Gemm", "MatMul"}


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [quantization.QuantType.QUInt8, quantization.QuantType.QInt8])
def test_static_quantization(tmp_path, form, per_channel, activations):
    model, feeds = classifier()
    path = tmp_path / "quantized.onnx"
    quantization.quantize_static(
        model,
        path,
        Samples(feeds),
        form,
        per_channel=per_channel,
        reduce_range=True,
        activation_type=activations,
    )
    program = check_quantized(onnx.load(path), feeds)
    assert_weights_are_packed(program, feeds)
    assert program.ops().count("Transpose") <= 1


@pytest.mark.parametrize(("network", "op"), [(classifier, "ConvInteger"), (encoder, "MatMulInteger")])
def test_dynamic_quantization(tmp_path, network, op):
    model, feeds = network()
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8, reduce_range=True)
    assert op in op_types(onnx.load(path))
    assert_weights_are_packed(check_quantized(onnx.load(path), feeds), feeds)


def test_transformer_optimizer_and_then_quantizer(tmp_path):
    model, feeds = encoder()
    fused = optimize_model(model, "bert", HEADS, WIDTH, opt_level=0).model
    assert {"Attention", "SkipLayerNormalization", "BiasGelu"} <= op_types(fused)
    check_model(fused, feeds)
    fused.opset_import.append(helper.make_opsetid(MICROSOFT, 1))

    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(
        fused, path, reduce_range=True, extra_options={"DefaultTensorType": TensorProto.FLOAT}
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    optimized = onnx.load(options.optimized_model_filepath)
    assert {"QAttention", "DynamicQuantizeMatMul"} <= op_types(optimized)
    check_quantized(optimized, feeds)


@pytest.mark.parametrize("is_symmetric", [False, True])
def test_four_bit_quantizer(is_symmetric):
    model, feeds = encoder()
    quantizer = MatMulNBitsQuantizer(
        model, block_size=16, is_symmetric=is_symmetric, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    assert {"MatMulNBits", "GatherBlockQuantized"} <= op_types(quantizer.model.model)
    assert_weights_are_packed(check_model(quantizer.model.model, feeds), feeds)


@pytest.mark.parametrize(("axis", "shape"), [(1, ()), (1, (6,)), (0, (40,))])
def test_a_table_is_dequantized_after_the_lookup(axis, shape):
    net = Network()
    table = net("DequantizeLinear", codes(40, 6), scales(*shape), codes(*shape), axis=axis)
    program = check_model(*net.model({"ids": np.int64([[3, 39], [0, -1]])}, net("Gather", table, "ids")))
    assert (program.ops() == ["Gather", "DequantizeLinear"]) == (axis == 1)


def test_weights_that_are_shared_or_read_late():
    net = Network()
    shared, late = (
        net("DequantizeLinear", codes(6, 6, seed=seed), scales(6, about=0.001)) for seed in range(2)
    )
    x = net("Add", net("MatMul", net("MatMul", "x", shared), shared), shared)
    x = net("MatMul", net("Reshape", x, "shape"), late)
    model, feeds = net.model({"x": floats(6, 6), "shape": np.int64([2, 3, 6])}, x, shared)
    program = check_model(model, feeds)
    assert program.ops().count("DequantizeLinear") == 2
    assert_weights_are_packed(program, feeds)
