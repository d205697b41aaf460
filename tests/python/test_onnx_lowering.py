"""Ops whose form in a file differs from the core's, above all at old opsets."""

import numpy as np
import onnx
import pytest
from binding import Program, RabbetError
from onnx.helper import make_node
from oracle import check_model, check_op, constant, floats, make_model, op_model

IMAGE = floats(2, 4, 5, 6)
CHANNELS = np.float32([0.5, 1, 2, 3])
BY_CHANNEL = CHANNELS.reshape(4, 1, 1)
NOTHING = np.float32([])


def assert_refused(mention, op, *inputs, **keywords):
    with pytest.raises(RabbetError, match=rf"node 'y0' \({op}\): .*{mention}"):
        Program(op_model(op, *inputs, **keywords)[0])


def versions(op):
    """Every opset from 7 on at which the op changed."""
    schemas = onnx.defs.get_all_schemas_with_history()
    return sorted({max(s.since_version, 7) for s in schemas if s.name == op and not s.domain})


@pytest.mark.parametrize(
    "attribute",
    [
        {"value": onnx.numpy_helper.from_array(IMAGE)},
        {"value_int": 2**40},
        {"value_ints": [1, -2]},
        {"value_float": 0.5},
        {"value_floats": [0.5, 2.0]},
    ],
)
def test_constant(attribute):
    check_model(make_model([make_node("Constant", [], ["y"], **attribute)], {}, ["y"]), {})


@pytest.mark.parametrize("op", ["Sum", "Mean", "Min", "Max"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_variadic(op, count):
    check_op(op, *[IMAGE, BY_CHANNEL, floats(6)][:count], opset=13)


def test_dropout():
    check_op("Dropout", IMAGE, opset=7, ratio=0.3)
    check_op("Dropout", IMAGE, opset=13, outputs=2)
    check_op("Dropout", IMAGE, constant(np.array(0.5, "f")), constant(np.array(False)), opset=13, outputs=2)
    check_op("Dropout", IMAGE, constant(np.array(0, "f")), constant(np.array(True)), opset=13, outputs=2)


def test_cast_like():
    check_op("CastLike", IMAGE * 9, np.int32([1]), opset=15)


@pytest.mark.parametrize(
    ("op", "opset", "attributes"),
    [
        ("Clip", 7, {"min": -0.2, "max": 0.3}),
        ("Clip", 10, {"max": 0.3}),
        ("Unsqueeze", 12, {"axes": [0, -1]}),
        ("Slice", 9, {"starts": [1, -3], "ends": [2**63 - 1, -1], "axes": [1, 3]}),
        ("Slice", 9, {"starts": [1], "ends": [2]}),
        ("Pad", 10, {"pads": [0, 0, 1, 2, 0, 0, 2, 1], "value": 1.5}),
        ("Pad", 7, {"pads": [0, 0, 1, 2, 0, 0, 2, 1], "mode": "reflect"}),
        ("Flatten", 9, {"axis": 2}),
        ("Shape", 15, {"start": 1, "end": -1}),
        ("Size", 13, {}),
        ("AveragePool", 7, {"kernel_shape": [2, 2], "pads": [1, 1, 0, 0]}),
        ("MaxPool", 7, {"kernel_shape": [2, 2]}),
        ("Upsample", 7, {"scales": [1.0, 1.0, 2.0, 1.5]}),
        ("Upsample", 8, {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
    ],
)
def test_old_attributes(op, opset, attributes):
    check_op(op, IMAGE, opset=opset, **attributes)


def test_squeeze():
    check_op("Squeeze", floats(1, 3, 1), opset=11, axes=[-1])
    check_op("Squeeze", floats(1, 3, 1), opset=11)


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp"])
def test_reductions_at_every_opset(op):
    for opset in versions(op):
        check_op(op, IMAGE, opset=opset)
        if "axes" in onnx.defs.get_schema(op, opset).attributes:
            check_op(op, IMAGE, opset=opset, axes=[1, 3], keepdims=0)
        else:
            check_op(op, IMAGE, constant(np.int64([1, 3])), opset=opset, keepdims=0)


def test_split():
    check_op("Split", IMAGE, outputs=2, opset=11, axis=2, split=[1, 4])
    check_op("Split", IMAGE, outputs=3, opset=13, axis=3)
    check_op("Split", IMAGE, outputs=2, opset=18, axis=2, num_outputs=2)


def test_outputs_that_nothing_reads_still_count_in_a_split():
    nodes = [make_node("Split", ["x"], ["y", "unread", "neither"], axis=3)]
    check_model(make_model(nodes, {"x": IMAGE}, ["y"], opset=11), {"x": IMAGE})


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", [None, 0, 2, -1])
def test_softmax_flattens_before_opset_13(op, axis):
    check_op(op, IMAGE, opset=11, axis=axis)
    check_op(op, floats(2, 5, 1, 1), opset=11, axis=axis)


def test_batch_normalization():
    check_op("BatchNormalization", IMAGE, *[constant(CHANNELS)] * 4, opset=7, spatial=1, epsilon=0.1)
    statistics = [constant(np.abs(IMAGE[0]) + shift) for shift in range(4)]
    check_op("BatchNormalization", IMAGE, *statistics, opset=7, spatial=0, epsilon=0.1)


def test_group_normalization_by_group():
    scale, bias = np.float32([2, 3]), np.float32([-1, 1])
    groups = IMAGE.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = (normal * scale[:, None] + bias[:, None]).reshape(IMAGE.shape)
    check_op("GroupNormalization", IMAGE, scale, bias, opset=18, num_groups=2, expected=expected)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [[1, 1, 2, 1.5], [1, 1, 0.6, 0.7], [1, 1, 0.6, 2.5]])
def test_resize_at_opset_10(mode, scales):
    check_op("Resize", IMAGE, constant(np.float32(scales)), opset=10, mode=mode)
    check_op("Resize", IMAGE, np.float32(scales), opset=10, mode=mode)


def test_upsample_with_an_input():
    check_op("Upsample", IMAGE, constant(np.float32([1, 1, 3, 2])), opset=9)


@pytest.mark.parametrize("mapping", ["asymmetric", "tf_half_pixel_for_nn"])
def test_resize_with_empty_inputs(mapping):
    inputs = [constant(NOTHING), constant(NOTHING), constant(np.int64([2, 4, 8, 4]))]
    check_op("Resize", IMAGE, *inputs, opset=11, coordinate_transformation_mode=mapping, nearest_mode="floor")


def test_opset_6():
    """ONNX Runtime runs few of these forms."""

    def check(expected, op, *inputs, **attributes):
        check_op(op, *inputs, opset=6, expected=expected, **attributes)

    check(IMAGE + BY_CHANNEL, "Add", IMAGE, CHANNELS, broadcast=1, axis=1)
    check(IMAGE * IMAGE[0, 0], "Mul", IMAGE, IMAGE[0, 0], broadcast=1)
    check(np.maximum(IMAGE, 0), "Relu", IMAGE, consumed_inputs=[0])
    check(np.where(IMAGE < 0, IMAGE * BY_CHANNEL, IMAGE), "PRelu", IMAGE, CHANNELS)
    check(IMAGE, "Dropout", IMAGE, is_test=1)
    matrix = floats(4, 4)
    check(matrix @ matrix + CHANNELS, "Gemm", matrix, matrix, CHANNELS, broadcast=1)
    normal = (IMAGE - BY_CHANNEL) / np.sqrt(BY_CHANNEL + 1e-5) * BY_CHANNEL + BY_CHANNEL
    check(normal, "BatchNormalization", IMAGE, *[CHANNELS] * 4, is_test=1)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "mention"),
    [
        ("Add", [IMAGE, CHANNELS], {"broadcast": 1, "axis": 4}, "from axis 4"),
        ("Add", [IMAGE], {"broadcast": 1, "axis": 0}, "lacks input 1"),
        ("Unsqueeze", [IMAGE], {"axes": 1.0}, "axes must be a list of integers"),
        ("Softmax", [IMAGE], {"axis": 7}, "axis"),
        ("Sum", [], {}, "lacks input 0"),
        ("Constant", [], {}, "one attribute"),
        ("Constant", [], {"value_string": "a"}, "numbers"),
    ],
)
def test_errors_name_the_node(op, inputs, attributes, mention):
    assert_refused(mention, op, *inputs, opset=6, **attributes)
