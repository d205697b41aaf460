"""The quantized ops of the default domain, against ONNX Runtime and ONNX's reference."""

import ml_dtypes
import numpy as np
import pytest
from binding import Program, RabbetError
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from op_cases import assert_refused, assert_same, run_op
from oracle import check_model, check_op, constant, floats, make_model
from quantized_cases import BYTES, check_rounded, codes, parameters, scales

INTEGERS = [*BYTES, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
MINIFLOATS = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float4_e2m1fn,
]
# The shape of the scale for an input of [7, 37, 71], and the attributes.
GRANULARITIES = [
    ((), {}),
    ((7,), {"axis": 0}),
    ((37,), {}),
    ((71,), {"axis": -1}),
    ((3, 37, 71), {"axis": 0, "block_size": 3}),
    ((7, 5, 71), {"axis": 1, "block_size": 8}),
    ((7, 37, 5), {"axis": 2, "block_size": 16}),
]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check_round_trip(x, scale, zero_point, shared, **attributes):
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"], **shared, **attributes),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"], **shared),
    ]
    model = make_model(nodes, {"x": x}, ["y"], {"scale": scale, "zero": zero_point}, opset=25)
    (y,) = ReferenceEvaluator(model).run(None, {"x": x})
    check_model(model, {"x": x}, {"y": y}, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", INTEGERS + MINIFLOATS)
@pytest.mark.parametrize(("shape", "attributes"), GRANULARITIES)
def test_every_type_and_granularity(dtype, shape, attributes):
    zero_point = codes(*shape, dtype=dtype, bits=2) if dtype in INTEGERS else np.zeros(shape, dtype)
    check_round_trip(floats(7, 37, 71) ** 5, scales(*shape), zero_point, attributes)


@pytest.mark.parametrize("dtype", MINIFLOATS[:4])
def test_without_saturation(dtype):
    check_round_trip(floats(50) * 1e3, np.float32(0.01), np.zeros((), dtype), {}, saturate=0)


@pytest.mark.parametrize("precision", [0, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BFLOAT16])
def test_precision(precision):
    x, scale = floats(999, dtype=np.float16), np.float16(0.013)
    dtype = helper.tensor_dtype_to_np_dtype(precision or TensorProto.FLOAT16)
    expected = np.clip(np.rint((x.astype(dtype) / scale.astype(dtype)).astype(float)) + 1, -128, 127)
    assert_same(run_op("QuantizeLinear", x, scale, np.int8(1), precision=precision), expected.astype(np.int8))


def test_ties_and_extremes():
    x = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf])
    expected = np.int8([1, 3, 3, 1, -1, 127, -128, 127, -128])
    assert_same(run_op("QuantizeLinear", x, np.float32(1), np.int8(1)), expected)


def test_output_types():
    check_op("QuantizeLinear", floats(3, 4), scales(), opset=10)
    check_op("QuantizeLinear", floats(3, 4), scales(4), output_dtype=TensorProto.INT16)
    check_op("DequantizeLinear", codes(3, 4, dtype=np.int32, bits=30), scales(1), opset=13)
    check_op("DequantizeLinear", codes(0, 4), scales(4), codes(4))
    halves = run_op("DequantizeLinear", np.int8([1, -3]), np.float32(0.5), output_dtype=TensorProto.FLOAT16)
    assert_same(halves, np.float16([0.5, -1.5]))


def test_bad_parameters_are_refused():
    x = floats(2, 6)
    assert_refused(r"must have the shape \[6\]", "QuantizeLinear", x, scales(5))
    assert_refused(r"must have the shape \[2, 2\]", "QuantizeLinear", x, scales(2, 3), block_size=4)
    assert_refused("input 2 must", "QuantizeLinear", x, scales(6), codes(2))
    assert_refused("axis", "QuantizeLinear", x, scales(6), axis=2)
    assert_refused("block_size", "QuantizeLinear", x, scales(2, 3), block_size=-2)
    assert_refused(
        "zero point is uint8", "QuantizeLinear", x, scales(), codes(), output_dtype=TensorProto.INT8
    )
    assert_refused("int8", "DequantizeLinear", codes(2), scales(), np.int8(0))


@pytest.mark.parametrize("x", [floats(5, 40), abs(floats(9)), -abs(floats(9)), np.zeros(4, np.float32)])
def test_dynamic_quantization(x):
    check_op("DynamicQuantizeLinear", x, outputs=3, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("channels", "groups"), [((), 1), ((6,), 1), ((6,), 2)])
def test_qlinear_conv(dtype, channels, groups):
    x = codes(2, 4, 9, 8, dtype=dtype), *parameters(0.02, dtype)
    weights = constant(codes(6, 4 // groups, 3, 3, dtype=np.int8, bits=7)), constant(scales(*channels))
    rest = constant(0, np.int8), *parameters(0.4, dtype), constant(codes(6, dtype=np.int32, bits=14))
    check_rounded("QLinearConv", *x, *weights, *rest, pads=[1, 0, 2, 1], strides=[1, 2], group=groups)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("batch", "columns"), [((), ()), ((), (9,)), ((2,), (2, 1, 9))])
def test_qlinear_matmul(dtype, batch, columns):
    left = codes(2, 5, 30, dtype=dtype), *parameters(0.02, dtype)
    right = (
        codes(*batch, 30, 9, dtype=np.int8, bits=7),
        scales(*columns),
        codes(*columns, dtype=np.int8, bits=3),
    )
    check_rounded("QLinearMatMul", *left, *map(constant, right), *parameters(0.4, dtype))


def test_integer_sums_are_exact():
    left, right = 255 - codes(3, 4001, bits=3), 255 - codes(4001, 5, bits=3)
    check_op("MatMulInteger", left, constant(right))
    check_op("MatMulInteger", left, right, np.uint8(2), codes(5, bits=2))
    check_op(
        "ConvInteger",
        255 - codes(1, 301, 5, 5, bits=3),
        255 - codes(2, 301, 3, 3, bits=3),
        np.uint8(7),
        pads=[1] * 4,
    )


def test_zero_points_by_row_and_by_feature():
    left, right, by_row = codes(3, 8), codes(8, 5, dtype=np.int8), codes(3, seed=1)
    expected = (left.astype(np.int32) - by_row[:, None]) @ right
    check_op("MatMulInteger", left, right, by_row, expected=expected)
    check_op("MatMulInteger", left[None], right, by_row[None, :, None], expected=expected[None])
    x = right[None].view(np.uint8)
    expected = (left.astype(np.int32) - by_row[:, None]) @ x
    check_op("ConvInteger", x, left[:, :, None], None, by_row, expected=expected)


def test_an_integer_product_that_omits_its_output_is_refused():
    model = make_model([helper.make_node("MatMulInteger", ["x", "x"], ["y"])], {"x": codes(2, 2)}, ["y"])
    model.graph.node[0].output.insert(0, "")
    with pytest.raises(RabbetError, match="has no output 1"):
        Program(model)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(("kernel", "group"), [(1, 1), (3, 1), (3, 8)])
def test_every_kind_of_convolution_packs_quantized_weights(op, kernel, group):
    nodes = [
        helper.make_node("DequantizeLinear", ["integers", "scale"], ["w"]),
        helper.make_node(op, ["x", "w"], ["y"], group=group, strides=[2, 2]),
    ]
    integers = (20 * floats(8, 8 // group, kernel, kernel)).astype(np.int8)
    feeds = {"x": floats(1, 8, 9, 9)}
    check_model(make_model(nodes, feeds, ["y"], {"integers": integers, "scale": np.float32(0.01)}), feeds)
