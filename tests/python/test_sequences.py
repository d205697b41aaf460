"""Sequences and optionals."""

import command_line
import numpy as np
import onnx
import pytest
from binding import Program, RabbetError
from flow import COUNTERS, FLOATS, Flow
from onnx import helper
from oracle import assert_outputs, floats

ITEMS = [floats(2, 3), floats(0, 3), floats(1, 3), floats(4, 3)]
OPTIONALS = [
    (helper.make_optional_type_proto(FLOATS), floats(3)),
    (helper.make_optional_type_proto(helper.make_sequence_type_proto(FLOATS)), ITEMS),
]


@pytest.fixture
def f():
    return Flow()


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("position", [0, 2, -1, -4])
def test_editing_leaves_the_original(f, is_known, position):
    items = f.SequenceConstruct(*map(f.given, ITEMS)) if is_known else f.sequence_input(*ITEMS)
    place, x = position if is_known else f.given(position), f.input(5, 3)
    longer = f.SequenceInsert(f.SequenceInsert(items, x, place), x)
    shorter = f.SequenceErase(f.SequenceErase(longer, place))
    f.check(longer, shorter, f.SequenceAt(items, place), f.SequenceLength(shorter), f.Identity(items))


@pytest.mark.parametrize(
    ("split", "keepdims"), [(None, 0), (None, 1), (2, 1), (9, 1), ([1, 0, 4], 1), (np.int32([3, 2]), 1)]
)
@pytest.mark.parametrize("size", [5, "length"])
@pytest.mark.parametrize("is_constant", [False, True])
def test_splitting(f, split, keepdims, size, is_constant):
    sizes = split if is_constant or split is None else f.given(split)
    parts = f.SplitToSequence(f.input(2, size, 3), sizes, axis=-2, keepdims=keepdims)
    f.check(parts, f.SequenceAt(parts, -1), f.SequenceAt(parts, f.given(0)))


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (-1, 0), (0, 1), (1, 1), (-1, 1)])
@pytest.mark.parametrize("is_known", [False, True])
def test_joining(f, axis, new_axis, is_known):
    arrays = [floats(2, 3, seed=seed) for seed in range(3)]
    items = f.SequenceConstruct(*map(f.given, arrays)) if is_known else f.sequence_input(*arrays)
    f.check(f.ConcatFromSequence(items, axis=axis, new_axis=new_axis))


def test_known_sequences_dissolve(f):
    parts = f.SplitToSequence(f.input("batch", 6), 2, axis=1)
    edited = f.SequenceInsert(f.SequenceErase(parts, 0), f.Relu(f.SequenceAt(parts, 0)))
    ops = f.check(f.ConcatFromSequence(edited, axis=0), f.SequenceLength(edited)).ops()
    assert not [op for op in ops if "Sequence" in op]


def test_the_rank_of_items_survives_a_loop(f):
    x = f.input(2, 4)
    items = f.loop(f.given(3), None, [f.SequenceEmpty()], lambda _, done: (True, f.SequenceInsert(done, x)))
    joined = f.ConcatFromSequence(items, axis=0, new_axis=1)
    ranks = [f.Size(f.Shape(value)) for value in (joined, f.SequenceAt(items, 1))]
    assert f.check(*ranks).ops() == []


def test_appending_in_a_branch_of_a_loop_does_not_copy(f):
    """Copying the sequence on each trip would move half a terabyte."""
    x, trips = f.input(64), 50_000

    def body(trip, items):
        return True, f.branch(f.Less(trip, 5), lambda: items, lambda: f.SequenceInsert(items, x))

    assert f.run(f.SequenceLength(f.loop(trips, None, [f.SequenceEmpty()], body))) == [trips - 5]


def test_editing_in_a_loop_spares_what_others_read(f):
    start, x = f.SequenceInsert(f.sequence_input(*ITEMS), f.input(1, 3)), f.input(2, 3)

    def body(trip, queue, previous):
        item = f.SequenceAt(start, f.Mod(trip, 5)) * f.ReduceSum(x + f.Cast(trip, to=1))
        return True, f.SequenceErase(f.SequenceInsert(f.SequenceInsert(queue, item), x, 1), 0), queue

    f.check(*f.loop(11, None, [start, start], body))


def test_map(f):
    offset = f.input(3)
    body = f.graph(lambda a, b, scale: (a * scale + b + offset, f.Shape(a)), [FLOATS] * 3)
    body.output[0].type.CopyFrom(FLOATS)
    body.output[1].type.tensor_type.elem_type = onnx.TensorProto.INT64
    items = f.sequence_input(*ITEMS)
    f.check(*f.SequenceMap(items, items, f.input(3), body=body, outputs=2), others=[{items: []}])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda f, s: f.SequenceAt(s, 4), "position 4 is out of range for a sequence of length 4"),
        (lambda f, s: f.SequenceInsert(s, 1.0, -5), "position -5 is out of range"),
        (lambda f, s: f.SequenceInsert(s, 1), "a sequence of float32 cannot take int64"),
        (lambda f, s: f.SequenceErase(f.SequenceEmpty()), "out of range for a sequence of length 0"),
        (lambda f, s: f.ConcatFromSequence(s, axis=1), r"item 1 has the shape \[0, 3\]"),
        (lambda f, s: f.ConcatFromSequence(f.SequenceEmpty(), axis=0), "the sequence is empty"),
        (lambda f, s: f.SplitToSequence(f.input(4), 0), "must be positive"),
        (
            lambda f, s: f.SplitToSequence(f.SequenceAt(s, 0), f.input("length", data=np.array([3, -1]))),
            "add up to 2",
        ),
        (lambda f, s: f.SequenceLength(f.input(4)), "must be a sequence, but is float32"),
        (lambda f, s: f.Relu(s), "list"),
        (lambda f, s: f.OptionalGetElement(f.Optional(type=FLOATS)), "has no value"),
    ],
)
def test_misuse(f, make, message):
    with pytest.raises(RabbetError, match=message):
        f.run(make(f, f.sequence_input(*ITEMS)))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (floats(3), "must be a list of float32"),
        (None, "not optional"),
        ([np.int64(1)], "item 0: the type must be float32"),
        ([floats(3), np.int64(1)], "item 1 is int64"),
    ],
)
def test_bad_lists_as_inputs(f, value, message):
    items = f.sequence_input()
    with pytest.raises(RabbetError, match=message):
        Program(f.model(f.SequenceLength(items))).run({items.name: value})


@pytest.mark.parametrize(("kind", "value"), OPTIONALS)
def test_optional_inputs_and_outputs(f, kind, value):
    optional = f.typed_input(kind, value)
    has_value = f.OptionalHasElement(optional)
    copy = f.branch(
        has_value,
        lambda: f.Optional(f.OptionalGetElement(optional)),
        lambda: f.Optional(type=kind.optional_type.elem_type),
    )
    program = Program(f.model(has_value, copy))
    for feeds in [{}, f.feeds, {optional.name: None}]:
        given = feeds.get(optional.name)
        assert_outputs(program.run(feeds), {has_value.name: given is not None, copy.name: given})


@pytest.mark.parametrize("start", [None, floats(3)])
def test_a_loop_may_fill_an_optional(f, start):
    x = f.given(floats(3))

    def body(_, going, state):
        return going, f.branch(
            f.OptionalHasElement(state), lambda: f.OptionalGetElement(state) + x, lambda: x
        )

    graph = f.graph(body, [*COUNTERS, OPTIONALS[0][0]])
    graph.output[1].type.CopyFrom(FLOATS)
    [y] = f.run(f.Neg(f.Loop(3, None, f.typed_input(OPTIONALS[0][0], start), body=graph)))
    np.testing.assert_allclose(y, floats(3) * (-3 if start is None else -4), rtol=1e-6)


def test_the_command_writes_an_array_for_each_item(f, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = f.SplitToSequence(np.arange(3), 2)
    onnx.save(f.model(parts), "model.onnx")
    written = {name: array.tolist() for name, array in command_line.outputs("model.onnx").items()}
    assert written == {f"{parts.name}.0": [0, 1], f"{parts.name}.1": [2]}
    assert "a list of 2 tensors" in command_line.rabbet("run", "model.onnx").stdout
