"""TFLite's elementwise ops, against LiteRT."""

import numpy as np
import onnx
import pytest
from binding import Program, RabbetError
from command_line import rabbet
from litert import (
    NONE,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    TANH,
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
)
from operands import quantized, samples
from oracle import assert_outputs, expected_outputs

QUANTIZED = [np.uint8, np.int8, np.int16]
EDGES = np.float32([0, -0.0, 1, -1, 0.1, -2.5, np.inf, -np.inf])


def check_like(name, *operands, **keywords):
    """For an op whose result has the type of its last operand."""
    return check_op(name, *operands, results=Tensor(operands[-1].dtype), **keywords)


def nonzero(dtype, *shape):
    numbers = samples(dtype, *shape)
    return np.where(numbers == 0, 3, numbers).astype(dtype)


def complexes(*shape, dtype=np.complex64):
    parts = samples(np.float32, 2, *shape)
    return (parts[0] + 1j * parts[1]).astype(dtype)


def as_parts(numbers):
    return np.stack([numbers.real, numbers.imag], -1) if np.iscomplexobj(numbers) else numbers


def check_complex(name, *operands, dtype, **keywords):
    """Rabbet takes and gives a complex number as a last axis of 2."""
    net = op_net(name, *operands, results=Tensor(dtype), **keywords)
    expected = LiteRT(net.serialize()).run(net.main.feeds)
    net.main.feeds = {name: as_parts(array) for name, array in net.main.feeds.items()}
    check_net(net, expected=[as_parts(array) for array in expected.values()])


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV"])
@pytest.mark.parametrize("activation", [NONE, RELU, RELU_N1_TO_1, RELU6, TANH])
def test_arithmetic(name, activation):
    table = options(name.capitalize(), fused_activation_function=activation)
    for dtype in [np.float32, np.int32] + ([] if name == "DIV" else [np.int64]):
        check_like(name, samples(dtype, 2, 1, 3, 1, 4), nonzero(dtype, 5, 1, 2, 4)[:1], table=table)
        check_like(name, samples(dtype, 2, 3), fixed(nonzero(dtype, 3)), table=table)


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("dtype", QUANTIZED)
@pytest.mark.parametrize("activation", [NONE, RELU6])
def test_quantized_arithmetic(name, dtype, activation):
    table = options(name.capitalize(), fused_activation_function=activation)
    if name != "MUL":
        table.potScaleInt16 = False
    a, b = quantized(dtype, 4, 2, 3, 4), quantized(dtype, 3, 3, 1)
    check_op(name, a, b, results=quantized(dtype, 9), table=table, steps=1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_division(dtype):
    divisor = fed(np.arange(20, 60, 10).astype(dtype), scale=0.03)
    check_op(
        "DIV", quantized(dtype, 4, 3, 4), divisor, results=quantized(dtype, 8), table=options("Div"), steps=1
    )


BINARY_TYPES = {
    "FLOOR_DIV": [np.float32, np.int8, np.int16, np.int32],
    "FLOOR_MOD": [np.float32, np.int8, np.int16, np.int32, np.int64],
    "MAXIMUM": [np.float32, np.uint8, np.int8, np.int16, np.int32, np.int64],
    "MINIMUM": [np.float32, np.uint8, np.int8, np.int16, np.int32, np.int64],
    "SQUARED_DIFFERENCE": [np.float32, np.int32],
    "BITWISE_XOR": [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32],
    "RIGHT_SHIFT": [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32],
}


@pytest.mark.parametrize("name", BINARY_TYPES)
def test_binary(name):
    for dtype in BINARY_TYPES[name]:
        check_like(name, samples(dtype, 6, 1, 4), nonzero(dtype, 5, 4), reference=False)


@pytest.mark.parametrize("name", ["FLOOR_DIV", "FLOOR_MOD"])
def test_flooring_at_the_edges(name):
    check_like(name, np.int8([[-128], [127], [0]]), np.int8([3, -3, 127, -128]), reference=False)
    check_like(name, np.float32([[1], [-1], [6], [0]]), np.float32([0.1, -0.1, 3, -3]), reference=False)


def test_floor_mod_of_floats_converts_to_onnx(tmp_path):
    net = op_net("FLOOR_MOD", np.float32([[7.5], [-7.5], [6], [0]]), np.float32([2, -2, 3]))
    (tmp_path / "in.tflite").write_bytes(net.serialize())
    rabbet("convert", tmp_path / "in.tflite", tmp_path / "out.onnx")
    got = expected_outputs(onnx.load(tmp_path / "out.onnx"), net.main.feeds)
    assert_outputs(got, LiteRT(net.serialize()).run(net.main.feeds))


def test_power():
    check_like("POW", np.abs(samples(np.float32, 3, 4)), samples(np.float32, 4))
    check_like("POW", samples(np.float32, 3, 4), fixed(2, np.float32))
    check_like("POW", samples(np.int32, 3, 4), np.int32([0, 1, 2, 3]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atan2_in_every_quadrant_and_on_the_axes(dtype):
    check_like("ATAN2", *np.meshgrid(EDGES.astype(dtype), EDGES.astype(dtype)), reference=False)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_add_n(dtype):
    check_like("ADD_N", *samples(dtype, 4, 2, 3))


UNARY = [
    *("ABS", "NEG", "SIGN", "SQUARE", "SQRT", "RSQRT", "EXP", "LOG", "SIN", "COS", "FLOOR", "CEIL", "ROUND"),
    *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ELU", "HARD_SWISH", "LOGISTIC", "TANH", "ZEROS_LIKE"),
]


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    x = np.concatenate([samples(np.float32, 20), np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 7])])
    check_like(name, np.abs(x) if name in ("SQRT", "RSQRT", "LOG") else x, reference=False)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("ABS", np.int16),
        ("ABS", np.int32),
        ("NEG", np.int32),
        ("NEG", np.int64),
        ("SIGN", np.int32),
        ("SIGN", np.float64),
        ("ZEROS_LIKE", np.int32),
        ("ZEROS_LIKE", np.int64),
    ],
)
def test_unary_on_other_types(name, dtype):
    check_like(name, samples(dtype, 3, 4), reference=False)


QUANTIZED_UNARY_TYPES = {
    "ABS": [np.int8, np.int16],
    "ELU": [np.int8],
    "EXP": [np.int8],
    "GELU": [np.uint8, np.int8],
    "HARD_SWISH": [np.uint8, np.int8],
    "LEAKY_RELU": QUANTIZED,
    "RELU": QUANTIZED,
    "RELU6": QUANTIZED,
    "RELU_0_TO_1": [np.uint8, np.int8],
    "RELU_N1_TO_1": [np.uint8, np.int8],
}


@pytest.mark.parametrize("name", QUANTIZED_UNARY_TYPES)
def test_quantized_unary(name):
    table = {"GELU": options("Gelu"), "LEAKY_RELU": options("LeakyRelu", alpha=0.3)}.get(name)
    for dtype in QUANTIZED_UNARY_TYPES[name]:
        check_op(
            name, quantized(dtype, 8, 50), results=quantized(dtype, 7), table=table, steps=1, reference=False
        )


@pytest.mark.parametrize(
    ("source", "targets"),
    [
        (np.float32, QUANTIZED),
        (np.uint8, QUANTIZED),
        (np.int8, [np.uint8, np.int8]),
        (np.int16, [np.int8, np.int16, np.int32]),
        (np.int32, [np.int8, np.int16]),
    ],
)
def test_quantizing(source, targets):
    x = quantized(source if source in QUANTIZED else np.int16, 8, 50)
    if source not in QUANTIZED:
        x = fed(np.int32(x.data), scale=x.scale) if source == np.int32 else np.float32(x.data * x.scale)
    for dtype in targets:
        result = Tensor(dtype, scale=0.013, zero_point=3 if np.dtype(dtype).itemsize == 1 else 0)
        check_op("QUANTIZE", x, results=result, steps=int(source != np.float32), reference=False)


def test_quantized_negation():
    check_op(
        "NEG",
        fed(np.int8([10, -20, 0]), scale=0.1, zero_point=3),
        results=Tensor(np.int8, scale=0.3, zero_point=-5),
        reference=False,
    )


@pytest.mark.parametrize("name", ["RSQRT", "SQRT", "LOG"])
def test_quantized_functions_of_positive_numbers(name):
    x = fed(np.arange(-127, 128, 5).astype(np.int8), scale=0.05, zero_point=-128)
    check_op(name, x, results=quantized(np.int8, 5), steps=1, reference=False)


# LiteRT's int16 kernels interpolate in a coarse table, so the exact function is the closer check.
@pytest.mark.parametrize(
    ("name", "dtype", "scale", "zero_point", "steps"),
    [
        ("LOGISTIC", np.uint8, 2**-8, 0, 1),
        ("LOGISTIC", np.int8, 2**-8, -128, 1),
        ("LOGISTIC", np.int16, 2**-15, 0, 6),
        ("TANH", np.uint8, 2**-7, 128, 1),
        ("TANH", np.int8, 2**-7, 0, 1),
        ("TANH", np.int16, 2**-15, 0, 12),
    ],
)
def test_quantized_sigmoids(name, dtype, scale, zero_point, steps):
    result = Tensor(dtype, scale=scale, zero_point=zero_point)
    x = quantized(dtype, 8, 50)
    check_op(name, x, results=result, steps=steps, reference=False)
    reals = (x.data.astype(np.float64) - x.zero_point) * x.scale
    exact = np.tanh(reals) if name == "TANH" else 1 / (1 + np.exp(-reals))
    levels = np.minimum(np.rint(exact / scale) + zero_point, np.iinfo(dtype).max)
    check_op(name, x, results=result, expected=[levels.astype(dtype)], steps=1)


def test_activations_with_options():
    x = samples(np.float32, 2, 3, 3, 4)
    for alpha in (0, 0.2, -1.5, 3):
        check_op("LEAKY_RELU", x, table=options("LeakyRelu", alpha=alpha))
    for approximate in (False, True):
        check_op("GELU", x, table=options("Gelu", approximate=approximate))
    for shape in [(1, 1, 4), (3, 3, 4), (1,)]:
        check_op("PRELU", x, fixed(samples(np.float32, *shape)))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_prelu(dtype):
    check_op(
        "PRELU",
        quantized(dtype, 4, 2, 3, 3, 4),
        quantized(dtype, 1, 1, 1, 4),
        results=quantized(dtype, 4),
        steps=1,
    )


@pytest.mark.parametrize("name", ["MAXIMUM", "MINIMUM"])
@pytest.mark.parametrize("dtype", QUANTIZED)
def test_extremes_ignore_scales(name, dtype):
    check_op(name, quantized(dtype, 4, 3, 4), quantized(dtype, 2, 4), results=quantized(dtype, 3))


def test_quantized_squared_difference():
    a, b = quantized(np.int8, 4, 3, 4), quantized(np.int8, 2, 4)
    check_op("SQUARED_DIFFERENCE", a, b, results=quantized(np.int8, 30), steps=1)


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
def test_comparisons(name):
    for dtype in [np.float32, np.int32, np.int64] + ([bool] if name in ("EQUAL", "NOT_EQUAL") else []):
        a, b = (np.arange(count).astype(dtype) for count in (4, 3))
        check_op(name, a[:, None], b, results=Tensor(bool))
    check_op(name, np.float32([np.nan, 1]), np.float32([np.nan]), results=Tensor(bool))
    for dtype in (np.uint8, np.int8):
        steps = np.arange(8).astype(dtype)
        check_op(
            name, fed(steps[:, None], scale=0.5, zero_point=2), fed(steps, scale=0.25), results=Tensor(bool)
        )


def test_logic():
    truths = np.array([False, True])
    check_like("LOGICAL_AND", truths[:, None], truths)
    check_like("LOGICAL_OR", truths[:, None], truths)
    check_like("LOGICAL_NOT", truths)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64, bool])
def test_select(dtype):
    a, b = samples(dtype, 2, 3, 2, 3)
    for shape in [(), (3,), (3, 2, 3)]:
        check_like("SELECT", samples(bool, *shape), a, b)
    check_like("SELECT_V2", samples(bool, 3), a, b[:1, :, :1])
    check_like("SELECT", np.array([True]), a[0, 0, 0], b[0, 0, 0])


def test_quantized_select():
    choices = [quantized(np.int8, reach, 3, 4) for reach in (2, 3)]
    check_op("SELECT_V2", samples(bool, 4), *choices, results=quantized(np.int8, 4))


CAST_TYPES = [
    np.float32,
    np.float64,
    np.float16,
    np.uint8,
    np.int8,
    np.int16,
    np.uint32,
    np.int32,
    np.int64,
    bool,
]


@pytest.mark.parametrize("source", CAST_TYPES)
def test_cast(source):
    for target in CAST_TYPES:
        check_op(
            "CAST",
            np.float32([0, 0.7, 1, 2.5, 100.9]).astype(source),
            results=Tensor(target),
            reference=False,
        )


@pytest.mark.parametrize("target", [np.uint8, np.int8, np.uint32, np.int32, np.int64])
def test_cast_beyond_the_range(target):
    check_op("CAST", np.float32([-1.5, 300.7, 3e10, -3e10]), results=Tensor(target), reference=False)
    check_op("CAST", np.int64([-1, 300, 2**40 + 5]), results=Tensor(target), reference=False)
    check_op("CAST", quantized(np.int8, 2, 5), results=Tensor(target), reference=False)


@pytest.mark.parametrize(
    ("source", "target", "shape"),
    [
        (np.float32, np.int32, (3,)),
        (np.int32, np.uint32, (3,)),
        (np.float32, np.int8, (2, 3)),
        (np.int64, np.int16, ()),
        (np.int8, np.int32, (3, 4)),
        (np.int32, np.int64, (2,)),
        (np.int16, np.float32, (3, 2)),
    ],
)
def test_bitcast(source, target, shape):
    x = samples(source, *shape)
    check_op(
        "BITCAST", np.abs(x) if target is np.float32 else x, results=Tensor(target), atol=0, reference=False
    )


@pytest.mark.parametrize(("low", "high", "bits"), [(-3, 3, 8), (0.4, 5, 4), (-6, -1, 3), (-0.9, 2.2, 16)])
def test_fake_quant(low, high, bits):
    check_op(
        "FAKE_QUANT", samples(np.float32, 40), table=options("FakeQuant", min=low, max=high, num_bits=bits)
    )


def test_fake_quant_with_a_narrow_range():
    """LiteRT refuses it. The levels are -1, 0 and 1."""
    table = options("FakeQuant", min=-1, max=1, num_bits=2, narrow_range=True)
    check_op("FAKE_QUANT", np.float32([-3, -0.4, 0.6]), table=table, expected=[np.float32([-1, 0, 1])])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_bucketize(dtype):
    x = np.arange(-6, 6).reshape(3, 4).astype(dtype)
    check_op("BUCKETIZE", x, results=Tensor(np.int32), table=options("Bucketize", boundaries=[-2, 0.5, 3, 3]))


@pytest.mark.parametrize("name", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_parts_of_complex_numbers(name):
    check_complex(name, complexes(3, 2), dtype=np.float32)
    check_complex(name, complexes(4, dtype=np.complex128), dtype=np.float64)


def test_complex_arithmetic_and_casts():
    check_complex("MUL", complexes(3, 1), complexes(4), dtype=np.complex64, table=options("Mul"))
    check_complex("CAST", complexes(3, 2), dtype=np.float32)
    check_complex("CAST", complexes(3, 2), dtype=np.complex64)
    check_complex("CAST", samples(np.int32, 3, 2), dtype=np.complex64)


@pytest.mark.parametrize(("name", "function"), [("ADD", np.add), ("SUB", np.subtract)])
def test_complex_sums(name, function):
    a, b = complexes(3, 1), complexes(2)
    net = op_net(name, a, fixed(b), results=Tensor(np.complex64))
    net.main.feeds = dict.fromkeys(net.main.feeds, as_parts(a))
    check_net(net, expected=[as_parts(function(a, b))])


def test_other_ops_refuse_complex_numbers():
    with pytest.raises(RabbetError, match="not supported on complex numbers"):
        Program(op_net("SUM", complexes(3), ints(-1), results=Tensor(np.complex64)).serialize())


@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        ("ADD", [np.float32, np.int32]),
        ("MULTIPLY", [np.float32, np.int16]),
        ("MAXIMUM", [np.float32, np.int8]),
        ("MINIMUM", [np.float32, np.int64]),
        ("AND", [np.int32, bool]),
        ("SHIFT_LEFT", [np.int32]),
    ],
)
def test_stablehlo(name, dtypes):
    for dtype in dtypes:
        a, b = samples(dtype, 2, 3, 4)
        check_like(f"STABLEHLO_{name}", a, b % 8 if name == "SHIFT_LEFT" else b, reference=False)


def test_open_dimensions():
    net = Net()
    main = net.main
    x = main.tensor(fed(samples(np.float32, 1, 3), extras={"shapeSignature": [-1, 3]}))
    rows = main.tensor(fed(samples(bool, 1), extras={"shapeSignature": [-1]}))
    chosen = main.op("SELECT", rows, x, main.op("ZEROS_LIKE", x))
    main.give(main.op("BITCAST", chosen, results=Tensor(np.uint8)))
    program, oracle = Program(net.serialize()), LiteRT(net.serialize(), reference=False)
    for batch in (2, 5):
        feeds = dict(zip(main.feeds, [samples(np.float32, batch, 3), samples(bool, batch)], strict=True))
        assert_outputs(program.run(feeds), oracle.run(feeds), 0, 0, f"batch {batch}")


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (op_net("ADD", EDGES), "lacks input 1"),
        (op_net("REAL", EDGES), "must be complex"),
        (op_net("BITCAST", np.int8([1, 2, 3]), results=Tensor(np.int32)), "must be of size 4"),
        (op_net("FAKE_QUANT", EDGES, table=options("FakeQuant", num_bits=40)), "from 2 to 16"),
        (op_net("BUCKETIZE", EDGES, table=options("Bucketize", boundaries=[2, 1])), "must ascend"),
    ],
)
def test_invalid_nodes(net, message):
    with pytest.raises(RabbetError, match=message):
        Program(net.serialize())
