"""Control flow, state, recurrent layers, Fourier transforms and lists, converted and then run by LiteRT."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import recurrent_cases
from ai_edge_litert.interpreter import Interpreter
from binding import Program
from command_line import rabbet, refusal
from flow import Flow
from litert import LiteRT, options
from oracle import assert_outputs, expected_outputs, floats
from test_state import assign, net_with, read, running_sum

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def interpreters(path):
    """With LiteRT's own kernels alone, and with its default delegate."""
    content = Path(path).read_bytes()
    delegating = LiteRT(content)
    delegating.interpreter = Interpreter(model_content=content)
    return [LiteRT(content, reference=False), delegating]


def check(f, *outputs, others=(), judge=expected_outputs):
    """Each of `others` changes some terms' feeds. The first come again last, as nothing may linger."""
    model = f.model(*outputs)
    onnx.save(model, "model.onnx")
    rabbet("convert", "model.onnx", "out.tflite")
    runners = [*interpreters("out.tflite"), Program("out.tflite")]
    for changes in [{}, *others, {}]:
        feeds = f.feeds | {term.name: np.asarray(value) for term, value in changes.items()}
        expected = judge(model, feeds)
        for runner in runners:
            assert_outputs(runner.run(feeds), expected)


def portable(model, feeds):
    """For what ONNX Runtime lacks."""
    return Program(model, "portable").run(feeds)


def refused(f, *outputs):
    onnx.save(f.model(*outputs), "model.onnx")
    message = refusal("convert", "model.onnx", "out.tflite")
    assert not Path("out.tflite").exists()
    return message


# ---- If and Loop ----


def test_if_with_captures_constants_and_different_shapes():
    f = Flow()
    x, flag = f.input("batch", 3), f.given(True)
    results = f.branch(flag, lambda: [x * 2.0, x], lambda: [f.Concat(x, x, axis=0), f.term(floats(1, 3))])
    check(f, *results, others=[{flag: False}, {x: floats(4, 3)}])


def test_branch_that_is_invalid_for_the_shapes_of_a_run():
    f = Flow()
    x = f.input("batch", 3)
    y = f.branch(f.Equal(x.dim(0), [1]), lambda: f.Squeeze(x, [0]), lambda: f.ReduceSum(x, [0], keepdims=0))
    check(f, y, others=[{x: floats(1, 3)}])


def test_failing_branch_fails_only_when_it_runs():
    f = Flow()
    x, flag = f.input(2, 3), f.given(True)
    check(f, f.branch(flag, lambda: x + 1.0, lambda: x.reshape(5, 1)))
    with pytest.raises(RuntimeError):
        interpreters("out.tflite")[0].run(f.feeds | {flag.name: np.array(False)})


def test_loop_of_known_trips():
    f = Flow()
    x, rows = f.input(3), f.input(4, 3)
    check(f, *f.loop(np.int64(4), None, [x], lambda i, a: [f.term(True), a + f.Gather(rows, i), a * x, i]))


def test_loop_of_counted_trips_and_of_none():
    f = Flow()
    x, count = f.input(2, 3), f.given(np.int64(3))
    results = f.loop(count, None, [x], lambda _, a: [f.term(True), a + x, a])
    check(f, *results, others=[{count: np.int64(0)}, {count: np.int64(7)}], judge=portable)


def test_loop_that_grows_until_its_condition_fails():
    f = Flow()
    x, limit = f.input("length"), f.given(np.int64(30))

    def body(_, grown):
        longer = f.Concat(grown, x, axis=0)
        return [f.Less(f.Size(longer), limit), longer, x * f.ReduceSum(longer)]

    check(f, *f.loop(None, f.given(True), [x], body), others=[{limit: np.int64(1)}, {x: floats(8)}])


def test_nested_regions_that_swap_what_they_carry():
    f = Flow()
    x, y = f.input(3), f.input(3, data=floats(3, seed=1))

    def body(i, a, b):
        chosen = f.branch(f.Less(i, np.int64(2)), lambda: a + y, lambda: a * x)
        return [f.term(True), b, a, f.loop(i, None, [chosen], lambda _, c: [f.term(True), c - y])]

    check(f, *f.loop(f.given(np.int64(5)), None, [x, y], body))


def test_loop_over_quantized_rows():
    f = Flow()
    scaling = (0.05, np.int8(3))
    columns = f.QuantizeLinear(f.input("length", 3), *scaling).transpose(1, 0)
    stack = f.loop(np.int64(3), None, [], lambda i: [f.term(True), f.Gather(columns, i)])
    check(f, f.DequantizeLinear(stack, *scaling))


# ---- State ----


def check_optimized(net):
    Path("model.tflite").write_bytes(net.serialize())
    rabbet("convert", "model.tflite", "out.tflite", "--optimize")
    original = LiteRT(net.serialize())
    runners = [*interpreters("out.tflite"), Program("out.tflite")]
    for _ in range(4):
        expected = original.run(net.main.feeds)
        for runner in runners:
            assert_outputs(runner.run(net.main.feeds), expected)


def test_variables_keep_their_first_values_and_last_from_run_to_run():
    check_optimized(running_sum())


def test_variables_that_swap_and_grow():
    net = net_with(a=[1, 2, 3], b=[4, 5, 6], history=[0])
    main = net.main
    a, b = read(main, "a"), read(main, "b")
    assign(main, "a", b)
    assign(main, "b", a)
    news = main.op("ADD", a, floats(3))
    longer = main.op("CONCATENATION", read(main, "history", ()), news, table=options("Concatenation"))
    assign(main, "history", longer)
    main.give(longer)
    check_optimized(net)


# ---- Recurrent layers ----

LAYERS = {
    "one step": ({"steps": 1}, {}),
    "bare": ({"given": ""}, {"direction": "reverse"}),
    "lengths": ({"directions": 2, "lengths": [5, 0, 2], "given": "bhcp"}, {"direction": "bidirectional"}),
    "clip": ({}, {"clip": 0.5}),
}


def check_layer(op, sizes, attributes, dims=None, **keywords):
    f = Flow()
    x, *rest = recurrent_cases.operands(op, weight=f.term, **sizes)
    rest = [f.given(each) if isinstance(each, np.ndarray) else each for each in rest]
    x = f.input(*(dims or x.shape), data=x)
    others = [{x: floats(7, 2, 4)}, {x: floats(1, 1, 4)}] if dims else []
    results = getattr(f, op)(x, *rest, **recurrent_cases.settings(op, **attributes))
    check(f, *results, others=others, **keywords)


@pytest.mark.parametrize("op", recurrent_cases.GATES)
@pytest.mark.parametrize("case", LAYERS)
def test_recurrent_layers(op, case):
    check_layer(op, *LAYERS[case])


@pytest.mark.parametrize("op", recurrent_cases.GATES)
def test_recurrent_layers_with_open_dimensions(op):
    check_layer(op, {"directions": 2, "given": "b"}, {"direction": "bidirectional"}, ("length", "batch", 4))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"]}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["ScaledTanh", "Elu", "Affine"], "activation_alpha": [0.5, 0.7, 0.9]}),
        (
            "LSTM",
            {"activations": ["Softplus", "LeakyRelu", "ThresholdedRelu"], "activation_alpha": [0.2, 0.1]},
        ),
    ],
)
def test_recurrent_attributes(op, attributes):
    check_layer(op, {}, attributes, judge=portable)


def test_batch_first_layout():
    sizes = {"steps": 2, "batch": 2, "directions": 2}
    check_layer("LSTM", sizes, {"direction": "bidirectional", "layout": 1}, judge=portable)


# ---- Fourier transforms ----


@pytest.mark.parametrize(
    ("shape", "length", "axis", "attributes"),
    [
        ((2, 10, 1), None, 1, {}),
        ((7, 3, 2), 12, 0, {}),
        ((2, 9, 2), 6, -2, {"inverse": 1}),
        ((2, 6, 2), None, 1, {"inverse": 1, "onesided": 1}),
        ((2, 6, 2), 11, 1, {"inverse": 1, "onesided": 1}),
        ((2, 50, 3, 1), 64, 1, {"onesided": 1}),
    ],
)
def test_dft(shape, length, axis, attributes):
    f = Flow()
    length = None if length is None else np.int64(length)
    check(f, f.DFT(f.input(*shape), length, np.int64(axis), **attributes), judge=portable)


@pytest.mark.parametrize("length", [12, 64])
def test_stft_of_an_open_signal(length):
    f = Flow()
    x = f.input("batch", "length", 1, data=floats(2, 100, 1))
    y = f.STFT(x, np.int64(9), np.hanning(length).astype(np.float32))
    check(f, y, others=[{x: floats(1, 73, 1)}], judge=portable)


# ---- Lists ----


def test_sequences_of_known_items():
    f = Flow()
    x, index = f.input(4, 3), f.given(np.int64(2))
    rows = f.SequenceErase(f.SequenceInsert(f.SplitToSequence(x), f.input(1, 3), np.int64(1)), np.int64(-2))
    stacked = f.ConcatFromSequence(rows, axis=-1, new_axis=1)
    check(f, stacked, f.SequenceAt(rows, index), f.SequenceLength(rows), others=[{index: np.int64(-1)}])


def test_loop_that_fills_a_sequence_is_unrolled():
    f = Flow()
    x, flag = f.input("batch", 3), f.given(True)

    def body(_, items):
        total = f.branch(flag, lambda: f.ConcatFromSequence(items, axis=0), lambda: x)
        return [f.term(True), f.SequenceInsert(items, total + 1.0)]

    items = f.loop(np.int64(3), None, [f.SequenceConstruct(x)], body)
    check(f, f.ConcatFromSequence(items, axis=0), others=[{flag: False}])


@pytest.mark.parametrize("new_axis", [0, 1])
def test_loop_that_appends_carries_the_concatenation(new_axis):
    f = Flow()
    x, count = f.input("batch", 3), f.given(np.int64(3))

    def body(i, items):
        return [f.term(True), f.SequenceInsert(items, x * f.Cast(i, to=onnx.TensorProto.FLOAT))]

    items = f.loop(count, None, [f.SequenceEmpty() if new_axis else f.SequenceConstruct(x)], body)
    check(f, f.ConcatFromSequence(items, axis=-1, new_axis=new_axis), others=[{count: np.int64(1)}])


def test_optional_of_a_known_item():
    f = Flow()
    optional = f.Optional(f.input(3))
    check(f, f.OptionalGetElement(optional), f.OptionalHasElement(optional))


def test_what_only_a_run_can_tell_is_refused():
    f = Flow()
    x = f.input("batch", "length", 1)
    message = refused(f, f.ConcatFromSequence(f.SequenceErase(f.SplitToSequence(x)), axis=0), f.DFT(x))
    assert "SplitToSequence into an open" in message
    assert "DFT of an open length" in message
