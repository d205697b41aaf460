"""Convolutions that the CPU back end runs by Winograd's method."""

import numpy as np
import pytest
from binding import Program
from cpu_cases import check_node, check_nodes
from onnx.helper import make_node
from oracle import constant, expected_outputs, floats, make_model


def weights(*shape):
    return (floats(*shape, seed=1) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def kernels_of(program, feeds):
    return [timing.kernel for timing in program.profile(feeds)]


@pytest.mark.parametrize("seed", range(16))
def test_shapes(seed):
    random = np.random.default_rng(seed)
    kernel = [(3, 3), (3, 3), (3, 3), (5, 5), (1, 3), (3, 1), (3,), (5,)][seed % 8]
    channels, filters = random.choice([96, 101, 128], 2)
    size = random.integers(20, 30, 2) if len(kernel) == 2 else [random.integers(200, 300)]
    x = floats(random.integers(1, 3), channels, *size)
    w, bias = constant(weights(filters, channels, *kernel)), constant(floats(filters))
    pads = random.integers(0, 4, 2 * len(kernel)).tolist()
    dilations = random.choice([1, 1, 2, 3], len(kernel)).tolist()
    check_node(None, "Conv", x, w, bias, pads=pads, dilations=dilations, atol=3e-5)


@pytest.mark.parametrize("activation", ["Relu", "HardSwish", "Sigmoid"])
@pytest.mark.parametrize("residual_is_last", [False, True])
def test_the_whole_tail_is_fused(activation, residual_is_last):
    tail = [make_node("Add", ["sums", "skip"], ["t"]), make_node(activation, ["t"], ["last"])]
    if residual_is_last:
        tail = [make_node(activation, ["sums"], ["t"]), make_node("Add", ["t", "skip"], ["last"])]
    nodes = [
        make_node("Transpose", ["x"], ["skip"], perm=[0, 3, 1, 2]),
        make_node("Conv", ["skip", "w", "b"], ["sums"], pads=[1] * 4),
        *tail,
        make_node("Transpose", ["last"], ["y"], perm=[0, 2, 3, 1]),
    ]
    constants = {"w": weights(70, 70, 3, 3), "b": floats(70)}
    check_nodes(nodes, {"x": floats(2, 19, 22, 70)}, ["winograd"], constants, atol=3e-5)


def test_an_open_size_may_turn_out_tiny():
    node = make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)
    model = make_model(
        [node], {"x": floats(1, 64, 8, 8)}, ["y"], {"w": weights(64, 64, 3, 3)}, open_dims=True
    )
    program = Program(model, threads=2)
    for size in [(1, 1), (2, 37), (41, 3)]:
        feeds = {"x": floats(1, 64, *size)}
        np.testing.assert_allclose(program.run(feeds)["y"], expected_outputs(model, feeds)["y"], atol=3e-5)
        assert "winograd" in kernels_of(program, feeds)


def test_accuracy_with_weights_like_trained_ones():
    """Heavy tails, scales that differ by filter as a folded normalization's do, and inputs far from 0."""
    random = np.random.default_rng(0)
    nodes, constants = [], {}
    for layer in range(8):
        w = random.standard_t(3, (64, 64, 3, 3)) * random.lognormal(0, 1, (64, 1, 1, 1))
        constants[f"w{layer}"] = (w * np.sqrt(2 / 576) / w.std()).astype(np.float32)
        nodes.append(make_node("Conv", [f"x{layer}", f"w{layer}"], [f"s{layer}"], pads=[1] * 4))
        nodes.append(make_node("Relu", [f"s{layer}"], [f"x{layer + 1}"]))
    feeds = {"x0": random.uniform(0, 255, (1, 64, 28, 28)).astype(np.float32)}
    model = make_model(nodes, feeds, ["x8"], constants)
    program = Program(model)
    expected = expected_outputs(model, feeds)["x8"]
    assert kernels_of(program, feeds).count("winograd") == 8
    assert np.abs(program.run(feeds)["x8"] - expected).max() < 1e-5 * np.abs(expected).max()
