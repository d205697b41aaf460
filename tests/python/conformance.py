"""What any back end must get right, as small models that the portable kernels answer.

A case builds its model on a Formula and returns the outputs. Its nodes are connected, and enough of them
that a device is offered them.
"""

import numpy as np
from binding import Program
from formula import SIZES, Formula
from onnx import TensorProto

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 8e-2}
LOWEST = float(np.finfo(np.float32).min)
CASES = {}


def case(build):
    CASES[build.__name__] = build
    return build


def make(build, dtype=np.float32):
    f = Formula(dtype)
    model = f.model(*build(f))
    model.opset_import[0].version = 24
    return model, f.feeds


def assert_close(got, expected, tolerance):
    """An element may be off by a share of itself, and of the output's typical size."""
    assert list(got) == list(expected)
    for name, want in expected.items():
        assert (got[name].dtype, got[name].shape) == (want.dtype, want.shape), name
        if want.dtype.kind in "iub":
            np.testing.assert_array_equal(got[name], want, name)
            continue
        have, want = got[name].astype(float), want.astype(float)
        ordinary = want[abs(want) < 1e30]
        typical = np.sqrt(np.mean(ordinary**2)) if ordinary.size else 0
        np.testing.assert_allclose(have, want, tolerance, tolerance * typical, err_msg=name)


def check_case(build, backend, precision="fp32", dtype=np.float32, **options):
    """Returns the profile."""
    model, feeds = make(build, dtype)
    program = Program(model, backend, precision=precision, **options)
    assert_close(program.run(feeds), Program(model, "portable").run(feeds), TOLERANCES[precision])
    assert program.warnings == []
    return program.profile(feeds)


def inner(f, *shape):
    """An input that has passed through one op."""
    return f.Neg(f.input(*shape))


def integers(f, *shape, low=-9, high=9, dtype=np.int64):
    return f.input(
        *shape, data=f.random.integers(low, high, [SIZES.get(dim, dim) for dim in shape]).astype(dtype)
    )


def dense(f, x, inputs, outputs):
    return x @ f.weights(inputs, outputs) + f.weights(outputs)


def convolve(f, x, channels, filters, *taps, group=1, **attributes):
    weights = f.weights(filters, channels // group, *taps, low=-0.3, high=0.3)
    return f.Conv(x, weights, f.weights(filters), group=group, **attributes)


# ---- Elementwise ----


@case
def activations(f):
    x = inner(f, "batch", "length", 8)
    ops = "Relu Sigmoid Tanh Erf Gelu Softplus Softsign Mish HardSwish HardSigmoid Elu Selu Celu Swish"
    total = f.Gelu(x, approximate="tanh") + f.ThresholdedRelu(x, alpha=0.3) + f.PRelu(x, f.weights(8))
    total = total + f.LeakyRelu(x, alpha=0.2)
    for op in ops.split():
        total = total + getattr(f, op)(x)
    return [f.Clip(total, -2.0, 9.0)]


@case
def mathematics(f):
    x = f.Sigmoid(f.input(3, 7))
    total = f.Pow(x, 1.5) - f.Acosh(x + 1.0) + f.Round(x * 5.0) + f.Min(x, 0.4) / f.Max(x, 0.6)
    ops = "Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Exp Floor Log Reciprocal Sign Sin Sinh Sqrt Tan"
    for op in ops.split():
        total = total + getattr(f, op)(x)
    return [total]


@case
def broadcasting(f):
    rows, columns = inner(f, "batch", 1, "length", 1), inner(f, 3, 1, 4)
    return [(rows * columns + f.weights(4)) / f.weights(3, 1, 1, low=1, high=2) - f.input()]


@case
def logic_and_casts(f):
    a, b, x = f.Neg(integers(f, 4, 6)), integers(f, 6), inner(f, 4, 6)
    picked = f.Xor(f.And(f.Less(a, b), f.Not(f.Equal(a, np.int64(2)))), f.Or(f.Greater(x, 0.0), f.IsNaN(x)))
    whole = f.Where(picked, a * b - f.Abs(a), f.Div(a, b)) + f.Cast(x * 9.0, to=TensorProto.INT64)
    small = f.Cast(f.BitwiseXor(whole, b) * np.int64(40), to=TensorProto.INT8)
    return [picked, small, f.Cast(f.Cast(x, to=TensorProto.FLOAT16), to=TensorProto.FLOAT)]


# ---- Moving ----


@case
def views(f):
    x = inner(f, "batch", 6, 8).transpose(2, 0, 1)
    sliced = f.Slice(x, [-1, 1], [-99, 6], [0, 2], [-3, 2])
    left, right = f.Split(x, [1, 5], axis=2, outputs=2)
    joined = f.Concat(f.Relu(right), f.Expand(left, [1, 1, 2]), axis=-1)
    return [sliced.reshape(-1, 2), joined, f.Gather(x, np.int64(-2), axis=2)]


@case
def gathering(f):
    indices = f.Neg(integers(f, "batch", "length", low=-5, high=7))
    words = f.Gather(f.weights(7, 24), indices) + f.weights(24)
    return [words, f.Gather(inner(f, 2, 7, 3), f.Cast(indices, to=TensorProto.INT32), axis=1)]


@case
def padding_and_tiling(f):
    x = inner(f, 2, 5, 4)
    borders = [f.Pad(x, [0, 3, -1, 1, -1, 2], mode=mode) for mode in ("edge", "reflect", "wrap")]
    return [*borders, f.Pad(x, [1, 2], 7.0, [1]), f.Tile(x, [2, 1, 3])]


@case
def resizing(f):
    x = f.Abs(inner(f, 1, 4, "height", "width"))
    scales = np.array([1, 1, 2, 1.5], np.float32)
    return [
        f.Resize(x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
        f.Resize(x, None, scales, mode="linear"),
        f.Resize(
            x, None, None, [5, 11], axes=[2, 3], mode="linear", coordinate_transformation_mode="align_corners"
        ),
    ]


# ---- Along axes ----


@case
def reductions(f):
    x = inner(f, "batch", 37, 3, 8)
    return [
        f.ReduceSum(x, [1], keepdims=0),
        f.ReduceMean(x * x, [-1, -2]),
        f.ReduceMax(x, [0, 2]),
        f.ReduceMin(x),
        f.ReduceL2(x, [3]),
    ]


@case
def softmaxes(f):
    x = inner(f, 3, "length", 70)
    return [f.Softmax(x * 3.0), f.LogSoftmax(x, axis=1)]


@case
def layer_norms(f):
    x = inner(f, "batch", 3, 40)
    return [
        f.LayerNormalization(x + f.input("batch", 3, 40), f.weights(40), f.weights(40)),
        f.RMSNormalization(x, f.weights(3, 40), axis=1),
    ]


@case
def long_rows(f):
    x = inner(f, 2, 33000)
    return [f.LayerNormalization(x, f.weights(33000)), f.Softmax(f.Slice(x, [0], [2500], [1]))]


@case
def channel_norms(f):
    x = inner(f, "batch", 8, 5, 3)
    scale, bias = f.weights(8), f.weights(8)
    return [
        f.BatchNormalization(f.Relu(x), scale, bias, f.weights(8), f.weights(8, low=1, high=2)),
        f.GroupNormalization(x, scale, bias, num_groups=2),
    ]


# ---- Products ----


@case
def perceptron(f):
    x = dense(f, f.input("batch", 19, 24), 24, 40)
    return [dense(f, f.Gelu(dense(f, f.Relu(x), 40, 72)), 72, 40) + x]


@case
def odd_products(f):
    x = inner(f, 5, 7)
    scaled = f.Gemm(x, f.weights(3, 5), f.weights(7, 1), transA=1, transB=1, alpha=0.5, beta=2.0)
    return [f.Tanh(scaled), x @ f.weights(7), f.weights(5) @ x]


@case
def batched_products(f):
    x = inner(f, "batch", 3, 6, 8)
    return [x @ x.transpose(0, 1, 3, 2), f.Relu(x @ f.input(3, 8, 5))]


# ---- Windows ----


@case
def residual_block(f):
    x = f.Relu(convolve(f, f.input("batch", 3, 17, 15), 3, 16, 5, 5, strides=[2, 2], pads=[2] * 4))
    x = f.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)
    y = f.Relu(convolve(f, x, 16, 24, 3, 3, pads=[1] * 4))
    y = f.Relu(convolve(f, y, 24, 16, 3, 3, pads=[1] * 4) + x)
    return [f.GlobalAveragePool(y)]


@case
def inverted_block(f):
    x = f.Clip(convolve(f, f.input("batch", 8, 9, 11), 8, 48, 1, 1), 0.0, 1.0)
    x = f.HardSwish(convolve(f, x, 48, 48, 3, 3, group=48, strides=[2, 2], pads=[1] * 4))
    return [convolve(f, x, 48, 48, 5, 3, group=48, dilations=[1, 2], auto_pad="SAME_LOWER")]


@case
def odd_convolutions(f):
    x = inner(f, 2, 16, "height", "width")
    return [
        convolve(f, x, 16, 6, 2, 3, group=2, pads=[0, 2, 1, 0]),
        f.Sigmoid(convolve(f, x, 16, 8, 3, 2, dilations=[2, 1], strides=[1, 2], auto_pad="SAME_UPPER")),
        f.Conv(x, f.input(4, 16, 1, 1), strides=[2, 2]),
    ]


@case
def sequences_and_pools(f):
    x = f.Relu(convolve(f, f.input("batch", 10, 21), 10, 6, 3, strides=[2]))
    window = {"kernel_shape": [4], "strides": [3], "pads": [1, 0], "ceil_mode": 1}
    return [f.AveragePool(x, **window), f.AveragePool(x, count_include_pad=1, **window), f.GlobalMaxPool(x)]


# ---- Attention ----


@case
def self_attention(f):
    x = f.input("batch", 70, 32)
    q, k, v = (dense(f, x, 32, 32) for _ in range(3))
    return [f.Attention(q, k, v, q_num_heads=2, kv_num_heads=2, scale=0.1)]


@case
def masked_attention(f):
    """The second sequence has no token left, which must not give NaN."""
    kept = f.input(2, 1, 1, 9, data=(np.arange(9) < np.array([6, 0]).reshape(2, 1, 1, 1)).astype(np.int64))
    mask = (1.0 - f.Cast(kept, to=TensorProto.FLOAT)) * LOWEST
    q, k = inner(f, 2, 4, 5, 24), inner(f, 2, 2, 9, 24)
    return [f.Attention(q, k, f.input(2, 2, 9, 24), mask)]


@case
def causal_attention(f):
    x = f.Tanh(inner(f, 1, 2, 67, 8))
    short = f.input(67, 60, data=f.random.random((67, 60)) < 0.5)
    return [f.Attention(x, x, x, is_causal=1), f.Attention(x, x, x, short, is_causal=1)]


@case
def empty_tensors(f):
    nothing, x = inner(f, 3, 0), inner(f, 3, 4)
    return [
        f.Concat(nothing, x, axis=1) + nothing @ f.input(0, 4),
        f.ReduceSum(nothing, [1]),
        f.Relu(nothing),
    ]
