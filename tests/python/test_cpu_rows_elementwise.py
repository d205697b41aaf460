"""Chains of elementwise ops on the CPU back end."""

import numpy as np
import pytest
from cpu_cases import check_node, check_nodes
from onnx.helper import make_node
from oracle import constant, floats

SPECIAL = np.array([0, -0.0, 0.5, -1.5, 2.5, 30, -100, np.inf, -np.inf, np.nan], np.float32)
UNARY = [
    "Neg",
    "Abs",
    "Floor",
    "Ceil",
    "Round",
    "Reciprocal",
    "Sqrt",
    "Exp",
    "Log",
    "Erf",
    "Softsign",
    "Relu",
    "Sigmoid",
    "Tanh",
    "Elu",
    "HardSigmoid",
]


@pytest.mark.parametrize("op", UNARY)
def test_unary(op):
    check_node("elementwise", op, np.append(floats(1500), SPECIAL), oracle="portable")


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu"])
def test_binary_on_special_numbers(op):
    check_node("elementwise", op, np.tile(SPECIAL[:, None], len(SPECIAL)), SPECIAL, oracle="portable")


@pytest.mark.parametrize("exponent", [2, 3, 4, -1, 0.5, -0.5])
def test_powers(exponent):
    power = constant([[exponent]], np.float32)
    check_node("elementwise", "Pow", np.append(floats(99), SPECIAL), power, oracle="portable")


@pytest.mark.parametrize(
    "shape", [(2, 9, 11, 3), (3, 5, 40, 300), (2, 1, 3, 2500), (3, 70, 50, 16), (2, 0, 3, 4)]
)
@pytest.mark.parametrize("seed", range(6))
def test_any_broadcast(shape, seed):
    generator = np.random.default_rng(seed)

    def operand(number):
        return floats(*np.where(generator.random(4) < 0.6, shape, 1)[generator.integers(2) :], seed=number)

    nodes = [
        make_node("Sub", ["a", "b"], ["difference"]),
        make_node("Mul", ["c", "difference"], ["product"]),
        make_node("Where", ["mask", "product", "d"], ["y"]),
    ]
    feeds = {name: operand(number) for number, name in enumerate("abcd")}
    check_nodes(nodes, feeds | {"mask": operand(4) > 0})


def test_branches_that_join_make_one_pass():
    nodes = [
        make_node("Add", ["x", "bias"], ["sum"]),
        make_node("Abs", ["z"], ["size"]),
        make_node("Tanh", ["sum"], ["left"]),
        make_node("Max", ["sum", "size"], ["right"]),
        make_node("Sub", ["left", "right"], ["joined"]),
        make_node("Mul", ["joined", "sum"], ["y"]),
    ]
    feeds = {"x": floats(50, 100), "z": floats(50, 100, seed=1)}
    check_nodes(nodes, feeds, ["elementwise"], {"bias": floats(100)})
    check_nodes(nodes, feeds, constants={"bias": floats(100)}, outputs=["y", "left"])


def test_a_gate_is_computed_once_for_each_channel():
    nodes = [make_node("Sigmoid", ["gate"], ["open"]), make_node("Mul", ["x", "open"], ["y"])]
    check_nodes(nodes, {"x": floats(2, 9, 9, 24), "gate": floats(2, 1, 1, 24)}, ["elementwise"] * 2)


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(seed):
    generator = np.random.default_rng(seed)
    feeds = {f"x{i}": floats(*[(7, 300), (300,), (7, 1)][i % 3], seed=i) for i in range(1 + seed)}
    names, nodes = list(feeds), []
    for i in range(45):
        op = generator.choice(["Add", "Sub", "Max", "Min", "Tanh", "Neg"])
        others = [] if op in ("Tanh", "Neg") else [generator.choice(names if i % 2 else list(feeds))]
        nodes.append(make_node(op, [generator.choice(names[-2:]), *others], [f"v{i}"]))
        names.append(f"v{i}")
    check_nodes(nodes, feeds, outputs=["v20", "v44"], atol=1e-4)


def test_booleans_as_numbers():
    nodes = [make_node("Cast", ["mask"], ["ones"], to=1), make_node("Mul", ["x", "ones"], ["y"])]
    check_nodes(nodes, {"x": floats(40, 70), "mask": floats(40, 70, seed=1) > 0}, ["elementwise"])


@pytest.mark.parametrize("op", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"])
def test_comparisons(op):
    check_node("elementwise", op, np.tile(SPECIAL, 300)[:, None], SPECIAL, oracle="portable")


def test_conditions_stay_in_the_chain():
    nodes = [
        make_node("Greater", ["x", "low"], ["above"]),
        make_node("Equal", ["labels", "classes"], ["hot"]),
        make_node("Not", ["hot"], ["cold"]),
        make_node("And", ["above", "cold"], ["both"]),
        make_node("Or", ["both", "mask"], ["either"]),
        make_node("Where", ["either", "x", "low"], ["y"]),
    ]
    # As floats, these would be NaN, zeros of either sign, and neighbours that round alike.
    classes = np.array([-1, 0, -(2**31), 0x7F800001, 2**30, 2**30 + 1], np.int32)
    feeds = {
        "x": floats(600, 6),
        "labels": np.tile(classes, 100)[:, None],
        "mask": floats(600, 6, seed=1) > 1,
    }
    check_nodes(nodes, feeds, ["elementwise"], {"low": np.float32(-1), "classes": classes})
