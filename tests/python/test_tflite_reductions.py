"""TFLite's reductions, searches and random ops, against LiteRT."""

import numpy as np
import pytest
from binding import Program, RabbetError
from litert import (
    LiteRT,
    Net,
    Subgraph,
    Tensor,
    check_net,
    check_op,
    fed,
    fixed,
    ints,
    op_net,
    options,
    tensor_type,
)
from operands import quantized, samples
from oracle import assert_outputs

REDUCTIONS = ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"]


def check_reduction(name, x, axes, keep_dims=False, results=None, **keywords):
    table = options("Reducer", keep_dims=keep_dims)
    return check_op(name, x, axes, results=results or Tensor(x.dtype), table=table, **keywords)


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("keep_dims", [False, True])
def test_axes(name, keep_dims):
    x = samples(bool if name in ("REDUCE_ANY", "REDUCE_ALL") else np.float32, 2, 3, 2)
    for axes in [1, [], [0, -1], [2, -1, 2], [0, 1, 2]]:
        check_reduction(name, x, fixed(axes, np.int32), keep_dims)
        check_reduction(name, x, np.int32(axes), keep_dims)
    check_reduction(name, x[0, 0, 0], ints(0), keep_dims)


@pytest.mark.parametrize("name", REDUCTIONS[:5])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers(name, dtype):
    check_reduction(name, samples(dtype, 5, 3), ints(1))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("SUM", np.float32),
        ("REDUCE_PROD", np.float32),
        ("REDUCE_MAX", np.int32),
        ("REDUCE_ANY", bool),
        ("REDUCE_ALL", bool),
    ],
)
def test_no_elements(name, dtype):
    check_reduction(name, np.zeros((2, 0), dtype), ints(1))


@pytest.mark.parametrize("name", REDUCTIONS[:5])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_quantized(name, dtype):
    if (name, dtype) == ("REDUCE_PROD", np.uint8):
        dtype = np.int8
    reach = {"MEAN": 1.5, "SUM": 5, "REDUCE_PROD": 4}.get(name, 2)
    x = quantized(dtype, 2, 2, 2, 1, 5)
    # LiteRT rescales a product of int16 with a multiplier of 16 bits, once for each factor.
    steps = 2 if (name, dtype) == ("REDUCE_PROD", np.int16) else 1
    check_reduction(name, x, ints(1, 2), True, quantized(dtype, reach), steps=steps, reference=False)


@pytest.mark.parametrize("keep_dims", [False, True])
def test_mean_of_an_image_is_a_pooling(keep_dims):
    check_reduction("MEAN", samples(np.float32, 2, 5, 4, 16), ints(1, 2), keep_dims)
    table = options("Reducer", keep_dims=keep_dims)
    net = op_net("MEAN", samples(np.float32, 2, 5, 4, 16), ints(2, 1), table=table)
    ops = Program(net.serialize(), "cpu").ops()
    assert "GlobalAveragePool" in ops
    assert "Transpose" not in ops


@pytest.mark.parametrize("axes", [[3], [0, -4]])
def test_axes_out_of_range(axes):
    for operand in (fixed(axes, np.int32), np.int32(axes)):
        net = op_net("SUM", samples(np.float32, 2, 3, 2), operand)
        with pytest.raises(RabbetError):
            Program(net.serialize()).run(net.main.feeds)


@pytest.mark.parametrize("name", ["ARG_MAX", "ARG_MIN"])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_index_of_extreme(name, index_type):
    table = options(name.title().replace("_", ""), output_type=tensor_type(index_type))
    for x in [samples(dtype, 3, 4, 5) for dtype in (np.float32, np.int32, bool)] + [
        quantized(np.uint8, 2, 3, 4, 5)
    ]:
        for axis in (fixed(1, index_type), ints(-1), np.int32(0), np.int64([-2])):
            check_op(name, x, axis, results=Tensor(index_type), table=table)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8, np.int16, np.int32, np.int64])
def test_top(dtype):
    x = samples(dtype, 2, 3, 30)
    for count, index_type in [
        (fixed(4, np.int32), np.int32),
        (np.int32(30), np.int32),
        (np.int16(1), np.int16),
    ]:
        check_op("TOPK_V2", x, count, results=[Tensor(dtype), Tensor(index_type)])


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumsum(exclusive, reverse):
    table = options("Cumsum", exclusive=exclusive, reverse=reverse)
    for dtype, axis in [(np.float32, fixed(1, np.int32)), (np.int32, np.int32(-1)), (np.int64, ints(0))]:
        check_op("CUMSUM", samples(dtype, 2, 3, 4), axis, results=Tensor(dtype), table=table)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unique(dtype, index_type):
    table = options("Unique", idx_out_type=tensor_type(index_type))
    x = np.array([5, -2, 5, 0, 7, -2, -2], dtype)
    check_op("UNIQUE", x, results=[Tensor(dtype), Tensor(index_type)], table=table)


@pytest.mark.parametrize("dtype", [bool, np.float32, np.int8, np.int64])
def test_where(dtype):
    for x in (samples(bool, 7), samples(bool, 2, 3, 4)):
        check_op("WHERE", x.astype(dtype), results=Tensor(np.int64))
    check_op(
        "WHERE", np.zeros((2, 2), dtype), results=Tensor(np.int64), expected=[np.zeros((0, 2), np.int64)]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_segment_sum(dtype):
    ids = np.int32([0, 0, 1, 2, 2])
    for operand in (ids, fixed(ids)):
        check_op("SEGMENT_SUM", samples(dtype, 5, 2, 3), operand, results=Tensor(dtype))


@pytest.mark.parametrize("kind", ["SUM", "PROD", "MAX", "MIN"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_unsorted_segments(kind, dtype):
    for ids, count in [
        (np.int32([3, 0, -1, 3]), ints(5)),
        (fixed([[1, 0], [0, -7], [2, 2], [0, 1]], np.int32), np.int32(4)),
    ]:
        check_op(f"UNSORTED_SEGMENT_{kind}", samples(dtype, 4, 2, 3), ids, count, results=Tensor(dtype))


def test_segment_id_past_the_count():
    net = op_net("UNSORTED_SEGMENT_SUM", np.float32([1, 2]), np.int32([0, 2]), ints(2))
    with pytest.raises(RabbetError):
        Program(net.serialize()).run(net.main.feeds)


def check_suppression(boxes, scores, most, *numbers, operand=fixed):
    """The numbers are the two thresholds, and for V5, sigma."""
    results = [Tensor(np.int32), *[Tensor()] * (len(numbers) - 2), Tensor(np.int32)]
    parameters = [operand(np.int32(most)), *(operand(np.float32(number)) for number in numbers)]
    check_op(f"NON_MAX_SUPPRESSION_V{len(numbers) + 2}", boxes, scores, *parameters, results=results)


@pytest.mark.parametrize("sigma", [(), (0,), (0.3,)])
@pytest.mark.parametrize("operand", [fixed, fed])
def test_suppression(sigma, operand):
    generator = np.random.default_rng(1)
    boxes, scores = generator.random((40, 4), np.float32), generator.random(40, np.float32)
    for most, overlap, least in [(5, 0.3, 0), (50, 0.2, 0.4), (50, 1, 0.1), (4, 0, 0), (3, 0.5, 2)]:
        check_suppression(boxes, scores, most, overlap, least, *sigma, operand=operand)


def test_an_overlap_at_the_threshold_suppresses():
    check_suppression(np.float32([[0, 0, 1, 2], [0, 0, 1, 1]]), np.float32([0.9, 0.8]), 2, 0.5, 0)


WINDOW_BODIES = ["ADD", "MUL", "MINIMUM", "MAXIMUM", "LOGICAL_AND", "LOGICAL_OR"]


def window_operands(body):
    """The initial value is not neutral, so that it shows how often it is counted."""
    if body.startswith("LOGICAL"):
        return samples(bool, 2, 5, 6), np.array(body == "LOGICAL_AND")
    return samples(np.float32, 2, 5, 6), np.float32(0.75)


@pytest.mark.parametrize("body", WINDOW_BODIES)
def test_reduce_window(body):
    x, initial = window_operands(body)
    table = options("ReduceWindow", reduce_function=WINDOW_BODIES.index(body) + 1)
    parameters = [fixed(numbers, np.int64) for numbers in ([1, 2, 3], [1, 2, 1], [1, 1, 2])]
    check_op("REDUCE_WINDOW", x, initial, *parameters, results=Tensor(x.dtype), table=table, reference=False)


@pytest.mark.parametrize("body", WINDOW_BODIES)
@pytest.mark.parametrize(
    ("spacings", "padding"),
    [([1, 1, 1], [0] * 6), ([1, 1, 1], [0, 1, 2, 1, 1, 3]), ([2, 1, 3], [0, 0, 1, -1, -2, 2])],
)
def test_stablehlo_reduce_window(body, spacings, padding):
    x, initial = window_operands(body)
    net = Net()
    inner = Subgraph(net)
    index = inner.give(inner.op(body, initial, initial, results=Tensor(x.dtype)))
    table = options(
        "StablehloReduceWindow",
        window_dimensions=[1, 2, 3],
        window_strides=[1, 2, 1],
        window_dilations=[1, 1, 2],
        base_dilations=spacings,
        padding=padding,
        body_subgraph_index=index,
    )
    net.main.give(net.main.op("STABLEHLO_REDUCE_WINDOW", x, initial, results=Tensor(x.dtype), table=table))
    check_net(net, reference=False)


@pytest.mark.parametrize("seeds", [(7, 0), (-3, 11), (2**40 + 1, 2**33 + 2)])
def test_seeded_draws_are_litert_s_run_after_run(seeds):
    table = options("Random", seed=seeds[0], seed2=seeds[1])
    for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        for shape in (ints(2, 5), np.int32([4, 2])):
            check_op(name, shape, table=table, runs=3)
    logits = samples(np.float32, 3, 6)
    logits[0, 2], logits[1, 0] = -np.inf, np.nan
    for dtype, count in [(np.int32, fixed(7, np.int32)), (np.int64, np.int32(4))]:
        check_op("MULTINOMIAL", logits, count, results=Tensor(dtype), table=table, runs=3)


def test_unseeded_draws():
    """The bounds are more than 8 standard errors wide."""
    net = Net()
    logits = fixed(np.log([[0.25, 0.75]]), np.float32)
    net.main.give(
        net.main.op("RANDOM_UNIFORM", ints(100, 100), table=options("Random")),
        net.main.op("RANDOM_STANDARD_NORMAL", ints(100, 100), table=options("Random")),
        net.main.op("MULTINOMIAL", logits, fixed(10000, np.int32), results=Tensor(np.int64)),
    )
    program = Program(net.serialize())
    uniform, normal, classes = program.run({}).values()
    assert uniform.shape == normal.shape == (100, 100)
    assert classes.shape == (1, 10000)
    moments = [uniform.mean(), uniform.std(), normal.mean() / 2, normal.std() / 2, classes.mean()]
    np.testing.assert_allclose(moments, [0.5, 12**-0.5, 0, 0.5, 0.75], atol=0.05)
    assert not np.array_equal(next(iter(program.run({}).values())), uniform)


def test_open_dimensions():
    net = Net()
    main = net.main
    x = main.tensor(fed(samples(np.float32, 3, 4), extras={"shapeSignature": [-1, -1]}))
    parameters = [fixed(numbers, np.int64) for numbers in ([2, 2], [1, 2], [1, 1])]
    main.give(
        main.op("MEAN", x, ints(0, -2), table=options("Reducer")),
        main.op(
            "ARG_MAX",
            x,
            ints(1),
            results=Tensor(np.int32),
            table=options("ArgMax", output_type=tensor_type(np.int32)),
        ),
        main.op(
            "REDUCE_WINDOW",
            x,
            fixed(0, np.float32),
            *parameters,
            table=options("ReduceWindow", reduce_function=1),
        ),
        *main.op("TOPK_V2", x, fixed(2, np.int32), results=[Tensor(), Tensor(np.int32)]),
    )
    program, oracle = Program(net.serialize()), LiteRT(net.serialize(), reference=False)
    for shape in [(2, 7), (5, 3)]:
        feeds = dict.fromkeys(main.feeds, samples(np.float32, *shape))
        assert_outputs(program.run(feeds), oracle.run(feeds), 1e-5, 1e-6, str(shape))
