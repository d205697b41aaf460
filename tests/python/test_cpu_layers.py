"""The CPU back end's convolutions, pools and dense layers, over seeded shapes and every instruction set."""

import numpy as np
import pytest
from binding import Program, RabbetError
from oracle import assert_outputs, constant, expected_outputs, floats, op_model

# Each is a cap, so a processor that lacks one runs the next below it.
INSTRUCTION_SETS = ("avx512", "avx2", "scalar")


@pytest.fixture
def check_layer(monkeypatch):
    def check(kernels, op, *operands, expected=None, **attributes):
        model, feeds = op_model(op, *operands, **attributes)
        expected = {"y0": expected} if expected is not None else expected_outputs(model, feeds)
        open_model, _ = op_model(op, *operands, open_dims=True, **attributes)
        for isa in INSTRUCTION_SETS:
            monkeypatch.setenv("RABBET_ISA", isa)
            alone, shared = Program(model, threads=1), Program(open_model, threads=3)
            assert_outputs(alone.run(feeds), expected, context=isa)
            assert_outputs(shared.run(feeds), expected, context=isa)
            unshared = Program(open_model, threads=1)
            assert_outputs(shared.run(feeds), unshared.run(feeds), rtol=0, atol=0, context=isa)
            assert not kernels or {timing.kernel for timing in shared.profile(feeds)} & kernels

    return check


def weights(*shape, depth):
    return constant(floats(*shape, seed=1) / np.sqrt(depth), np.float32)


def random_window(random, kernels, dilates=True, rank=None):
    """The attributes of a window, and a size of input that it fits."""
    rank = rank or random.choice([1, 2, 2])
    kernel = random.choice(kernels, rank)
    dilations = random.choice([1, 1, 1, 2, 3] if dilates else [1], rank)
    attributes = {
        "kernel_shape": kernel,
        "dilations": dilations,
        "strides": random.choice([1, 1, 2, 2, 3], rank),
        "pads": random.integers(0, np.tile(kernel, 2)),
    }
    size = (kernel - 1) * dilations + random.integers(1, [200, 24, 7][rank - 1], rank)
    return {name: values.tolist() for name, values in attributes.items()}, size.tolist()


def check_convolution(check_layer, random, kernels, groups, channels, filters, rank=None):
    window, size = random_window(random, [1, 2, 3] if rank == 3 else [1, 1, 2, 3, 3, 5, 7], rank=rank)
    kernel = window["kernel_shape"]
    x = floats(random.integers(1, 3), groups * channels, *size)
    w = weights(groups * filters, channels, *kernel, depth=channels * np.prod(kernel))
    bias = constant(floats(groups * filters)) if random.integers(2) else None
    check_layer(kernels, "Conv", x, w, bias, group=groups, **window)


@pytest.mark.parametrize(
    ("groups", "channels", "filters"), [(1, 1, 20), (1, 5, 2), (2, 9, 6), (20, 1, 1), (6, 1, 3)]
)
@pytest.mark.parametrize(
    "window",
    [
        {"strides": [2, 1], "pads": [3, 0, 1, 0]},
        {"dilations": [3, 1]},
        {"dilations": [1, 2], "strides": [1, 2]},
        {"strides": [1, 2], "pads": [0, 1, 0, 0]},
    ],
)
def test_convolution_of_a_column(check_layer, groups, channels, filters, window):
    w = weights(groups * filters, channels, 5, 1, depth=5 * channels)
    check_layer(None, "Conv", floats(2, groups * channels, 30, 1), w, group=groups, **window)


@pytest.mark.parametrize("seed", range(40))
def test_convolution(check_layer, seed):
    random = np.random.default_rng(seed)
    groups = int(random.choice([1, 1, 1, 2, 5]))
    channels = random.choice([1, 3, 4, 17, 32, 45, 130] if groups == 1 else [1, 2, 19])
    filters = random.choice([2, 8, 15, 33, 70] if groups == 1 else [2, 9, 20])
    check_convolution(
        check_layer, random, {"convolution", "pointwise", "winograd", "depthwise"}, groups, channels, filters
    )


@pytest.mark.parametrize("seed", range(25))
def test_depthwise_convolution(check_layer, seed):
    random = np.random.default_rng(seed)
    check_convolution(check_layer, random, {"depthwise"}, int(random.integers(2, 70)), 1, 1)


# Groups, and the channels and filters of each: few filters, multipliers, narrow groups and plain ones.
GROUPINGS = [(1, 1, 1), (1, 20, 3), (1, 64, 5), (9, 1, 2), (3, 1, 11), (13, 2, 2), (5, 4, 4), (3, 8, 8)]
GROUPINGS += [(2, 16, 16), (21, 1, 1), (2, 5, 7), (1, 35, 40)]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("grouping", GROUPINGS)
def test_every_grouping_in_every_rank(check_layer, grouping, rank):
    random = np.random.default_rng([rank, *grouping])
    kernels = {"convolution", "pointwise", "winograd", "depthwise"}
    check_convolution(check_layer, random, kernels, *grouping, rank)


@pytest.mark.parametrize(("kernel", "stride"), [((13, 13), 1), ((9, 9), 2), ((31,), 1), ((10,), 2)])
def test_large_depthwise_kernels(check_layer, kernel, stride):
    x, w = floats(1, 19, *[37] * len(kernel)), weights(19, 1, *kernel, depth=np.prod(kernel))
    pads, strides = [size // 2 for size in kernel] * 2, [stride] * len(kernel)
    check_layer({"depthwise"}, "Conv", x, w, group=19, pads=pads, strides=strides)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("grouping", GROUPINGS)
def test_transposed_convolution(check_layer, grouping, rank):
    random = np.random.default_rng([rank, *grouping])
    groups, channels, filters = grouping
    window, size = random_window(random, [1, 2, 3] if rank == 3 else [1, 2, 3, 4, 5], rank=rank)
    kernel = window["kernel_shape"]
    window["output_padding"] = random.integers(0, window["strides"]).tolist()
    x = floats(random.integers(1, 3), groups * channels, *size)
    w = weights(groups * channels, filters, *kernel, depth=channels * np.prod(kernel))
    bias = constant(floats(groups * filters))
    check_layer({"transposed convolution"}, "ConvTranspose", x, w, bias, group=groups, **window)


@pytest.mark.parametrize("extent", [{"auto_pad": "SAME_UPPER"}, {"output_shape": [10, 12]}])
def test_transposed_convolution_pads_itself(check_layer, extent):
    x, w = floats(1, 6, 5, 6), weights(6, 20, 3, 3, depth=54)
    check_layer({"transposed convolution"}, "ConvTranspose", x, w, strides=[2, 2], **extent)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_convolution_pads_itself(check_layer, auto_pad):
    w = weights(5, 3, 4, 3, depth=36)
    check_layer({"convolution"}, "Conv", floats(1, 3, 9, 10), w, strides=[2, 2], auto_pad=auto_pad)


@pytest.mark.parametrize(("groups", "channels"), [(1, 3), (1, 40), (6, 1)])
def test_windows_wholly_in_the_padding(check_layer, groups, channels):
    x, w = floats(1, groups * channels, 3, 2), weights(6, channels, 3, 3, depth=9 * channels)
    kernels = {"convolution", "depthwise", "winograd"}
    check_layer(kernels, "Conv", x, w, constant(floats(6)), group=groups, pads=[5, 40, 4, 12])


def test_taps_deeper_than_one_pass(check_layer):
    w = weights(20, 600, 3, 3, depth=5400)
    check_layer({"convolution"}, "Conv", floats(1, 600, 5, 5), w, pads=[1] * 4, strides=[2, 2])


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_empty_images(check_layer, groups):
    w, bias = weights(4, 4 // groups, 1, 1, depth=1), floats(4)
    check_layer(None, "Conv", floats(0, 4, 3, 3), w, group=groups, expected=floats(0, 4, 3, 3))
    only_bias = np.broadcast_to(bias[:, None, None], (1, 4, 3, 2))
    x = floats(1, 4, 3, 0)
    check_layer(None, "Conv", x, w, constant(bias), group=groups, pads=[0, 1, 0, 1], expected=only_bias)


@pytest.mark.parametrize("seed", range(40))
def test_pool(check_layer, seed):
    random = np.random.default_rng(seed)
    is_max = seed % 2 == 0
    window, size = random_window(random, [2, 3, 5], dilates=is_max, rank=3 if seed >= 30 else None)
    x = floats(random.integers(1, 3), random.integers(1, 80), *size)
    window["ceil_mode"] = int(random.integers(2))
    if is_max:
        check_layer({"max pool"}, "MaxPool", x, **window)
    else:
        check_layer({"average pool"}, "AveragePool", x, count_include_pad=int(random.integers(2)), **window)


@pytest.mark.parametrize(("kernel", "stride"), [(5, 1), (13, 1), (9, 2)])
def test_pools_whose_windows_overlap_much(check_layer, kernel, stride):
    x = floats(2, 21, 20, 17)
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [2, 1, 0, 3], "ceil_mode": 1}
    check_layer({"max pool"}, "MaxPool", x, **window)
    for counts_padding in (0, 1):
        check_layer({"average pool"}, "AveragePool", x, count_include_pad=counts_padding, **window)


@pytest.mark.parametrize("shape", [(1, 1000, 14, 14), (3, 5, 100, 90), (2, 33, 50), (2, 9, 3, 4, 5)])
def test_global_pool(check_layer, shape):
    check_layer({"average pool"}, "GlobalAveragePool", floats(*shape))
    check_layer({"max pool"}, "GlobalMaxPool", floats(*shape))


@pytest.mark.parametrize(
    ("left", "columns"), [((7,), 3), ((1, 700), 300), ((2, 64), 129), ((2, 3, 25, 33), 70), ((300, 1100), 17)]
)
def test_matmul_by_a_constant(check_layer, left, columns):
    check_layer({"dense"}, "MatMul", floats(*left), weights(left[-1], columns, depth=left[-1]))


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("bias_shape", [None, (), (1,), (37,), (1, 37)])
def test_gemm(check_layer, transposed, bias_shape):
    w = weights(*((37, 21) if transposed else (21, 37)), depth=21)
    bias = None if bias_shape is None else constant(floats(*bias_shape))
    check_layer({"dense"}, "Gemm", floats(9, 21), w, bias, transB=transposed, alpha=0.5, beta=-2.0)


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("RABBET_ISA", "sse9")
    with pytest.raises(RabbetError, match="RABBET_ISA is 'sse9', but must be avx512, avx2, neon or scalar"):
        Program(op_model("Relu", floats(3))[0])
