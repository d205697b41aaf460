"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from binding import Program, RabbetError
from onnx import helper
from oracle import check_model, check_op, expected_outputs, floats, make_model, op_model
from recurrent_cases import GATES, operands, settings

every_op = pytest.mark.parametrize("op", GATES)
BOTH = "bidirectional"
ACTIVATIONS = ["Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh"]
ACTIVATIONS += ["HardSigmoid", "Elu", "Softsign", "Softplus"]


def answers(op, inputs, **attributes):
    return list(expected_outputs(*op_model(op, *inputs, **attributes)).values())


@every_op
@pytest.mark.parametrize("direction", ["forward", "reverse", BOTH])
@pytest.mark.parametrize("lengths", [None, [5, 1, 3], [2, 0, 4]])
@pytest.mark.parametrize("given", ["", "bhcp"])
def test_directions_and_lengths(op, direction, lengths, given):
    inputs = operands(op, directions=1 + (direction == BOTH), lengths=lengths, given=given)
    check_op(op, *inputs, **settings(op, direction=direction))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LSTM", {"input_forget": 1}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.4}),
        *((op, {"clip": 0.4}) for op in GATES),
    ],
)
def test_variants(op, attributes):
    check_op(op, *operands(op, directions=2, given="bhcp"), **settings(op, direction=BOTH, **attributes))


@pytest.mark.parametrize(("op", "count"), [("RNN", 1), ("GRU", 2), ("LSTM", 3)])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(op, count, name):
    parameters = {"activation_alpha": [0.3, 0.1, 0.2][:count], "activation_beta": [0.4, 0.6, 0.5][:count]}
    check_op(op, *operands(op, steps=2), **settings(op, activations=[name] * count, **parameters), atol=1e-4)


def test_activations_take_only_the_parameters_that_they_need():
    names = ["sigmoid", "LeakyRelu", "ScaledTanh", "HardSigmoid", "Tanh", "Elu"]
    attributes = settings(
        "LSTM", 6, BOTH, activations=names, activation_alpha=[0.3, 0.7], activation_beta=[2.0]
    )
    check_op("LSTM", *operands("LSTM", directions=2), **attributes)


@every_op
def test_batch_first(op):
    inputs = operands(op, directions=2, lengths=[5, 1, 3])
    sequence, *states = answers(op, inputs, **settings(op, direction=BOTH))
    expected = [sequence.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    turned = [item.swapaxes(0, 1) if slot in (0, 5, 6) else item for slot, item in enumerate(inputs)]
    check_op(op, *turned, expected=expected, **settings(op, direction=BOTH, layout=1))


@every_op
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-5), ("float16", 1e-2)])
def test_types_and_run_time_weights(op, dtype, tolerance):
    inputs = operands(op, weight=np.asarray)
    expected = [answer.astype(dtype) for answer in answers(op, inputs, **settings(op))]
    cast = [None if item is None else item.astype(dtype) for item in inputs]
    check_op(op, *cast, expected=expected, atol=tolerance, **settings(op))


@every_op
@pytest.mark.parametrize("opset", [1, 3, 7, 14, 22])
def test_opsets(op, opset):
    expected = answers(op, operands(op), **settings(op))
    attributes = {"output_sequence": 1} if opset < 7 else {}
    check_op(op, *operands(op), expected=expected, opset=opset, outputs=len(expected), **attributes)


@pytest.mark.parametrize("outputs", [["y"], ["", "h"], ["", "", "c"], ["y", "", "c"]])
def test_some_outputs(outputs):
    x, w, r = operands("LSTM", weight=np.asarray)[:3]
    node = helper.make_node("LSTM", ["x", "w", "r"], outputs, hidden_size=6)
    check_model(make_model([node], {"x": x}, filter(None, outputs), {"w": w, "r": r}), {"x": x})


@every_op
@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (2, 0)])
def test_empty(op, steps, batch):
    attributes = settings(op)
    states = [np.zeros((1, batch, 6), np.float32)] * (attributes["outputs"] - 1)
    expected = [np.zeros((steps, 1, batch, 6), np.float32), *states]
    check_op(op, *operands(op, steps, batch), expected=expected, **attributes)


@pytest.mark.parametrize("backend", ["portable", "cpu"])
@pytest.mark.parametrize(
    ("changes", "attributes", "message"),
    [
        ({0: floats(5, 3)}, {}, "input 0 must have the shape"),
        ({0: floats(5, 3, 7)}, {}, "input 1 must have the shape"),
        ({5: floats(1, 2, 6)}, {}, "input 5 must have the shape"),
        ({4: np.array([1, 6, 1], np.int32)}, {}, "from 0 to 5, but is 6"),
        ({4: np.array([1, -1, 1], np.int32)}, {}, "from 0 to 5, but is -1"),
        ({}, {"hidden": 7}, "input 1 must have the shape"),
        ({}, {"hidden": -6}, "hidden_size cannot be -6"),
        ({}, {"direction": "sideways"}, "cannot be 'sideways'"),
        ({}, {"layout": 2}, "layout must be 0 or 1"),
        ({}, {"clip": -1.0}, "clip must be positive"),
        ({}, {"activations": ["Tanh"]}, "must have 3 names, but has 1"),
        ({}, {"activations": ["Tanh", "Tanh", "Gelu"]}, "'Gelu' is not an activation"),
    ],
)
def test_refusals(backend, changes, attributes, message):
    inputs = [changes.get(slot, item) for slot, item in enumerate(operands("LSTM"))]
    model, feeds = op_model("LSTM", *inputs, **settings("LSTM", **attributes))
    with pytest.raises(RabbetError, match=message):
        Program(model, backend).run(feeds)
