"""Folding, dead code, common subexpressions, and the rewrites that remove or merge nodes."""

import numpy as np
import pytest
from binding import Program
from formula import Formula
from onnx import TensorProto, ValueInfoProto, helper


@pytest.fixture
def f():
    return Formula()


def test_constants_fold_and_dead_code_goes(f):
    x = f.input("batch", 2, 96)
    f.Exp(x)
    assert f.optimized(x @ f.Tanh(f.weights(80, 96).transpose(1, 0))) == ["MatMul"]


def test_a_large_fill_is_left_to_run_time(f):
    assert "Expand" in f.optimized(f.input(1) + f.Expand(1.0, [2048, 1024]))


def test_equal_nodes_are_merged_and_others_are_not(f):
    x = f.input("batch", 4)
    terms = [f.Elu(x + 2.0, alpha=alpha) for alpha in (0.5, 0.5, 0.25)]
    assert f.work(f.Concat(*terms, axis=0)) == {"Add": 1, "Elu": 2, "Concat": 1}


NO_OPS = {
    "identity": lambda f, x: f.Identity(x),
    "cast": lambda f, x: f.Cast(x, to=TensorProto.FLOAT),
    "cast up and back": lambda f, x: f.Cast(f.Cast(x, to=TensorProto.DOUBLE), to=TensorProto.FLOAT),
    "reshape and back": lambda f, x: x.reshape(0, 12).reshape(0, 3, 4),
    "transpose and back": lambda f, x: x.transpose(1, 2, 0).transpose(2, 0, 1),
    "slice": lambda f, x: f.Slice(x, [0], [99], [2]),
    "pad": lambda f, x: f.Pad(x, [0] * 6),
    "expand": lambda f, x: f.Expand(x, [3, 1]),
    "concat": lambda f, x: f.Concat(x, axis=1),
    "one": lambda f, x: 1.0 * x / 1.0,
}

NEAR_NO_OPS = {
    "Cast": lambda f, x: f.Cast(f.Cast(x, to=TensorProto.INT64), to=TensorProto.FLOAT),
    "Slice": lambda f, x: f.Slice(x, [-1], [-99], [2], [-1]),
    "Pad": lambda f, x: f.Pad(x, [0, 0, 1, 0, 0, -1]),
    "Mul": lambda f, x: x * np.ones((1, 1, 1, 1), np.float32),
    "Div": lambda f, x: 1.0 / x,
}


@pytest.mark.parametrize("name", NO_OPS)
def test_no_ops_go(f, name):
    assert f.optimized(f.Relu(NO_OPS[name](f, f.input("batch", 3, 4)))) == ["Relu"]


@pytest.mark.parametrize("op", NEAR_NO_OPS)
def test_near_no_ops_stay(f, op):
    assert op in f.optimized(NEAR_NO_OPS[op](f, f.input("batch", 3, 4)))


def test_outputs_survive_as_inputs_constants_and_twins(f):
    x = f.input("batch", 4)
    assert f.optimized(f.Identity(x), f.Neg(f.weights(3)), f.Relu(x), f.Relu(x)) == ["Relu"]


def test_a_computed_target_becomes_constant(f):
    x = f.input("batch", "length", 12)
    assert f.optimized(x.reshape(x.dim(0), x.dim(1), 3, 4)) == ["Reshape"]


def test_a_target_that_swaps_open_dimensions_stays_computed(f):
    x = f.input("batch", "length", 12)
    assert "Shape" in f.optimized(x.reshape(x.dim(1), x.dim(0), 12))


def test_a_reshape_still_takes_an_empty_batch(f):
    x = f.input("batch", 3, "length", data=np.zeros((0, 3, 5), np.float32))
    assert f.optimized(x.reshape(x.dim(0), x.dim(2) * [3]))


def test_a_transpose_of_unit_axes_is_a_reshape(f):
    assert f.optimized(f.input("batch", 1, 4).transpose(1, 0, 2)) == ["Reshape"]


def test_transposes_cancel_across_a_reshape(f):
    x = f.input("batch", 3, 4, 5)
    assert f.optimized(x.transpose(0, 3, 1, 2).reshape(0, 5, 12).transpose(0, 2, 1)) == ["Reshape"]


def test_shape_reads_through_a_transpose(f):
    assert "Transpose" not in f.optimized(f.Shape(f.input("batch", "length", 4).transpose(2, 1, 0)))


def test_gemm_takes_a_transpose(f):
    assert f.optimized(f.input("batch", 4) @ f.input(3, 4).transpose(1, 0)) == ["Gemm"]


@pytest.mark.parametrize(
    ("pads", "fill", "mode", "stays"),
    [
        ([0, 0, 1, 0, 0, 0, 2, 1], 0.0, "constant", False),
        ([0, 0, 1, 0, 0, 0, 2, 1], 1.0, "constant", True),
        ([0, 0, 1, 0, 0, 0, 2, 1], 0.0, "reflect", True),
        ([0, 0, -1, 0, 0, 0, 2, 1], 0.0, "constant", True),
        ([1, 0, 1, 0, 0, 0, 2, 1], 0.0, "constant", True),
    ],
)
def test_conv_takes_zero_padding(f, pads, fill, mode, stays):
    padded = f.Pad(f.input("batch", 3, "height", "width"), pads, fill, mode=mode)
    assert ("Pad" in f.optimized(f.convolve(padded, 3, 4))) == stays


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [ValueInfoProto(name=nodes[-1].output[0])])


def test_an_if_on_a_known_shape_is_opened(f):
    x = f.input("batch", 1, 4)
    y = f.If(
        f.Equal(x.dim(1), [1]),
        then_branch=branch(helper.make_node("Relu", [x.name], ["a"])),
        else_branch=branch(helper.make_node("Neg", [x.name], ["b"])),
    )
    assert f.optimized(y) == ["Relu"]


@pytest.mark.parametrize("condition", [False, True])
def test_branches_get_folded_constants(f, condition):
    x = f.input("batch", 64)
    weights = f.Neg(f.weights(64, 64))
    y = f.If(
        f.input(data=np.array(condition)),
        then_branch=branch(helper.make_node("MatMul", [x.name, weights.name], ["a"])),
        else_branch=branch(
            helper.make_node("Identity", [x.name], ["b"]), helper.make_node("Neg", ["b"], ["c"])
        ),
    )
    assert f.optimized(y)[0] == "If"


def test_long_chains_are_merged(f):
    y = f.input(4, 6)
    for _ in range(3000):
        y = f.Identity(y.reshape(6, 4).reshape(4, 6))
    assert Program(f.model(f.Relu(y))).ops() == ["Relu"]


def test_tied_weights_are_not_copied(f):
    table = f.weights(80, 64)
    x = f.Gather(table, f.input("batch", "length", data=np.arange(10).reshape(2, 5)))
    assert f.work(x @ table.transpose(1, 0))["Gemm"] == 1


def test_rows_are_multiplied_without_flattening(f):
    x = f.input("batch", "length", 4)
    y = f.Gemm(x.reshape(-1, 4), f.weights(4, 3), f.weights(3))
    assert f.optimized(y.reshape(x.dim(0), x.dim(1), 3)) == ["MatMul", "Add"]
    assert "Gemm" in f.optimized(y.reshape(x.dim(1), x.dim(0), 3))
