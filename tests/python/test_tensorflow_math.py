"""TensorFlow's elementwise ops, reductions, searches and random numbers, against TensorFlow."""

import numpy as np
import pytest
from binding import Program, RabbetError
from oracle import constant, floats
from tensorflow_oracle import (
    check_complex,
    check_function,
    check_op,
    expected_outputs,
    int32s,
    make_graph,
    tf,
)

raw = tf.raw_ops
cases = pytest.mark.parametrize
SPECIAL = np.float32([0, -0.0, 0.5, -1.5, 2.5, 7, np.inf, -np.inf, np.nan])


def check_each(names, *operands, check=check_function, **keywords):
    """Several ops on the same operands, in one graph."""

    def function(*tensors):
        return [getattr(raw, name).__wrapped__(*tensors) for name in names.split()]

    return check(function, *operands, **keywords)


def load(graph_def, feeds, names):
    return Program(graph_def.SerializeToString(), inputs=feeds, outputs=names)


# ---- Elementwise ----


@cases("dtype, tolerance", [(np.float16, 4e-3), (np.float32, 1e-5), (np.float64, 1e-9)])
def test_functions(dtype, tolerance):
    names = """Abs Neg Sign Square Sqrt Rsqrt Reciprocal Inv Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan
        Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Floor Ceil Round IsNan IsInf IsFinite Relu Relu6 LeakyRelu
        Elu Sigmoid Softplus Softsign ZerosLike OnesLike"""
    check_each(names, 3 * floats(3, 7, dtype=dtype), rtol=tolerance, atol=tolerance)


def test_special_values():
    check_each("IsNan IsInf IsFinite Round Rint Expm1 Log1p Erfc", SPECIAL)
    check_each("MulNoNan DivNoNan Xdivy Xlogy Xlog1py Atan2", SPECIAL[:, None], SPECIAL)


def test_small_results_keep_their_precision():
    check_each("Expm1 Log1p", np.float32([1e-20, -1e-9, 3e-7, -2e-5, 1e-3, 0.1]), rtol=1e-5, atol=0)
    check_each("Erfc", np.linspace(-2, 9, 45, dtype=np.float32), rtol=2e-5, atol=0)


def test_arithmetic():
    names = """Add AddV2 Sub Mul Div RealDiv TruncateDiv FloorDiv FloorMod Mod TruncateMod Pow
        SquaredDifference Maximum Minimum Equal NotEqual Less LessEqual Greater GreaterEqual"""
    check_each(names, 4 * floats(2, 1, 5), floats(3, 5))
    check_function(lambda *x: raw.AddN(inputs=x), *floats(3, 4))
    check_op("AccumulateNV2", inputs=[floats(4), floats(4)], shape=[4], expected=[2 * floats(4)])


@cases("dtype", [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint32])
def test_integers(dtype):
    a, b = np.array([[-7], [0], [5], [100]]).astype(dtype), np.array([-3, 1, 2, 70]).astype(dtype)
    names = "AddV2 Sub Mul Div TruncateDiv FloorDiv FloorMod Maximum BitwiseAnd BitwiseOr BitwiseXor"
    check_each(f"{names} LeftShift RightShift", a, b)
    check_each("Invert Relu Relu6 Square", a)
    if np.issubdtype(dtype, np.signedinteger):
        check_each("Abs Neg Sign", a)
        check_op("Pow", x=a, y=dtype([0, 1, 3]))
    if dtype in (np.int32, np.int64):
        check_each("Mod TruncateMod SquaredDifference", a, b)
        check_each("Round", a)


def test_logic_and_choices():
    flags, x = floats(3, 3) > 0, floats(3, 3)
    check_each("LogicalAnd LogicalOr Equal NotEqual", flags, flags[0])
    check_each("LogicalNot ZerosLike OnesLike", flags)
    for condition in flags, np.array([True, False, True]), np.True_:
        check_each("Select SelectV2", condition, x, -x)
        check_complex(lambda z, c=condition: [raw.Select(condition=c, x=z, y=-z), tf.where(c, z, -z)], (3, 3))
    check_op("NotEqual", x=constant(floats(2)), y=constant(floats(3)), incompatible_shape_error=False)
    check_op("ApproximateEqual", x=floats(3), y=floats(3) + np.float32([0, 5e-6, 2e-5]))
    check_op("ApproximateEqual", x=x, y=-x, tolerance=0.9)
    check_op("Selu", features=x)
    check_op("LeakyRelu", features=x, alpha=1.5)
    check_op("ClipByValue", t=x, clip_value_min=-abs(x.T), clip_value_max=abs(x.T))
    assert check_function(lambda t: raw.ClipByValue.__wrapped__(t, -0.5, 0.3), x).ops() == ["Clip"]


def test_casts():
    types = [tf.bool, tf.uint8, tf.int32, tf.int64, tf.float16, tf.float32, tf.float64]
    x = 40 * abs(floats(12))
    check_function(lambda t: [tf.cast(tf.cast(t, a), b) for a in types for b in types], x, rtol=0, atol=0)

    def truncate(t):
        narrow = [raw.Cast(x=t, DstT=dtype, Truncate=True) for dtype in (tf.bfloat16, tf.float16)]
        return [tf.cast(value, tf.float32) for value in narrow]

    check_function(truncate, x, rtol=0, atol=0)
    check_function(lambda t: [tf.bitcast(t, dtype) for dtype in (tf.int32, tf.uint8, tf.int64)], floats(3, 2))


def test_complex_numbers():
    unary = "Neg Square Sqrt Rsqrt Reciprocal Exp Log Sign Conj Real Imag ComplexAbs Angle ZerosLike OnesLike"
    check_each(unary, (2, 3), check=check_complex)
    binary = "AddV2 Sub Mul MulNoNan RealDiv DivNoNan Xdivy Xlogy SquaredDifference Equal NotEqual"
    check_each(binary, (2, 3), (3,), check=check_complex)

    def mixed(z):
        casts = [tf.cast(z, tf.complex128), raw.Cast(x=z, DstT=tf.float32), tf.cast(abs(z), tf.complex64)]
        sums = [raw.Sum(input=z, axis=-1), raw.Mean(input=z, axis=0), raw.EuclideanNorm(input=z, axis=-1)]
        return [*casts, *sums, tf.cumsum(z, -1), tf.math.divide_no_nan(z, 0 * z), tf.complex(abs(z), 2.0)]

    check_complex(mixed, (2, 3))
    with pytest.raises(RabbetError, match="complex"):
        check_complex(tf.sin, (2,))


@cases(
    "function, core_op",
    [
        (tf.nn.gelu, "Gelu"),
        (lambda x: tf.nn.gelu(x, approximate=True), "Gelu"),
        (tf.nn.silu, "Swish"),
        (lambda x: x * (tf.nn.relu6(x + 3) / 6), "HardSwish"),
        (lambda x: x * tf.nn.relu6(x + 3) / 6, "HardSwish"),
    ],
)
def test_spelled_out_activations_become_one_op(function, core_op):
    assert check_function(function, 3 * floats(4, 9)).ops() == [core_op]


def test_unary_composition():
    graph, feeds, names = make_graph(lambda x: tf.negative(x, name="chain"), floats(5))
    graph_def = graph.as_graph_def()
    node = next(node for node in graph_def.node if node.name == "chain")
    node.op = "_UnaryOpsComposition"
    node.attr["op_names"].list.s.extend([b"Square", b"Log1p", b"Tanh"])
    got = load(graph_def, feeds, names).run(feeds)["y0"]
    np.testing.assert_allclose(got, np.tanh(np.log1p(floats(5) ** 2)), rtol=1e-5)


# ---- Reductions and searches ----


@cases("keep_dims", [False, True])
@cases("axis", [constant(1, np.int32), constant([-1, 0], np.int64), constant([], np.int32), np.int32([2, 0])])
def test_reductions(axis, keep_dims):
    def function(x, axis):
        integers = tf.cast(5 * x, tf.int32)
        operands = {"Sum": x, "Mean": x, "Max": x, "Min": integers, "Prod": x, "Any": x > 1, "All": x < 1}
        pairs = [*operands.items(), ("Mean", integers), ("EuclideanNorm", x)]
        return [getattr(raw, op)(input=operand, axis=axis, keep_dims=keep_dims) for op, operand in pairs]

    check_function(function, floats(2, 3, 4), axis)


def test_along_an_axis():
    x = floats(2, 3, 4).round()
    check_op("L2Loss", t=x)
    for axis in constant(-1, np.int32), np.int64(1):
        check_each("ArgMax ArgMin Cumsum Cumprod", x, axis)
        check_op("ArgMax", input=x, dimension=axis, output_type=tf.int32)
        check_op("Cumsum", x=x, axis=axis, exclusive=True)
        check_op("Cumprod", x=x, axis=axis, reverse=True)


def test_ops_that_pass_their_input_on():
    x = floats(2, 3)
    check_each("DeepCopy GuaranteeConst PreventGradient Snapshot", x)
    check_op("CheckNumerics", tensor=x, message="x")
    check_op("EnsureShape", input=x, shape=[None, 3])


def test_top():
    x = floats(6, 5).round()
    second = expected_outputs(*make_graph(lambda x: raw.TopKV2(input=x, k=2), x))
    check_op("TopK", list(second.values()), graph_version=6, input=x, k=2)  # its own kernel no longer loads
    check_op("TopKV2", input=x, k=np.int32(3))
    check_op("TopKV2", input=x, k=constant(2, np.int64), index_type=tf.int64)
    x[5, 0] = np.nan
    check_op("InTopK", predictions=x, targets=np.int32([0, 1, 2, 3, 4, 1]), k=2)
    check_op("InTopKV2", predictions=x, targets=np.int64([4, -1, 5, 0, 2, 1]), k=np.int64(4))


def test_searches():
    x = np.int32([4, 1, 4, 7, 1, 0, 4])
    check_each("Unique UniqueWithCounts Where", x)
    check_op("UniqueWithCounts", x=np.float32(x), out_idx=tf.int64)
    check_op("Where", condition=floats(2, 3, 2) > 0)
    check_op("Bucketize", input=x, boundaries=[0.0, 1.5, 4.0])
    check_op("ListDiff", x=x, y=np.int32([4, 9]), out_idx=tf.int64)
    check_op("ListDiff", x=x, y=np.int32([]))
    for length in 0, 4, 11:
        check_each("LowerBound UpperBound", np.sort(floats(2, length).round()), 2 * floats(2, 9).round())


def test_counting():
    ids = np.int32([[4, 1, 4], [7, 1, 0]])
    for weights in floats(2, 3), np.int64([]):
        check_op("Bincount", arr=ids, size=np.int32(6), weights=weights)
        check_op("DenseBincount", input=ids, size=int32s(6), weights=weights)
    check_op("DenseBincount", input=ids[0], size=int32s(6), weights=np.float32([]), binary_output=True)


def test_segments():
    data, ids = floats(5, 2, 3), np.int32([0, 0, 2, 2, 3])
    for operand in data, np.int32(9 * data):
        check_each("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd", operand, ids)
        unsorted = "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin"
        check_each(unsorted, operand, np.int64([[3, 0], [0, -1], [3, 3], [1, 0], [1, 1]]), int32s(5))
    sparse = ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"]
    picks = np.int32([4, 1, 1, 0, 2])
    check_each(" ".join(sparse), data, picks, ids)
    check_each(" ".join(f"{name}WithNumSegments" for name in sparse), data, picks, ids, np.int32(6))


def test_suppression():
    def function(boxes, scores):
        given = {"boxes": boxes, "scores": scores, "max_output_size": 16}
        results = [raw.NonMaxSuppression(**given), raw.NonMaxSuppressionV2(**given, iou_threshold=0.1)]
        given |= {"iou_threshold": 0.2, "score_threshold": 0.3}
        results.append(raw.NonMaxSuppressionV3(**given))
        for pads in False, True:
            results.append(raw.NonMaxSuppressionV4(**given, pad_to_max_output_size=pads))
            for sigma in 0.0, 0.5:
                results.append(
                    raw.NonMaxSuppressionV5(**given, soft_nms_sigma=sigma, pad_to_max_output_size=pads)
                )
        return results

    check_function(function, floats(20, 4), abs(floats(20)))


@cases("sets", [1, 3])
@cases("threshold, pads, clips", [(0.1, False, True), (1.5, True, False), (9, False, True)])
def test_combined_suppression(sets, threshold, pads, clips):
    def function(boxes, scores):
        return tf.image.combined_non_max_suppression(boxes, scores, 2, 8, 0.2, threshold, pads, clips)

    for count in 10, 0:
        check_function(function, floats(2, count, sets, 4), floats(2, count, 3))


# ---- Random numbers ----


def test_seeded_numbers_are_tensorflows_in_every_run():
    def function(shape, logits):
        seeds = {"seed": 2**40 + 5, "seed2": 7}
        return [
            *(raw.RandomUniform(shape=shape, dtype=t, **seeds) for t in (tf.float16, tf.float32, tf.float64)),
            *(
                raw.RandomUniformInt(shape=shape, minval=t(-5), maxval=t(900), **seeds)
                for t in (np.int32, np.int64)
            ),
            raw.RandomStandardNormal(shape=shape, dtype=tf.float32, **seeds),
            raw.Multinomial(logits=logits, num_samples=7, output_dtype=tf.int32, **seeds),
        ]

    graph, feeds, names = make_graph(function, np.int32([3, 5]), floats(1, 6))
    program = load(graph.as_graph_def(), feeds, names)
    with tf.compat.v1.Session(graph=graph) as session:
        for _ in range(3):
            expected = session.run([f"{name}:0" for name in names], {f"{k}:0": v for k, v in feeds.items()})
            for have, want in zip(program.run(feeds).values(), expected, strict=True):
                np.testing.assert_allclose(have, want, atol=1e-5, strict=True)


@cases("seed", [0, 3])
def test_distributions(seed):
    def function(shape):
        floating = raw.RandomUniform, raw.RandomStandardNormal, raw.TruncatedNormal
        integers = raw.RandomUniformInt(shape=shape, minval=-2, maxval=3, seed=seed)
        return [*(op(shape=shape, dtype=tf.float64, seed=seed) for op in floating), integers]

    graph, feeds, names = make_graph(function, np.int32([100, 100]))
    program = load(graph.as_graph_def(), feeds, names)
    uniform, normal, truncated, integers = program.run(feeds).values()
    assert 0 <= uniform.min() < uniform.max() < 1
    assert abs(truncated).max() < 2
    assert set(integers.flat) == {-2, -1, 0, 1, 2}
    np.testing.assert_allclose([uniform.std(), normal.std(), truncated.std()], [0.289, 1, 0.880], rtol=0.06)
    assert not np.array_equal(program.run(feeds)["y0"], uniform)
