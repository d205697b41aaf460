"""ONNX Runtime's own quantized ops, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from binding import Program, RabbetError
from oracle import constant, floats, op_model
from quantized_cases import BYTES, MICROSOFT, check_microsoft, check_rounded, codes, parameters, scales


def quantized(*shape, dtype, seed=0):
    return codes(*shape, dtype=dtype, seed=seed), *parameters(0.0213 + 0.0071 * seed, dtype, seed - 2)


def check_qlinear(op, *operands, **attributes):
    check_rounded(f"QLinear{op}", *operands, domain=MICROSOFT, **attributes)


@pytest.mark.parametrize("dtype", BYTES)
def test_qlinear_elementwise(dtype):
    x, y, output = (
        quantized(4, 50, dtype=dtype),
        quantized(50, dtype=dtype, seed=1),
        parameters(0.0371, dtype),
    )
    check_qlinear("Add", *x, *y, *output)
    check_qlinear("Mul", *x, *y, *output)
    check_qlinear("Sigmoid", *x, *output)
    check_qlinear("LeakyRelu", *x, *output, alpha=0.3)
    check_qlinear("Where", floats(4, 50) > 0, *x, *y, *output)
    check_qlinear("Concat", *output, *x, *quantized(4, 9, dtype=dtype, seed=2), axis=-1)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("channels_last", [0, 1])
def test_qlinear_windows(dtype, channels_last):
    x, output = quantized(2, 6, 7, 6, dtype=dtype), parameters(0.0137, dtype)
    check_qlinear("GlobalAveragePool", *x, *output, channels_last=channels_last)
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 1], "channels_last": channels_last}
    check_qlinear("AveragePool", *x, *output, **window)
    check_qlinear("AveragePool", *x, *output, count_include_pad=1, **window)
    weights = constant(codes(5, 6, 3, 3, dtype=np.int8, bits=7)), *parameters(0.001, np.int8, 0)
    check_qlinear("Conv", *x, *weights, *output, **window)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("opset", [11, 13])
def test_qlinear_softmax(dtype, opset):
    output = parameters(1 / 256, dtype, -128)
    check_qlinear("Softmax", *quantized(9, 4, 3, dtype=dtype), *output, axis=1, attributes={"opset": opset})


def test_omitted_zero_points_are_zero():
    x, y, scale = np.int8([-100, 3, 90]), np.int8([-100, -5, 20]), constant(0.5, np.float32)
    check_microsoft("QLinearAdd", x, scale, None, y, scale, None, scale, expected=np.int8([-128, -2, 110]))


def test_qlinear_reduce_mean():
    x = codes(4, 5, 3)
    expected = np.rint((x.astype(int) - 131).mean(1) * 2 + 131).clip(0, 255).astype(np.uint8)
    operands = x, *parameters(0.5, np.uint8), *parameters(0.25, np.uint8)
    check_microsoft("QLinearReduceMean", *operands, axes=[1], keepdims=0, expected=expected)


def test_quantize_and_dequantize():
    check_microsoft("QuantizeLinear", floats(3, 4), scales(about=1e-4), np.int16(5))
    check_microsoft("DequantizeLinear", codes(3, 4), scales(3), codes(3), axis=0)


@pytest.mark.parametrize("columns", [(), (7,)])
@pytest.mark.parametrize("flip", [0, 1])
def test_qgemm(columns, flip):
    left = quantized(*((20, 5) if flip else (5, 20)), dtype=np.uint8)
    right = (
        codes(*((7, 20) if flip else (20, 7)), dtype=np.int8, bits=7),
        scales(*columns),
        codes(*columns, dtype=np.int8, bits=2),
    )
    attributes = {"transA": flip, "transB": flip, "alpha": 0.5}
    for shape in [(7,), (), (5, 7)]:
        operands = *left, *map(constant, right), constant(codes(*shape, dtype=np.int32, bits=12))
        check_microsoft("QGemm", *operands, **attributes)
        check_rounded("QGemm", *operands, *parameters(0.13, np.uint8), domain=MICROSOFT, **attributes)


@pytest.mark.parametrize("columns", [(), (7,)])
@pytest.mark.parametrize("dtype", BYTES)
def test_products_to_float(columns, dtype):
    weights, scale = constant(codes(20, 7, dtype=dtype, bits=7)), constant(scales(*columns))
    zero_point, bias = constant(codes(*columns, dtype=dtype, bits=5)), constant(floats(7))
    check_microsoft("DynamicQuantizeMatMul", floats(2, 3, 20), weights, scale)
    check_microsoft("DynamicQuantizeMatMul", floats(2, 3, 20), weights, scale, zero_point, bias)
    check_microsoft(
        "MatMulIntegerToFloat",
        codes(2, 3, 20),
        weights,
        scales(about=0.01),
        scale,
        np.uint8(99),
        zero_point,
        bias,
    )


@pytest.mark.parametrize("shape", [(2,), (2, 20)])
def test_dynamic_lstm(shape):
    """ONNX Runtime rounds the hidden state at each step, which has no effect on a first step from zeros."""
    weights = [constant(codes(2, depth, 20, dtype=np.int8, bits=7)) for depth in (6, 5)]
    factors = [constant(scales(*shape, about=0.01)), constant(np.zeros(shape, np.int8))] * 2
    for steps, atol in [(1, 1e-5), (4, 5e-3)]:
        operands = floats(steps, 3, 6), *weights, constant(floats(2, 40)), *[None] * 4, *factors
        check_microsoft(
            "DynamicQuantizeLSTM", *operands, hidden_size=5, direction="bidirectional", outputs=3, atol=atol
        )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("depth", [48, 41])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_block_product(bits, depth, has_zero_points):
    zero_points = constant(codes(5, -(-3 * bits // 8))) if has_zero_points else None
    weights = (
        constant(codes(5, 3, 2 * bits)),
        constant(scales(5, 3, about=0.01)),
        zero_points,
        None,
        constant(floats(5)),
    )
    check_microsoft("MatMulNBits", floats(2, 3, depth), *weights, K=depth, N=5, bits=bits, block_size=16)


def test_block_product_in_other_forms():
    x, packed, flat_scales = floats(3, 48), codes(5, 3, 8), scales(15)
    attributes = {"K": 48, "N": 5, "bits": 4, "block_size": 16}
    check_microsoft("MatMulNBits", x, packed, flat_scales, codes(10), **attributes)
    weights = constant(packed), constant(flat_scales)
    check_microsoft("MatMulNBits", x, *weights, constant(floats(15) + 8), **attributes)
    check_microsoft("MatMulNBits", x, *weights, None, constant(np.arange(48) % 3, np.int32), **attributes)
    halves = x.astype(np.float16), weights[0], constant(flat_scales, np.float16)
    check_microsoft("MatMulNBits", *halves, rtol=2e-3, atol=2e-3, **attributes)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (0, 0), (1, 0), (2, 1), (-1, -1)])
def test_block_gather(dtype, gather_axis, quantize_axis):
    shape, indices = [20, 33, 40], np.int64([[0, 17, -1], [5, -20, 16]])
    table = constant(codes(*shape, dtype=dtype, bits=4))
    shape[quantize_axis] = -(-shape[quantize_axis] // 16)
    attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    for zero_points in (None, constant(codes(*shape, dtype=dtype, bits=4))):
        check_microsoft(
            "GatherBlockQuantized", table, indices, constant(scales(*shape)), zero_points, **attributes
        )


@pytest.mark.parametrize("bits", [4, 8])
def test_block_gather_from_bytes(bits):
    operands = constant(codes(9, 8 * bits)), np.int32([[8, 0, 3]]), constant(scales(9, 4))
    check_microsoft("GatherBlockQuantized", *operands, bits=bits, block_size=16)
    check_microsoft(
        "GatherBlockQuantized", *operands, constant(codes(9, bits // 2)), bits=bits, block_size=16
    )


@pytest.mark.parametrize(
    ("mention", "change"),
    [
        ("3 bits", {"bits": 3}),
        ("block_size", {"block_size": 0}),
        ("K is 40", {"K": 40}),
        ("K and N", {"N": -1}),
        ("cannot be reshaped", {"N": 6}),
    ],
)
def test_bad_block_products_are_refused(mention, change):
    attributes = {"K": 48, "N": 5, "block_size": 16} | change
    model, _ = op_model(
        "MatMulNBits",
        floats(3, 48),
        constant(codes(5, 3, 8)),
        constant(scales(15)),
        domain=MICROSOFT,
        **attributes,
    )
    with pytest.raises(RabbetError, match=mention):
        Program(model)
