"""The CPU back end's recurrent layers, in each of the ways that it walks them."""

import itertools

import numpy as np
import pytest
from cpu_cases import check_node, check_nodes
from onnx import helper
from oracle import floats
from recurrent_cases import operands, settings

BOTH = "bidirectional"
every_cell = pytest.mark.parametrize(
    ("op", "attributes"), [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
)


def check_layer(op, hidden, direction="forward", attributes=None, **sizes):
    inputs = operands(op, hidden=hidden, directions=1 + (direction == BOTH), **sizes)
    check_node("recurrent", op, *inputs, opset=21, **settings(op, hidden, direction, **(attributes or {})))


@every_cell
@pytest.mark.parametrize(("batch", "hidden"), [(1, 1), (2, 16), (4, 19), (5, 8), (23, 40)])
def test_tiles(op, attributes, batch, hidden):
    check_layer(op, hidden, BOTH, attributes, batch=batch)


@every_cell
@pytest.mark.parametrize(
    ("steps", "lengths"), [(1, None), (2, None), (7, None), (7, [4]), (7, [5]), (7, [0]), (7, [3, 6])]
)
def test_looking_ahead(op, attributes, steps, lengths):
    check_layer(op, 101, BOTH, attributes, steps=steps, batch=len(lengths or [0]), lengths=lengths)


@every_cell
@pytest.mark.parametrize(("direction", "lengths"), [("forward", [4]), ("reverse", [2, 4, 4]), (BOTH, [3])])
def test_threads_share_a_large_step(op, attributes, direction, lengths):
    hidden = {"RNN": 650, "GRU": 370, "LSTM": 330}[op]
    check_layer(op, hidden, direction, attributes, steps=4, batch=len(lengths), lengths=lengths)


@every_cell
def test_ragged_batch(op, attributes):
    check_layer(op, 24, BOTH, attributes, steps=30, batch=9, lengths=[30, 30, 29, 7, 7, 0, 1, 30, 12])


@pytest.mark.parametrize("batch", [1, 3])
def test_unusual_gates(batch):
    attributes = {"clip": 0.9, "input_forget": 1, "activations": ["HardSigmoid", "Softsign", "Elu"]}
    check_layer("LSTM", 50, "reverse", attributes, batch=batch, given="bhcp")


@every_cell
def test_run_time_weights(op, attributes):
    check_layer(op, 21, BOTH, attributes, given="bhcp", weight=np.asarray)


@pytest.mark.parametrize("perm", [(*order, 3) for order in itertools.permutations(range(3))][1:])
def test_transposes_are_free(perm):
    x, w, r = operands("LSTM", directions=2, weight=np.asarray)[:3]
    nodes = [
        helper.make_node("Transpose", ["x"], ["turned"], perm=[1, 0, 2]),
        helper.make_node("LSTM", ["turned", "w", "r"], ["states", "h"], hidden_size=6, direction=BOTH),
        helper.make_node("Transpose", ["states"], ["y"], perm=perm),
    ]
    check_nodes(nodes, {"x": x}, ["recurrent"], {"w": w, "r": r}, ("y", "h"), opset=21)


def test_layers_share_weights_only_when_packed_alike():
    x, w, r, b = operands("GRU", size=6, weight=np.asarray)[:4]
    nodes = [
        helper.make_node(
            "GRU", [source, "w", "r", "b"], ["", result], hidden_size=6, linear_before_reset=late
        )
        for source, result, late in [("x", "first", 0), ("first", "second", 1), ("second", "y", 0)]
    ]
    check_nodes(nodes, {"x": x}, ["recurrent"] * 3, {"w": w, "r": r, "b": b}, opset=21)


def test_saturated_gates():
    inputs = operands("LSTM", hidden=20)
    inputs[0] = floats(5, 3, 4) * 1e4
    check_node("recurrent", "LSTM", *inputs, opset=21, **settings("LSTM", 20))


def test_quantized_weights():
    x, w, r = operands("LSTM", weight=np.asarray)[:3]
    nodes = [helper.make_node("DequantizeLinear", [f"{name}_codes", "scale"], [name]) for name in "wr"]
    nodes.append(helper.make_node("LSTM", ["x", "w", "r"], ["y"], hidden_size=6))
    codes = {"w_codes": (w * 50).astype(np.int8), "r_codes": (r * 50).astype(np.int8)}
    check_nodes(nodes, {"x": x}, ["recurrent"], {**codes, "scale": np.float32(0.02)}, opset=21)
