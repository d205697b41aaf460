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
@pytest.mark.parametrize("shape", [(3, 50, 131), (2, 5000, 3), (9, 31, 10), (1, 1, 1), (2, 0, 3)])
def test_softmax(shape, axis, op):
    check_node("softmax" if all(shape) else None, op, floats(*shape) * 9, axis=axis)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_of_special_numbers(axis, op):
    x = floats(21, 21)
    x[1, 2], x[3, 4], x[5, 6], x[7], x[9, 10] = np.nan, np.inf, -np.inf, -np.inf, 1e30
    check_node("softmax", op, x, axis=axis, oracle="portable")


def channel_norm_parameters(op, channels):
    parameters = {"scale": floats(channels), "bias": floats(channels, seed=1)}
    if op == "BatchNormalization":
        parameters |= {"mean": floats(channels, seed=2), "variance": np.abs(floats(channels, seed=3)) + 0.1}
    return parameters


@pytest.mark.parametrize("op", ["BatchNormalization", "InstanceNormalization", "GroupNormalization"])
@pytest.mark.parametrize("shape", [(2, 12, 37, 41), (1, 150, 9, 9), (3, 3, 2, 2), (2, 6, 1, 5)])
@pytest.mark.parametrize("after_pooling", [False, True])
def test_channel_norms(op, shape, after_pooling):
    parameters = channel_norm_parameters(op, shape[1])
    groups = {"num_groups": 3} if op == "GroupNormalization" else {}
    # Pooling draws its neighbours into the layout with channels last.
    first = (
        make_node("MaxPool", ["x"], ["t"], kernel_shape=[1, 2])
        if after_pooling
        else make_node("Abs", ["x"], ["t"])
    )
    nodes = [first, make_node(op, ["t", *parameters], ["n"], **groups), make_node("Elu", ["n"], ["y"])]
    check_nodes(nodes, {"x": floats(*shape) + 3}, constants=parameters, atol=1e-4)
    check_nodes(nodes, {"x": floats(*shape) + 3} | parameters, atol=1e-4)


@pytest.mark.parametrize("shape", [(70, 33), (5, 1, 9), (9,)])
def test_batch_norm_of_low_rank(shape):
    parameters = channel_norm_parameters("BatchNormalization", shape[1] if len(shape) > 1 else 1)
    check_node("batch norm", "BatchNormalization", floats(*shape), *parameters.values(), oracle="portable")


@pytest.mark.parametrize("op", ["Sum", "Mean", "L1", "L2", "SumSquare", "Max", "Min"])
@pytest.mark.parametrize("axes", [[-1], [0], [1, 2], [2, 3], [0, 1, 2, 3], [0, 2]])
@pytest.mark.parametrize("width", [2, 45])
def test_reductions(op, axes, width):
    x = floats(3, 1, 700, width)
    # A mean over an image becomes pooling.
    kernel = None if op == "Mean" and axes in ([1, 2], [2, 3]) else "reduce"
    options = {"oracle": "portable", "keepdims": len(axes) % 2, "atol": 1e-4}
    check_node(kernel, f"Reduce{op}", x, constant(axes), **options)
    x[0, 0, 5, 1], x[1, 0, 699, -1], x[2, 0, 0, 0] = np.nan, np.inf, -np.inf
    check_node(kernel, f"Reduce{op}", x, constant(axes), **options)
    if kernel:
        check_node(None, f"Reduce{op}", floats(3, 1, 0, 5), constant(axes), **options)
