"""Dense layers that share a step, and those large enough for Strassen's method."""

import numpy as np
import pytest
from binding import Program
from cpu_cases import check_cpu
from formula import Formula


@pytest.fixture
def f():
    return Formula()


def check(f, *outputs, kernels):
    check_cpu(lambda _: f.model(*outputs), f.feeds)
    assert [timing.kernel for timing in Program(f.model(*outputs), threads=1).profile(f.feeds)] == kernels


def layer(f, x, depth, columns):
    return x @ f.weights(depth, columns, low=-0.05, high=0.05) + f.weights(columns)


@pytest.mark.parametrize(
    ("rows", "kernel"), [(1, "dense"), (7, "dense"), (49, "strassen"), (301, "strassen")]
)
def test_layers_of_one_input_are_one_step(f, rows, kernel):
    x = f.Tanh(f.input(rows, 416))
    layers = layer(f, x, 416, 300), f.Relu(layer(f, x, 416, 5)), f.Gelu(layer(f, x, 416, 384))
    check(f, *layers, kernels=["elementwise", kernel])


def test_a_layer_whose_residual_comes_from_its_sibling_waits_for_it(f):
    x = layer(f, f.input(3, 8), 8, 8)
    check(f, layer(f, x, 8, 8) + layer(f, layer(f, x, 8, 8), 8, 8), kernels=["dense"] * 4)


def test_a_residual_is_overwritten_in_place(f):
    x = layer(f, f.input(64, 256), 256, 256)
    y = f.Relu(layer(f, f.Relu(layer(f, x, 256, 448)), 448, 256) + x)
    check(f, layer(f, y, 256, 2), kernels=["strassen"] * 3 + ["dense"])


def spoil_row(left, _right):
    left[3, 5] = np.nan


def enlarge_row(left, _right):
    left[3] *= 1e5


def enlarge_column(_left, right):
    right[:, 3] *= 1e5


def rescale_feature(left, right):
    left[:, 3] *= 1e5
    right[3] /= 1e5


@pytest.mark.parametrize("change", [spoil_row, enlarge_row, enlarge_column, rescale_feature])
def test_uneven_operands_keep_their_accuracy(f, change):
    left = f.random.normal(size=(64, 256)).astype(np.float32)
    right = f.random.normal(size=(256, 256)).astype(np.float32)
    change(left, right)
    (actual,) = Program(f.model(f.input(64, 256, data=left) @ right), threads=1).run(f.feeds).values()
    expected = left.astype(np.float64) @ right
    assert np.array_equal(np.isnan(actual), np.isnan(expected))
    assert np.nanmax(np.abs(actual - expected) / (np.abs(left) @ np.abs(right))) < 1e-6


def test_computed_weights_outlive_their_packing_if_they_have_other_readers(f):
    x = f.input(3, 64)
    alone, shared, viewed = (f.Neg(f.weights(64, 64)) for _ in range(3))
    outputs = x @ alone @ shared @ viewed, f.input(64, 64) + shared, f.input(4096) + viewed.reshape(-1)
    check_cpu(lambda _: f.model(*outputs), f.feeds)


@pytest.mark.parametrize("shift", range(4))
def test_constants_lie_at_any_alignment_in_their_file(f, shift):
    table = f.weights(64, 64)
    model = f.model(f.weights(64, 64) @ (f.input(64, 64) * table) - table)
    model.producer_name = "x" * (1 + shift)
    check_cpu(lambda _: model, f.feeds)
