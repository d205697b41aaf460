"""The normalizations and softmax on the CPU back end."""

import numpy as np
import pytest
from cpu_cases import check_node, check_nodes
from onnx.helper import make_node
from oracle import constant, floats


@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 130, 384), -1), ((5, 7), 1), ((3, 9, 11), 1), ((2, 70001), -1)]
)
def test_layer_norm(shape, axis):
    x, scale, bias = floats(*shape), floats(*shape[axis:], seed=1), floats(*shape[axis:], seed=2)
    options = {"axis": axis, "oracle": "portable"}
    check_node("layer norm", "LayerNormalization", x, constant(scale), constant(bias), **options)
    check_node("layer norm", "LayerNormalization", x, scale, epsilon=0.1, **options)
    check_node("rms norm", "RMSNormalization", x, constant(scale), **options)


def test_layer_norm_far_from_zero():
    x = floats(4, 768) + 1000
    check_node("layer norm", "LayerNormalization", x, constant(floats(768)), oracle="portable", atol=5e-4)


@pytest.mark.parametrize(
    ("op", "kernel"), [("LayerNormalization", "layer norm"), ("RMSNormalization", "rms norm")]
)
def test_takes_the_residual(op, kernel):
    nodes = [make_node("Add", ["x", "residual"], ["sum"]), make_node(op, ["sum", "scale"], ["y"])]
    feeds = {"x": floats(40, 100), "residual": floats(40, 100, seed=1)}
    check_nodes(nodes, feeds, [kernel], {"scale": floats(100)})
    check_nodes(nodes, feeds, ["elementwise", kernel], {"scale": floats(100)}, outputs=["y", "sum"])


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", [(3, 50, 131), (2, 5000, 3), (1, 1, 1), (2, 0, 3)])
def test_softmax(shape, axis, op):
    check_node("softmax" if all(shape) else None, op, floats(*shape) * 9, axis=axis)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_special_numbers(axis, op):
    x = floats(21, 21)
    x[1, 2], x[3, 4], x[5, 6], x[7], x[9, 10] = np.nan, np.inf, -np.inf, -np.inf, 1e30
    check_node("softmax", op, x, axis=axis, oracle="portable")
