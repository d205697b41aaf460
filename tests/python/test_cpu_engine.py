"""What the CPU back end fuses, and that fusing, views and working in place change no answer."""

import numpy as np
import pytest
from onnx.helper import make_node
from oracle import assert_outputs, check_model, expected_outputs, floats, make_model

CHANNELS = 20
IMAGE = floats(2, CHANNELS, 9, 11)
CONSTANTS = {
    "dense": floats(CHANNELS, CHANNELS) / 4,
    "full": floats(CHANNELS, CHANNELS, 3, 3) / 12,
    "depthwise": floats(CHANNELS, 1, 3, 3) / 3,
    "bias": floats(CHANNELS),
    "slopes": floats(CHANNELS, 1, 1),
    "low": np.float32(-0.5),
    "high": np.float32(0.7),
    "flat": np.array([-1]),
    "rows": np.array([-1, CHANNELS]),
}


def node(op, inputs, output, **attributes):
    return make_node(op, inputs.split(), [output], name=output, **attributes)


def convolve(weights, source, output):
    groups = CHANNELS if weights == "depthwise" else 1
    return node("Conv", f"{source} {weights}", output, group=groups, pads=[1] * 4)


def steps(nodes, feeds, outputs=("y",), **options):
    """Checks the model, and returns the nodes of each step that the CPU back end ran."""
    program = check_model(make_model(nodes, feeds, outputs, CONSTANTS, **options), feeds)
    return [set(timing.nodes) for timing in program.profile(feeds) if timing.backend == "cpu"]


def are_fused(names, found):
    return any(set(names.split()) <= step for step in found)


ACTIVATIONS = [
    ("Relu", "", {}),
    ("Clip", "low high", {}),
    ("Clip", "low", {}),
    ("LeakyRelu", "", {"alpha": 0.2}),
    ("PRelu", "slopes", {}),
    ("PRelu", "high", {}),
    ("Elu", "", {"alpha": 0.6}),
    ("Selu", "", {}),
    ("Sigmoid", "", {}),
    ("HardSigmoid", "", {"alpha": 0.3, "beta": 0.4}),
    ("HardSwish", "", {}),
    ("Tanh", "", {}),
    ("Gelu", "", {}),
    ("Gelu", "", {"approximate": "tanh"}),
    ("Softplus", "", {}),
    ("Mish", "", {}),
]


@pytest.mark.parametrize("weights", ["full", "depthwise"])
@pytest.mark.parametrize(("op", "parameters", "attributes"), ACTIVATIONS)
def test_a_residual_and_an_activation_fuse_in_either_order(weights, op, parameters, attributes):
    head = [convolve("depthwise", "x", "r"), convolve(weights, "r", "a")]
    before = [node("Add", "r a", "b"), node(op, f"b {parameters}", "c", **attributes)]
    after = [node(op, f"a {parameters}", "b", **attributes), node("Add", "b r", "c")]
    for tail in before, after:
        assert are_fused("a b c", steps([*head, *tail, convolve("depthwise", "c", "y")], {"x": IMAGE}))


def test_a_dense_layer_takes_its_bias_residual_and_activation():
    nodes = [node("MatMul", "x dense", "a"), node("Add", "bias a", "b"), node("Add", "b x", "c")]
    assert are_fused("a b c y", steps([*nodes, node("Tanh", "c", "y")], {"x": floats(2, 5, CHANNELS)}))


def test_a_residual_may_be_made_after_the_layer_that_takes_it():
    nodes = [node("MatMul", "x dense", "a"), node("Sigmoid", "x", "b"), node("MatMul", "b dense", "c")]
    nodes += [node("Add", "a c", "d"), node("MatMul", "d dense", "y")]
    assert are_fused("a d", steps(nodes, {"x": floats(7, CHANNELS)}))


@pytest.mark.parametrize("outputs", [("y", "a"), ("y", "z")])
def test_a_value_that_others_need_is_not_fused_away(outputs):
    nodes = [node("MatMul", "x dense", "a"), node("Relu", "a", "y"), node("Sigmoid", "a", "z")]
    assert not are_fused("a y", steps(nodes, {"x": floats(7, CHANNELS)}, outputs))


@pytest.mark.parametrize("outputs", [("y",), ("y", "view"), ("y", "late")])
def test_a_residual_is_overwritten_only_when_nothing_else_needs_it(outputs):
    nodes = [node("MatMul", "x dense", "r"), node("Reshape", "r flat", "view"), node("Relu", "r", "a")]
    nodes += [node("MatMul", "a dense", "b"), node("Add", "b r", "y")]
    nodes += [node("Reshape", "y flat", "c"), node("Mul", "c view", "late")]
    assert are_fused("b y", steps(nodes, {"x": floats(50, CHANNELS)}, outputs))


@pytest.mark.parametrize("order", ["before", "after"])
def test_an_open_residual_may_turn_out_to_broadcast(order):
    nodes = [node("MatMul", "x dense", "a")]
    if order == "before":
        nodes += [node("Add", "a r", "b"), node("Tanh", "b", "y")]
    else:
        nodes += [node("Tanh", "a", "b"), node("Add", "b r", "y")]
    feeds = {"x": floats(2, 3, CHANNELS), "r": floats(2, 3, CHANNELS, seed=1)}
    model = make_model(nodes, feeds, ["y"], CONSTANTS, open_dims=True)
    program = check_model(model, feeds)
    for x, r in [
        ((2, 3), (1, 3, CHANNELS)),
        ((1, 3), (4, 1, CHANNELS)),
        ((2, 3), (2, 3, 1)),
        ((1, 3), (0, 3, 1)),
    ]:
        feeds = {"x": floats(*x, CHANNELS), "r": floats(*r, seed=1)}
        assert_outputs(program.run(feeds), expected_outputs(model, feeds))
    assert are_fused("a b y", [set(timing.nodes) for timing in program.profile(feeds)])


def test_views_of_inputs_and_of_outputs_are_outputs():
    nodes = [node("Reshape", "x rows", "a"), node("MatMul", "a dense", "y")]
    nodes += [node("Reshape", "y flat", "b"), node("Flatten", "y", "c", axis=0)]
    for outputs in ("a", "b"), ("b", "c"), ("c", "y", "b", "a"):
        assert are_fused("y", steps(nodes, {"x": floats(3, 2, CHANNELS)}, outputs, open_dims=True))


def test_layers_may_share_weights_in_different_ways():
    nodes = [node("MatMul", "x dense", "a"), node("Gemm", "a dense", "b", transB=1)]
    nodes += [node("Gemm", "b dense", "c", alpha=0.5), node("MatMul", "c dense", "y")]
    assert len(steps(nodes, {"x": floats(3, CHANNELS)})) == 4
