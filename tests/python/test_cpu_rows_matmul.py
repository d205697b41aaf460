"""Products of two run-time operands on the CPU back end."""

import itertools

import pytest
from cpu_cases import check_node, check_nodes
from onnx.helper import make_node
from oracle import floats

SHAPES = [
    ((3, 50, 33), (3, 33, 70)),
    ((2, 1, 7, 9), (5, 9, 20)),
    ((4, 80, 20), (20, 19)),
    ((300, 64), (2, 64, 130)),
    ((20, 900), (900, 300)),
    ((6, 1, 40), (6, 40, 300)),
    ((2, 700), (700, 515)),
    ((3, 500, 40), (3, 40, 1)),
    ((3, 50, 40), (40,)),
    ((40,), (3, 40, 50)),
    ((40,), (40,)),
    ((2, 5, 1), (2, 1, 6)),
    ((5, 0), (0, 6)),
    ((1, 0), (0, 6)),
    ((0, 5, 4), (4, 6)),
]


@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_shapes(left, right):
    kernel = "matmul" if all(left) else None
    check_node(kernel, "MatMul", floats(*left), floats(*right, seed=1), atol=2e-4, oracle="portable")


@pytest.mark.parametrize(("rows", "columns"), [(1, 40), (170, 1), (170, 37), (3, 4)])
@pytest.mark.parametrize("flips", list(itertools.product([0, 1], repeat=2)))
def test_gemm(rows, columns, flips):
    left, right = (
        floats(*(rows, 50)[:: 1 - 2 * flips[0]]),
        floats(*(50, columns)[:: 1 - 2 * flips[1]], seed=1),
    )
    check_node("matmul", "Gemm", left, right, transA=flips[0], transB=flips[1], alpha=0.5, atol=1e-4)


@pytest.mark.parametrize("left", [(0, 2, 1, 3), (0, 1, 3, 2), (2, 0, 3, 1)])
@pytest.mark.parametrize("right", [(0, 2, 3, 1), (1, 0, 2, 3), (3, 1, 2, 0)])
@pytest.mark.parametrize("rows", [2, 30])
def test_takes_transposes(left, right, rows):
    def before(shape, perm):
        return floats(*(shape[perm.index(axis)] for axis in range(4)))

    nodes = [
        make_node("Transpose", ["a"], ["left"], perm=left),
        make_node("Transpose", ["b"], ["right"], perm=right),
        make_node("MatMul", ["left", "right"], ["y"]),
    ]
    feeds = {"a": before((2, 3, rows, 17), left), "b": before((2, 3, 17, 21), right)}
    check_nodes(nodes, feeds, ["transpose", "matmul"] if right[0] == 3 else ["matmul"])


@pytest.mark.parametrize("residual", [(3, 40, 50), (3, 1, 50)])
def test_takes_a_tail(residual):
    nodes = [
        make_node("MatMul", ["a", "b"], ["product"]),
        make_node("Add", ["product", "bias"], ["biased"]),
        make_node("Add", ["biased", "residual"], ["sum"]),
        make_node("Tanh", ["sum"], ["y"]),
    ]
    feeds = {"a": floats(3, 40, 9), "b": floats(3, 9, 50), "residual": floats(*residual)}
    check_nodes(nodes, feeds, ["matmul"] if residual[1] > 1 else None, {"bias": floats(50)})
