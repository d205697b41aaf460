"""The options that cut and fix a model."""

import numpy as np
import pytest
from binding import Program, RabbetError
from onnx.helper import make_node
from oracle import floats, make_model

X = floats(2, 3)


def chain(first="Neg", last="Abs"):
    nodes = [
        make_node(first, ["x"], ["negated"]),
        make_node("Add", ["negated", "offset"], ["shifted"]),
        make_node(last, ["shifted"], ["y"]),
    ]
    return make_model(nodes, {"x": X}, ["y"], {"offset": np.float32(1)}, open_dims=True)


def test_what_follows_the_outputs_is_dropped_before_it_is_refused():
    outputs = Program(chain(last="Unheard"), outputs=["shifted", "x"]).run({"x": X})
    assert list(outputs) == ["shifted", "x"]
    np.testing.assert_array_equal(outputs["shifted"], 1 - X)


def test_an_inner_value_becomes_an_input_with_its_inferred_type():
    program = Program(chain(), inputs=["negated"])
    np.testing.assert_array_equal(program.run({"negated": X})["y"], np.abs(X + 1))
    with pytest.raises(RabbetError, match="no input 'x'"):
        program.run({"x": X})


def test_a_constant_becomes_an_input_beside_the_others():
    outputs = Program(chain(), inputs=["offset"]).run({"x": X, "offset": np.float32(5)})
    np.testing.assert_array_equal(outputs["y"], np.abs(5 - X))


@pytest.mark.parametrize("options", [{"shapes": {"x": (2, -1)}}, {"dims": {"x_0": 2}}])
def test_a_fixed_dimension_is_enforced(options):
    program = Program(chain(), **options)
    assert program.run({"x": floats(2, 9)})["y"].shape == (2, 9)
    with pytest.raises(RabbetError, match=r"must be \[2, \?\]"):
        program.run({"x": floats(3, 9)})


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (chain(), {"outputs": ["Shiftd"]}, "the nearest is 'shifted'"),
        (chain(), {"dims": {"batch": 1}}, "no dimension named 'batch'; it has 'x_0' and 'x_1'"),
        (chain(), {"shapes": {"y": (1,)}}, "no input 'y'; it has 'x'"),
        (chain(), {"shapes": {"x": (1,)}}, r"cannot be given \[1\]"),
        (chain(first="Unheard"), {"inputs": ["negated"]}, "does not tell the type of 'negated'"),
        (chain("Unheard", "Unseen"), {}, r"Unheard \(1 node\) and Unseen \(1 node\)"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(RabbetError, match=message):
        Program(model, **options)
