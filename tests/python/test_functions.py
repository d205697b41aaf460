"""A model's own functions."""

import command_line
import numpy as np
import onnx
import pytest
from binding import INVALID, UNSUPPORTED, Program, RabbetError
from onnx import parser
from oracle import check_model, floats

X = floats(2, 3, 4)


def model_of(body, *functions):
    """Each function is its text, or that and its header's own entries."""
    text = (
        '<ir_version: 10, opset_import: ["" : 21, "own" : 1]> main (float[2, 3, 4] x) => (y) {' + body + "}"
    )
    for function in functions:
        definition, header = (function, "") if isinstance(function, str) else function
        imports = "" if "opset_import" in header else ', opset_import: ["" : 21, "own" : 1]'
        text += f'<domain: "own"{imports}{header}> {definition}'
    return parser.parse_model(text)


def test_attributes_pass_through_nested_calls():
    model = model_of(
        "a = own.Outer<slope = 0.5>(x) b = own.Outer(a) y = own.Inner(b)",
        "Outer <slope: float = 2.0> (x) => (y) { t = own.Inner<alpha: float = @slope>(x) y = Add(t, x) }",
        "Inner <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }",
    )
    expected = np.where(X < 0, X * 1.5 * 3 * 0.01, X * 4).astype(np.float32)
    check_model(model, {"x": X}, {"y": expected})


def test_overloads():
    model = model_of(
        "a = own.F:negate(x) y = own.F(a)",
        ("F (x) => (y) { y = Neg(x) }", ', overload: "negate"'),
        "F (x) => (y) { y = Relu(x) }",
    )
    check_model(model, {"x": X}, {"y": np.maximum(-X, 0)})


def test_a_function_has_its_own_opsets():
    old = ("F (x) => (y) { y = ReduceMax<axes = [1]>(x) }", ', opset_import: ["" : 13]')
    check_model(model_of("y = own.F(x)", old), {"x": X}, {"y": X.max(1, keepdims=True)})


def test_inputs_may_be_omitted_even_where_a_branch_reads_them():
    function = """F (x, low, high) => (y, rest) {
        given = OptionalHasElement(high)
        y = If(given) <then_branch = g () => (a) { a = Clip(x, low, high) },
                       else_branch = g () => (b) { b = Abs(x) }>
        rest = Neg(low) }"""
    body = 'one = Constant<value_float = 1.0>() a = own.F(x, "", one) y = own.F(a)'
    check_model(model_of(body, function), {"x": X}, {"y": np.abs(np.minimum(X, 1))})


def test_unsupported_ops_in_functions_are_listed_with_the_rest(tmp_path):
    model = model_of(
        "a = own.F(x) b = own.F(a) y = own.Third(b)",
        "F (x) => (y) { a = own.First(x) y = own.G(a) }",
        "G (x) => (y) { y = own.Second(x) }",
        "Unused (x) => (y) { y = own.Fourth(x) }",
    )
    with pytest.raises(
        RabbetError, match=r"own.Third \(1 node\), own.First \(1 node\) and own.Second \(1 node\)$"
    ):
        Program(model)
    onnx.save(model, tmp_path / "model.onnx")
    assert sorted(command_line.report("inspect", tmp_path / "model.onnx")["unsupported"]) == ["F", "Third"]


def doubling(depth, calls):
    body = " ".join(f"v{i + 1} = own.F{{0}}(v{i})" for i in range(calls))
    levels = [f"F{level + 1} (v0) => (v{calls}) {{ {body.format(level)} }}" for level in range(depth)]
    return model_of(f"y = own.F{depth}(x)", *reversed(levels), "F0 (x) => (y) { y = Neg(x) }")


@pytest.mark.parametrize(
    ("model", "status", "message"),
    [
        (model_of("y = own.F(x)", "F (x) => (y) { y = own.F(x) }"), INVALID, "call themselves"),
        (doubling(500, 1), INVALID, "nested more than 64 deep"),
        (doubling(50, 2), UNSUPPORTED, "expand to more than"),
        (model_of("y = own.F(x, x)", "F (x) => (y) { y = Neg(x) }"), INVALID, "has 1 inputs"),
        (model_of("y = own.F(x)", *["F (x) => (y) { y = Neg(x) }"] * 2), INVALID, "defined twice"),
        (
            model_of("y = own.F(x)", "F (x) => (inner) { inner = Softmax<axis = 7>(x) }"),
            INVALID,
            r"node 'y' \(F\): node 'inner' \(Softmax\): axis 7",
        ),
    ],
    ids=["recursive", "deep", "vast", "inputs", "twice", "invalid"],
)
def test_bad_functions(model, status, message):
    with pytest.raises(RabbetError, match=message) as caught:
        Program(model)
    assert caught.value.status == status


def test_a_profile_names_the_call():
    timings = Program(doubling(3, 1)).profile({"x": X})
    assert [timing.nodes for timing in timings] == [["y"]]
