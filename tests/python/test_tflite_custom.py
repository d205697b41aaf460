"""Custom ops that real files hold, and Circle's own layers. Where LiteRT lacks one, NumPy is the oracle."""

import circle_schema
import flatbuffers
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from binding import Program, RabbetError
from command_line import rabbet
from flatbuffers import flexbuffers
from litert import RELU, SAME, VALID, LiteRT, Net, Tensor, check_net, check_op, fixed, ints, op_net, options
from oracle import BACKENDS, expected_outputs, floats

PADDING_CODES = {SAME: 1, VALID: 2}


def detection_net(columns=4, **changes):
    generator = np.random.default_rng(0)
    anchors = generator.uniform(0.2, 0.6, (40, 4)).astype(np.float32)
    # Few distinct scores, so that there are ties, and some lie on the threshold.
    scores = generator.integers(0, 33, (1, 40, columns)).astype(np.float32) / 32
    settings = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3}
    settings |= {"nms_score_threshold": 0.25, "nms_iou_threshold": 0.4}
    settings |= {"y_scale": 10.0, "x_scale": 8, "h_scale": 5.0, "w_scale": 4.0}
    operands = floats(1, 40, 6), scores, fixed(anchors)
    results, custom = [Tensor() for _ in range(4)], flexbuffers.Dumps(settings | changes)
    return op_net("TFLite_Detection_PostProcess", *operands, results=results, custom=custom)


@pytest.mark.parametrize("columns", [3, 4])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"max_detections": 30, "nms_score_threshold": 0.875},
        {"nms_score_threshold": 2.0},
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 1},
        {"use_regular_nms": True, "nms_score_threshold": 2.0},
        {"use_regular_nms": True, "max_classes_per_detection": 2},
    ],
)
def test_detection(columns, changes, tmp_path):
    net = detection_net(columns, **changes)
    content, feeds = net.serialize(), net.main.feeds
    expected = LiteRT(content, reference=False).run(feeds)
    *lists, count = expected
    labels = 1 if "use_regular_nms" in changes else changes.get("max_classes_per_detection", 1)
    # LiteRT leaves the rest as it finds it.
    for name in lists:
        expected[name][:, int(expected[count][0]) * labels :] = 0
    (tmp_path / "model.tflite").write_bytes(content)
    rabbet("convert", "model.tflite", "model.onnx", cwd=tmp_path)
    answers = [Program(content, backend).run(feeds) for backend in BACKENDS]
    for got in [*answers, expected_outputs((tmp_path / "model.onnx").read_bytes(), feeds)]:
        for name, array in expected.items():
            np.testing.assert_allclose(got[name], array, atol=1e-6, strict=True)


@pytest.mark.parametrize("changes", [{"num_classes": 2}, {"max_detections": -1}])
def test_bad_detection_options(changes):
    with pytest.raises(RabbetError, match=r"2 classes|max_detections cannot be -1"):
        Program(detection_net(**changes).serialize())


@pytest.mark.parametrize(
    ("padding", "kernel", "size"), [(SAME, 2, 8), (SAME, 3, 8), (SAME, 4, 8), (VALID, 3, 9)]
)
def test_transposed_convolution_with_bias(padding, kernel, size):
    x, weights, bias = floats(1, 4, 5, 3), fixed(floats(2, kernel, 1, 3)), fixed(floats(2))
    table = options("TransposeConv", padding=padding, stride_h=2, stride_w=1)
    builtin = op_net("TRANSPOSE_CONV", ints(1, size, 5, 2), weights, x, bias, table=table)
    expected = list(LiteRT(builtin.serialize()).run(builtin.main.feeds).values())
    custom = np.int32([PADDING_CODES[padding], 1, 2]).tobytes()
    check_op("Convolution2DTransposeBias", x, weights, bias, custom=custom, expected=expected)


def check_with_xnnpack(net):
    """LiteRT runs MediaPipe's ops only in its default delegate."""
    oracle = LiteRT(net.serialize())
    oracle.interpreter = Interpreter(model_content=net.serialize())
    check_net(net, expected=list(oracle.run(net.main.feeds).values()))


@pytest.mark.parametrize("kernel", [2, 3, 4])
@pytest.mark.parametrize("size", [(8, 10), (7, 9)])
def test_a_transposed_convolution_has_the_size_that_the_file_declares(kernel, size):
    operands = floats(1, 4, 5, 3), fixed(floats(2, kernel, kernel, 3)), fixed(floats(2))
    layer = {
        "results": Tensor(shape=(1, *size, 2)),
        "custom": np.int32([PADDING_CODES[SAME], 2, 2]).tobytes(),
    }
    check_with_xnnpack(op_net("Convolution2DTransposeBias", *operands, **layer))


def pool_options(padding, strides, kernel):
    return np.int32([PADDING_CODES[padding], *strides[::-1], *kernel[::-1], 0, 0, 0, 0, 0]).tobytes()


@pytest.mark.parametrize(("padding", "pads"), [(VALID, [(0, 0), (0, 0)]), (SAME, [(1, 1), (0, 1)])])
def test_pooling_with_indices(padding, pads):
    x = floats(2, 7, 5, 3).round()  # the first of equals wins
    padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), (1, 2))[:, ::2]
    taps = windows.reshape(*windows.shape[:4], 6)
    expected = [taps.max(-1), np.float32(taps.argmax(-1) + 0.1)]
    custom = pool_options(padding, (2, 1), (3, 2))
    check_op("MaxPoolingWithArgmax2D", x, results=[Tensor(), Tensor()], custom=custom, expected=expected)


def test_unpooling():
    x = floats(2, 3, 4, 2)
    taps = np.random.default_rng(0).integers(0, 6, x.shape)
    image, row, column, channel = np.indices(x.shape)
    row, column = 2 * row + taps // 3, 3 * column + taps % 3
    expected = np.zeros((2, 6, 12, 2), np.float32)
    expected[image, row, column, channel] = x
    for indices in (np.float32(taps + 0.1), np.int32((row * 12 + column) * 2 + channel)):
        check_op("MaxUnpooling2D", x, indices, custom=pool_options(SAME, (2, 3), (2, 3)), expected=[expected])


@pytest.mark.parametrize("strides", [(1, 2), (3, 5), (1, 4)])
def test_unpooling_with_windows_that_overlap_or_leave_gaps(strides):
    x = floats(2, 3, 4, 2)
    taps = np.random.default_rng(0).integers(0, 6, x.shape)
    pads = np.maximum(np.subtract(strides, (2, 3)) * (2, 3) // 2, 0)
    expected = np.zeros((2, 6, 12, 2), np.float32)
    for (image, *window, channel), tap in np.ndenumerate(taps):
        row, column = np.multiply(window, strides) - pads + divmod(tap, 3)
        if 0 <= row < 6 and 0 <= column < 12:
            expected[image, row, column, channel] = x[image, *window, channel]
    custom = pool_options(VALID, strides, (2, 3))
    check_op("MaxUnpooling2D", x, np.float32(taps + 0.1), custom=custom, expected=[expected])


def test_unpooling_what_was_pooled():
    net, x, custom = Net(), floats(1, 4, 6, 3), pool_options(VALID, (2, 3), (2, 3))
    pooled = net.main.op("MaxPoolingWithArgmax2D", x, results=[Tensor(shape=(1, 2, 2, 3))] * 2, custom=custom)
    net.main.give(net.main.op("MaxUnpooling2D", *pooled, results=Tensor(shape=x.shape), custom=custom))
    check_with_xnnpack(net)


def test_ops_of_tensorflow():
    x, y = floats(4, 3), floats(4, 3, seed=1)
    check_op("AddV2", x, y, custom=flexbuffers.Dumps({"T": 0}), expected=[x + y])
    check_op("MatMul", x, y, custom=flexbuffers.Dumps({"transpose_a": True}), expected=[x.T @ y])
    check_op("BatchMatMulV2", x[None], y, custom=flexbuffers.Dumps({"adj_y": True}), expected=[x[None] @ y.T])


def check_circle_op(name, table_name, fields, x, *constants, expected):
    schema = circle_schema.circle
    model = schema.Model.ModelT.InitFromPackedBuf(op_net("ADD", x, *map(fixed, constants)).serialize(), 0)
    (code,), (operator,) = model.operatorCodes, model.subgraphs[0].operators
    code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator.BuiltinOperator, name)
    operator.builtinOptionsType = getattr(schema.BuiltinOptions.BuiltinOptions, table_name)
    operator.builtinOptions = getattr(getattr(schema, table_name), f"{table_name}T")()
    vars(operator.builtinOptions).update(fields)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"CIR0")
    for backend in BACKENDS:
        (got,) = Program(bytes(builder.Output()), backend).run({"t0_0": x}).values()
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("length", [1, 6])
def test_normalizations_of_circle(length):
    x, scale, shift = floats(2, 3, 4, 6), floats(length), floats(length, seed=1)
    normal = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 0.1)
    fields = {"epsilon": 0.1, "fusedActivationFunction": RELU}
    expected = np.maximum(normal * scale + shift, 0)
    check_circle_op("INSTANCE_NORM", "InstanceNormOptions", fields, x, scale, shift, expected=expected)
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) * scale
    check_circle_op("RMS_NORM", "RmsNormOptions", {"epsilon": 0.1}, x, scale, expected=expected)


def test_rotary_embedding_of_circle():
    x, sines, cosines = floats(1, 2, 3, 8), floats(1, 1, 3, 8), floats(1, 1, 3, 8, seed=1)
    expected = x * cosines + np.concatenate([-x[..., 4:], x[..., :4]], -1) * sines
    check_circle_op("ROPE", "RoPEOptions", {}, x, sines, cosines, expected=expected)
