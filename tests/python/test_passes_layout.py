"""Channels-last: how many Transposes are left, and that the ops between them were told of the new order."""

import numpy as np
import pytest
from formula import Formula


@pytest.fixture
def f():
    return Formula()


def squeeze_and_excite(f, x):
    return x * f.Sigmoid(f.convolve(f.Relu(f.convolve(f.GlobalAveragePool(x), 4, 2, 1)), 2, 4, 1))


def shuffle(f, x):
    height, width = x.dim(2), x.dim(3)
    return (
        x.reshape(x.dim(0), 2, 2, height, width).transpose(0, 2, 1, 3, 4).reshape(x.dim(0), -1, height, width)
    )


def quantized(f, x, scale, **axis):
    zero = np.full(np.shape(scale), 128, np.uint8)
    return f.DequantizeLinear(f.QuantizeLinear(x, scale, zero, **axis), scale, zero, **axis)


# Each keeps four channels.
BLOCKS = {
    "residual": lambda f, x: f.Relu(x + f.convolve(f.Relu(x), 4, 4)),
    "squeeze and excite": squeeze_and_excite,
    "dense excite": lambda f, x: (
        x * (f.ReduceMean(x, [2, 3], keepdims=0) @ f.weights(4, 4)).reshape(0, 4, 1, 1)
    ),
    "broadcasts": lambda f, x: f.PRelu(x, f.weights(4, 1, 1)) * f.input("width") + f.weights(1, 4, 1, 1),
    "split and concat": lambda f, x: f.Concat(*f.Split(x, [1, 3], axis=1, outputs=2)[::-1], axis=-3),
    "slice": lambda f, x: f.Slice(f.Slice(x, [1, 0], [9, 5], [-1, 2], [2, 1]), [0, 0, 1], [9, 9, 9]),
    "pad": lambda f, x: f.Pad(f.Pad(x, [0, 0, 1, 2, 0, 0, 3, 0], mode="edge"), [1, 2], 1.0, [3]),
    "resize": lambda f, x: f.Resize(x, None, np.array([1, 1, 2, 3], np.float32), mode="linear"),
    "resize by axes": lambda f, x: f.Resize(x, None, None, [5, 9], axes=[3, 2]),
    "u-net": lambda f, x: (
        x + f.Resize(f.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]), None, None, f.Shape(x))
    ),
    "reductions": lambda f, x: x - f.ReduceMax(x, [1]) * f.ReduceMean(x, [-1]),
    "softmax": lambda f, x: f.Softmax(x, axis=1),
    "instance normalization": lambda f, x: f.InstanceNormalization(x, f.weights(4), f.weights(4)),
    "shuffle": shuffle,
    "quantized": lambda f, x: quantized(f, x, np.array([0.3, 0.4, 0.5, 0.6], np.float32), axis=1),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_blocks_stay_in_the_layout(f, name):
    x = f.convolve(f.input("batch", 3, "height", "width"), 3, 4)
    assert f.work(f.convolve(BLOCKS[name](f, x), 4, 2))["Transpose"] == 2


def test_a_classifier_transposes_only_its_input(f):
    x = f.Relu(f.convolve(f.input("batch", 3, 8, 8), 3, 4))
    work = f.work(f.ReduceMean(x, [2, 3], keepdims=0) @ f.weights(4, 5))
    assert work == {"Transpose": 1, "Conv": 1, "Relu": 1, "GlobalAveragePool": 1, "MatMul": 1}


def test_a_channels_last_model_needs_none(f):
    x = f.input("batch", "height", "width", 4)
    for _ in range(2):
        x = f.Relu(x + f.convolve(x.transpose(0, 3, 1, 2), 4, 4).transpose(0, 2, 3, 1))
    assert "Transpose" not in f.optimized(x)


def test_an_activation_stays_next_to_its_convolution(f):
    x = f.Relu(f.convolve(f.input(1, 3, 8, 8), 3, 4))
    y = f.Resize(x, None, np.array([1, 1, 4, 4], np.float32))
    assert f.optimized(y) == ["Transpose", "Conv", "Relu", "Transpose", "Resize"]


def test_sinking_adds_no_transposes(f):
    y = f.input(4, 5).transpose(1, 0) + f.input(5, 4) + f.input(5, 4)
    assert f.work(y)["Transpose"] == 1


def test_quantized_groups_stay_whole(f):
    y = quantized(f, f.convolve(quantized(f, f.input(1, 3, 8, 8), 0.25), 3, 4), 0.5)
    ops = f.optimized(y)
    at = ops.index("Conv")
    assert ops[at - 1 : at + 2] == ["DequantizeLinear", "Conv", "QuantizeLinear"]


def test_max_pool_indices_keep_their_meaning(f):
    x = f.convolve(f.input(1, 3, 8, 8), 3, 4)
    assert "MaxPool" in f.optimized(*f.MaxPool(x, kernel_shape=[2, 2], outputs=2))
