"""Activations and normalizations, as exporters spell them out."""

import math

import numpy as np
import pytest
from formula import Formula

ROOT = math.sqrt(2 / math.pi)


def mean(f, x, axis=-1):
    return f.ReduceMean(x, [axis])


def pytorch_layer_norm(f, x, mean_axis=-1, variance_axis=-1):
    centered = x - mean(f, x, mean_axis)
    return centered / f.Sqrt(mean(f, f.Pow(centered, 2.0), variance_axis) + 1e-3) * f.weights(8) + f.weights(
        8
    )


def tensorflow_layer_norm(f, x):
    average = f.GlobalAveragePool(x)
    centered = x - average
    gain = f.Reciprocal(f.Sqrt(f.GlobalAveragePool(centered * centered) + 1e-3)) * f.weights(8)
    return x * gain + (f.weights(8) - average * gain)


SPELLINGS = [
    ("Gelu", lambda f, x: x * (f.Erf(x / math.sqrt(2)) + 1.0) * 0.5),
    ("Gelu", lambda f, x: (0.5 * x) * (1.0 + f.Erf(x * math.sqrt(0.5)))),
    ("Gelu", lambda f, x: x * (0.5 * (f.Erf(x / math.sqrt(2)) + 1.0))),
    ("Gelu", lambda f, x: 0.5 * x * (1.0 + f.Tanh(ROOT * (x + 0.044715 * f.Pow(x, 3.0))))),
    ("Gelu", lambda f, x: 0.5 * x * (1.0 + f.Tanh(x * ROOT * (1.0 + 0.044715 * x * x)))),
    ("Gelu", lambda f, x: 0.5 * (x * (1.0 + f.Tanh(ROOT * (x + 0.044715 * (x * (x * x))))))),
    ("Swish", lambda f, x: x * f.Sigmoid(x)),
    ("Swish", lambda f, x: f.Sigmoid(1.702 * x) * x),
    ("Mish", lambda f, x: x * f.Tanh(f.Softplus(x))),
    ("Mish", lambda f, x: x * f.Tanh(f.Log(f.Exp(x) + 1.0))),
    ("HardSwish", lambda f, x: x * f.HardSigmoid(x, alpha=1 / 6)),
    ("HardSwish", lambda f, x: x * f.Clip(x + 3.0, 0.0, 6.0) / 6.0),
    ("HardSwish", lambda f, x: x * (f.Min(f.Relu(x + 3.0), 6.0) * (1 / 6))),
    ("HardSigmoid", lambda f, x: f.Clip(x + 3.0, 0.0, 6.0) / 6.0),
    ("HardSigmoid", lambda f, x: f.Max(f.Min(x * 0.2 + 0.5, 1.0), 0.0)),
    ("Clip", lambda f, x: f.Min(f.Max(x, -0.5), 0.25)),
    ("LayerNormalization", pytorch_layer_norm),
    ("LayerNormalization", tensorflow_layer_norm),
    ("RMSNormalization", lambda f, x: f.weights(8) * (x * (1.0 / f.Sqrt(mean(f, f.Pow(x, 2.0)) + 1e-3)))),
    ("RMSNormalization", lambda f, x: x * f.Pow(mean(f, x * x) + 1e-3, -0.5)),
]

NEAR_MISSES = [
    ("Gelu", lambda f, x: x * (f.Erf(x / 1.41) + 1.0) * 0.5),
    ("Gelu", lambda f, x: x * (f.Erf(x / math.sqrt(2)) + 2.0) * 0.5),
    ("Gelu", lambda f, x: f.Neg(x) * (f.Erf(x / math.sqrt(2)) + 1.0) * 0.5),
    ("Gelu", lambda f, x: 0.5 * x * (1.0 + f.Tanh(ROOT * (x + 0.044715 * f.Pow(x, 2.0))))),
    ("Swish", lambda f, x: x * f.Sigmoid(x + 1.0)),
    ("Swish", lambda f, x: x * f.Sigmoid(x * np.full((1, 1, 1, 1), 2, np.float32))),
    ("HardSwish", lambda f, x: x * f.HardSigmoid(x)),
    ("HardSigmoid", lambda f, x: f.Clip(x + 3.0, 0.0, 5.0) / 6.0),
    ("Clip", lambda f, x: f.Max(f.Min(x, -0.5), 0.25)),
    ("LayerNormalization", lambda f, x: pytorch_layer_norm(f, x, mean_axis=1)),
    ("LayerNormalization", lambda f, x: pytorch_layer_norm(f, x, mean_axis=1, variance_axis=1)),
    ("RMSNormalization", lambda f, x: x / f.Sqrt(mean(f, f.Pow(x, 4.0)) + 1e-3)),
]


@pytest.mark.parametrize(("op", "spelling"), SPELLINGS)
def test_spellings_become_one_op(op, spelling):
    f = Formula()
    assert f.optimized(spelling(f, f.input("batch", "length", 8))) == [op]


@pytest.mark.parametrize(("op", "spelling"), NEAR_MISSES)
def test_near_misses_stay(op, spelling):
    f = Formula()
    assert op not in f.optimized(spelling(f, f.input("batch", "length", 8)))


def test_an_inner_value_that_is_an_output_is_kept():
    f = Formula()
    x = f.input("batch", 8)
    gate = f.Sigmoid(x)
    assert "Sigmoid" in f.optimized(x * gate, gate)


def test_float64_keeps_its_constants():
    f = Formula(np.float64)
    x = f.input("batch", 8)
    assert "Swish" not in f.optimized(x * f.Sigmoid(1.702 * x))


def test_group_normalization():
    f = Formula()
    x = f.input("batch", 6, "height", "width")
    groups = f.InstanceNormalization(x.reshape(0, 2, -1), f.weights(2), f.weights(2))
    work = f.work(f.Reshape(groups, f.Shape(x)) * f.weights(6, 1, 1) + f.weights(6, 1, 1))
    del work["Transpose"]
    assert work == {"GroupNormalization": 1}


@pytest.mark.parametrize(("floor", "is_recognized"), [(0.0, True), (0.9, False)])
def test_layer_norm_from_two_moments(floor, is_recognized):
    f = Formula()
    x = f.input("batch", "length", 12)
    mean = f.ReduceMean(x, [-1])
    variance = f.Max(floor, f.ReduceMean(x * x, [-1]) - mean * mean)
    y = (x - mean) * (f.Reciprocal(f.Sqrt(variance + 1e-6)) * f.weights(12)) + f.weights(12)
    assert (f.optimized(y) == ["LayerNormalization"]) == is_recognized
