"""Batch normalization, scales and shifts folded into the weights before them."""

import numpy as np
import pytest
from formula import Formula

CHANNELS = 6

# Each gives the layer's output, and the shape of a constant with an element for each of its channels.
LAYERS = {
    "Conv": lambda f: (
        f.Conv(f.input("batch", 4, 5, 6), f.weights(6, 2, 3, 1), f.weights(6), group=2),
        (6, 1, 1),
    ),
    "ConvTranspose": lambda f: (
        f.ConvTranspose(f.input("batch", 4, 3, 3), f.weights(4, 3, 2, 2), group=2),
        (6, 1, 1),
    ),
    "Gemm": lambda f: (
        f.Gemm(f.input("batch", 4), f.weights(6, 4), f.weights(6), transB=1, alpha=0.5, beta=2.0),
        (6,),
    ),
    "MatMul": lambda f: (f.input("batch", 4) @ f.weights(4, 6), (1, 6)),
}


def batch_normalization(f, x):
    scale, bias, mean = (f.weights(CHANNELS) for _ in range(3))
    return f.BatchNormalization(x, scale, bias, mean, f.weights(CHANNELS, low=0.5, high=2), epsilon=0.01)


@pytest.mark.parametrize("op", LAYERS)
def test_everything_per_channel_is_folded(op):
    f = Formula()
    y, shape = LAYERS[op](f)
    y = batch_normalization(f, y) * f.weights(*shape) + f.weights(*shape)
    y = (f.weights(*shape) - y) / f.weights(*shape, low=1, high=2) - 0.5
    work = f.work(y)
    del work["Transpose"]
    assert work == {"Gemm" if op == "MatMul" else op: 1}


def test_a_batched_matmul_keeps_one_add():
    f = Formula()
    y = (f.input("batch", "length", 64) @ f.weights(64, 48) + f.weights(48)) * f.weights(48) + 1.0
    assert f.optimized(y) == ["MatMul", "Add"]


@pytest.mark.parametrize(
    ("op", "change"),
    [
        ("Mul", lambda f, y: y * f.weights(6)),
        ("Add", lambda f, y: y + f.weights(6, 3, 1)),
        ("Add", lambda f, y: y + f.weights(1, 1, 6, 1, 1)),
        ("Div", lambda f, y: f.weights(6, 1, 1) / (y + 9.0)),
        ("Div", lambda f, y: y / np.arange(6, dtype=np.float32).reshape(6, 1, 1)),
    ],
)
def test_other_arithmetic_stays(op, change):
    f = Formula()
    assert op in f.optimized(change(f, LAYERS["Conv"](f)[0]))


def test_an_output_with_other_readers_is_kept():
    f = Formula()
    y, _ = LAYERS["Conv"](f)
    work = f.work(y, batch_normalization(f, y))
    assert (work["Conv"], work["BatchNormalization"]) == (1, 1)


def test_shared_weights_are_not_changed():
    f = Formula()
    weights = f.weights(6, 64, 3, 3, low=-0.1, high=0.1)
    outputs = [batch_normalization(f, f.Conv(f.input(1, 64, 4, 4), weights)) for _ in range(2)]
    assert "BatchNormalization" not in f.optimized(*outputs, f.Conv(f.input(1, 64, 4, 4), weights))
