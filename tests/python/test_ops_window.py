"""Convolutions and pools."""

import random

import numpy as np
import pytest
from oracle import check_op, floats
from single_op import check_reference, check_refused, run_op


def random_window(rng, rank):
    """Input lengths and attributes. ONNX Runtime takes SAME only with dense kernels that cover the stride."""
    kernel = [rng.randint(1, 4) for _ in range(rank)]
    auto_pad = rng.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    is_same = auto_pad.startswith("SAME")
    dilations = [1 if is_same else rng.randint(1, 2) for _ in kernel]
    strides = [rng.randint(1, size if is_same else 3) for size in kernel]
    window = {"kernel_shape": kernel, "auto_pad": auto_pad, "dilations": dilations, "strides": strides}
    if auto_pad == "NOTSET":
        window["pads"] = [rng.randrange(size) for size in kernel * 2]
    return [size * step + rng.randint(0, 5) for size, step in zip(kernel, dilations, strict=True)], window


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("seed", range(40))
def test_convolution(op, seed):
    rng = random.Random(seed)
    lengths, window = random_window(rng, rng.randint(1, 3))
    groups, channels, features = rng.randint(1, 3), rng.randint(1, 4), rng.randint(1, 6)
    sizes = (groups * features, channels) if op == "Conv" else (groups * channels, features)
    if op == "ConvTranspose":
        window["output_padding"] = [rng.randrange(stride) for stride in window["strides"]]
    x = floats(rng.randint(1, 2), groups * channels, *lengths)
    bias = floats(groups * features) if seed % 2 else None
    check_op(op, x, floats(*sizes, *window["kernel_shape"]), bias, group=groups, **window)


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("shape", [[10, 8], [8, 6], [6, 7]])
def test_output_shape_sets_the_pads(auto_pad, shape):
    x, weights = floats(1, 2, 3, 3), floats(2, 3, 3, 3)
    check_op("ConvTranspose", x, weights, strides=[3, 2], output_shape=shape, auto_pad=auto_pad)


def test_convolutions_of_many_tiles():
    check_op("Conv", floats(2, 40, 33, 31), floats(70, 40, 3, 3) / 16, floats(70), pads=[1, 1, 1, 1])
    check_op("ConvTranspose", floats(2, 40, 33, 31), floats(40, 20, 4, 4) / 16, floats(20), strides=[2, 2])


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_double_convolution_with_dilated_same_padding(op):
    x, weights = floats(1, 2, 7, 8).astype(np.float64) / 3, floats(2, 2, 3, 2).astype(np.float64) / 7
    pads = [2, 1, 2, 2]
    [same] = run_op(op, x, weights, auto_pad="SAME_UPPER", dilations=[2, 3])
    np.testing.assert_array_equal(same, run_op(op, x, weights, pads=pads, dilations=[2, 3])[0])
    check_reference(op, x, weights, pads=pads, dilations=[2, 3], tolerance=1e-13)


@pytest.mark.parametrize("seed", range(40))
def test_pools(seed):
    rng = random.Random(seed)
    lengths, window = random_window(rng, rng.randint(1, 3))
    x = floats(rng.randint(1, 2), rng.choice([1, 3, 19]), *lengths)
    window["ceil_mode"] = rng.randint(0, 1)
    check_op("MaxPool", x, outputs=2, storage_order=seed % 2, **window)
    check_op("AveragePool", x, count_include_pad=seed % 2, **window)
    check_op("LpPool", x, p=rng.randint(1, 3), **window)


@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 5), (1, 37, 4, 6), (2, 2, 3, 1, 4)])
def test_global_pools(op, shape):
    check_op(op, floats(*shape))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, np.float64])
def test_max_pool_types(dtype):
    x = np.random.default_rng(0).integers(-128, 128, (1, 2, 6, 7)).astype(dtype)
    check_op("MaxPool", x, outputs=2, kernel_shape=[3, 2], pads=[1, 1, 1, 0])


def test_empty_tensors():
    assert run_op("Conv", floats(0, 2, 5), floats(3, 2, 2))[0].shape == (0, 3, 4)
    assert run_op("MaxPool", floats(0, 2, 5), kernel_shape=[2])[0].shape == (0, 2, 4)
    bias = floats(3)
    np.testing.assert_array_equal(run_op("Conv", floats(1, 0, 2), floats(3, 0, 2), bias)[0].ravel(), bias)


@pytest.mark.parametrize(
    ("mention", "attributes"),
    [
        ("strides must be at least 1", {"strides": [1, 0]}),
        ("dilations must have 2 elements", {"dilations": [1]}),
        ("pads must be at least 0", {"pads": [0, -1, 0, 0]}),
        ("too large", {"pads": [2**62] * 4}),
        ("does not fit", {"dilations": [9, 1]}),
        ("kernel_shape has 2", {"kernel_shape": [2, 3]}),
        ("auto_pad", {"auto_pad": "FULL"}),
        ("0 groups", {"group": 0}),
        ("4 channels, but the weights expect 8", {"group": 2}),
    ],
)
def test_bad_convolutions(mention, attributes):
    check_refused(mention, "Conv", floats(1, 4, 5, 5), floats(2, 4, 3, 3), **attributes)


def test_bad_operands():
    check_refused("input 2 must have the shape", "Conv", floats(1, 4, 5), floats(2, 4, 3), floats(3))
    check_refused("the weights have 4", "Conv", floats(1, 4, 5), floats(2, 4, 3, 3))
    check_refused("pads are longer", "ConvTranspose", floats(1, 1, 2), floats(1, 1, 2), pads=[2, 2])
    check_refused("p must be at least 1", "LpPool", floats(1, 1, 4), kernel_shape=[2], p=0)
