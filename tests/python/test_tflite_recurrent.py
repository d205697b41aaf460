"""TFLite's and Circle's recurrent ops, with the state that they keep from run to run."""

from itertools import count
from pathlib import Path

import numpy as np
import onnx
import pytest
from binding import Program, RabbetError
from command_line import rabbet
from litert import (
    NONE,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    TANH,
    LiteRT,
    Net,
    Tensor,
    check_net,
    fed,
    fixed,
    op_net,
    options,
    serialize,
)
from oracle import BACKENDS, assert_outputs, constant, expected_outputs, op_model

BATCH, STEPS, DEPTH, UNITS, WIDTH = 2, 5, 6, 16, 7
SIGN_BIT = 5
ACTIVATIONS = [NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT]
HYBRIDS = [
    {"storage": np.int8},
    {"storage": np.uint8},
    {"storage": np.int8, "asymmetric_quantize_inputs": True},
]


def describe(value):
    return "-".join(map(str, value)) if isinstance(value, dict) else None


class Maker:
    """Seeded operands. With `storage`, matrices are quantized."""

    def __init__(self, storage=None):
        self.seeds = count()
        self.storage = storage

    def reals(self, *shape):
        return np.random.default_rng(next(self.seeds)).uniform(-1, 1, shape).astype(np.float32)

    def vector(self, size):
        return fixed(self.reals(size))

    def integers(self, shape, dtype, most, **keywords):
        return fixed(np.round(self.reals(*shape) * most), dtype, **keywords)

    def weights(self, *shape):
        if self.storage is None:
            return fixed(self.reals(*shape) / 2)
        steps = np.round(self.reals(*shape) * 127).astype(np.int8)
        return fixed(steps.view(self.storage), scale=0.004 + self.reals(1)[0] / 1000)

    def sequence(self, time_major):
        steps = self.reals(STEPS, BATCH, DEPTH)
        return fed(steps if time_major else steps.swapaxes(0, 1).copy())


def state(width, dtype=np.float32, **keywords):
    return Tensor(dtype, (BATCH, width), is_variable=True, **keywords)


def check(net, **keywords):
    """Three runs, and the first again after a reset."""
    program = check_net(net, runs=3, **keywords)
    program.reset()
    assert_outputs(program.run(net.main.feeds), Program(net.serialize()).run(net.main.feeds), 0, 0)
    return program


def check_against_other_layout(net, twin):
    """For the forms that LiteRT gets right in only one layout."""
    oracle, programs = LiteRT(twin.serialize()), [Program(net.serialize(), backend) for backend in BACKENDS]
    for _ in range(3):
        expected = {name: y.swapaxes(0, 1) for name, y in oracle.run(twin.main.feeds).items()}
        for program in programs:
            assert_outputs(program.run(net.main.feeds), expected)


# ---- LSTM ----


class Cell:
    """One direction's operands. What the keywords leave over are the op's options."""

    def __init__(
        self, make, coupled=False, peepholes=False, projection=0, norm=False, diagonal=False, **rest
    ):
        self.make, self.coupled, self.options = make, coupled, {"fused_activation_function": TANH, **rest}
        self.width = width = WIDTH if projection else UNITS
        self.parameters = [
            *self.gates(lambda: make.weights(UNITS, DEPTH)),
            *self.gates(lambda: make.vector(UNITS) if diagonal else make.weights(UNITS, width)),
            *self.gates(lambda: make.weights(UNITS) if peepholes else None)[:3],
            *self.gates(lambda: make.vector(UNITS)),
            make.weights(width, UNITS) if projection else None,
            make.vector(width) if projection == 2 else None,
        ]
        self.states = [state(width), state(UNITS)]
        self.norms = self.gates(lambda: make.vector(UNITS)) if norm else []

    def gates(self, one):
        return [None if self.coupled else one(), one(), one(), one()]

    def operands(self):
        return self.parameters + self.states + self.norms


def sequence_lstm(storage=None, **keywords):
    make = Maker(storage)
    cell = Cell(make, **keywords)
    table = options("UnidirectionalSequenceLSTM", **cell.options)
    table.diagonalRecurrentTensors = keywords.get("diagonal", False)
    x = make.sequence(table.timeMajor)
    return op_net("UNIDIRECTIONAL_SEQUENCE_LSTM", x, *cell.operands(), table=table)


WHOLE = {"peepholes": True, "projection": 2, "cell_clip": 0.6, "proj_clip": 0.7}
CELLS = [
    {},
    {"cell_clip": 0.4},
    {"coupled": True},
    {"coupled": True, "peepholes": True, "cell_clip": 0.3},
    {"projection": 1},
    {"norm": True},
    WHOLE,
    {"coupled": True, "norm": True, **WHOLE},
    # With no activation at all, LiteRT leaves its buffers unwritten.
    *({"fused_activation_function": code, "cell_clip": 3.0} for code in ACTIVATIONS if code != NONE),
    # A row that is clipped at both ends has its zero point on a tie, which may fall either way.
    *({**hybrid, **cell} for hybrid in HYBRIDS for cell in ({}, {**WHOLE, "proj_clip": 0.0})),
]


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("cell", [*CELLS, {"diagonal": True}], ids=describe)
def test_sequence_lstm(cell, time_major):
    check(sequence_lstm(time_major=time_major, **cell))


@pytest.mark.parametrize("cell", CELLS, ids=describe)
def test_lstm(cell):
    make = Maker(cell.get("storage"))
    cell = Cell(make, **{name: value for name, value in cell.items() if name != "storage"})
    check(op_net("LSTM", make.reals(BATCH, DEPTH), *cell.operands(), table=options("LSTM", **cell.options)))


def test_a_clipped_and_coupled_lstm_stays_one_op():
    ops = Program(sequence_lstm(cell_clip=10.0, coupled=True, peepholes=True).serialize()).ops()
    assert ops.count("LSTM") == 1
    assert "Loop" not in ops


@pytest.mark.parametrize("cell", [{}, WHOLE], ids=describe)
def test_the_number_of_steps_may_be_open(cell):
    net = sequence_lstm(**cell)
    net.main.table.tensors[0].shapeSignature = [-1, -1, DEPTH]
    net.main.feeds = {name: Maker().reals(BATCH, 9, DEPTH) for name in net.main.feeds}
    check(net)


def bidirectional_lstm(storage=None, auxiliary=None, merge_outputs=False, time_major=True, **keywords):
    make = Maker(storage)
    cells = [Cell(make, **keywords), Cell(make, **keywords)]
    extras = [make.sequence(time_major) if auxiliary else None]
    for cell in cells:
        extras += cell.gates(lambda: make.weights(UNITS, DEPTH) if auxiliary == "weighted" else None)
    table = options(
        "BidirectionalSequenceLSTM", merge_outputs=merge_outputs, time_major=time_major, **cells[0].options
    )
    operands = [*cells[0].parameters, *cells[1].parameters, *cells[0].states, *cells[1].states, *extras]
    results = [Tensor() for _ in range(2 - merge_outputs)]
    x = make.sequence(time_major)
    return op_net("BIDIRECTIONAL_SEQUENCE_LSTM", x, *operands, results=results, table=table)


BOTH_WAYS = [
    {},
    {"merge_outputs": True},
    {"auxiliary": "weighted"},
    {"auxiliary": "plain"},
    {"auxiliary": "weighted", "merge_outputs": True, **HYBRIDS[0]},
]


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("cell", [{"cell_clip": 0.5}, {"coupled": True, **WHOLE}], ids=describe)
@pytest.mark.parametrize("form", BOTH_WAYS, ids=describe)
def test_bidirectional_lstm(form, cell, time_major):
    net = bidirectional_lstm(time_major=time_major, **form, **cell)
    # With the batch first, LiteRT steps through the hidden state by the merged width, and past its end.
    if "merge_outputs" in form and not time_major:
        check_against_other_layout(net, bidirectional_lstm(time_major=True, **form, **cell))
    else:
        check(net)


@pytest.mark.parametrize("used", [0, 1])
def test_one_direction_unused(used):
    net = bidirectional_lstm(peepholes=True)
    net.main.table.outputs = [net.main.table.outputs[used]]
    check(net)


def integer_lstm(op, coupled=False, peepholes=False, projection=False, norm=False, hidden=None, **fields):
    make = Maker(np.int8)
    gates = Cell(make, coupled).gates
    width = WIDTH if projection else UNITS
    output = {"scale": 1 / 100, "zero_point": 3}
    shape = (BATCH, DEPTH) if op == "LSTM" else (BATCH, STEPS, DEPTH)
    operands = [
        fed(make.integers(shape, np.int8, 127).data, scale=0.05, zero_point=-7),
        *gates(lambda: make.weights(UNITS, DEPTH)),
        *gates(lambda: make.weights(UNITS, width)),
        *gates(lambda: make.integers([UNITS], np.int16, 30000, scale=2e-5) if peepholes else None)[:3],
        *gates(lambda: make.integers([UNITS], np.int32, 4000, scale=2e-4)),
        make.weights(width, UNITS) if projection else None,
        make.integers([width], np.int32, 4000, scale=3e-5) if projection else None,
        state(width, np.int8, **output),
        state(UNITS, np.int16, scale=2**-13),
        *gates(lambda: make.integers([UNITS], np.int16, 30000, scale=4e-5) if norm else None),
    ]
    inner = [Tensor(np.int16, scale=3e-4 + gate * 1e-4) for gate in range(4)]
    inner.append(Tensor(np.int8, **(hidden or output)))
    table = options(
        "LSTM" if op == "LSTM" else "UnidirectionalSequenceLSTM", fused_activation_function=TANH, **fields
    )
    return op_net(op, *operands, results=Tensor(np.int8, **output), table=table, intermediates=inner)


@pytest.mark.parametrize("op", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize(
    "cell",
    [
        {},
        {"coupled": True, "cell_clip": 0.7},
        {"peepholes": True},
        {"norm": True},
        {"hidden": {"scale": 1 / 120, "zero_point": -5}},
        {"projection": True, "proj_clip": 0.5, "hidden": {"scale": 1 / 150, "zero_point": 20}},
    ],
    ids=describe,
)
def test_integer_lstm(op, cell):
    check(integer_lstm(op, **cell), steps=1)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_basic_lstm(is_quantized):
    make = Maker()
    shape = (4 * UNITS, DEPTH + UNITS)
    if is_quantized:
        signal, memory = {"scale": 1 / 128, "zero_point": 128}, {"scale": 2**-11}
        x, hidden = (np.uint8(make.reals(BATCH, size) * 127 + 128) for size in (DEPTH, UNITS))
        operands = [
            fed(x, **signal),
            fed(hidden, **signal),
            fixed(make.reals(*shape) * 127 + 128, np.uint8, scale=0.01, zero_point=120),
            make.integers(shape[:1], np.int32, 9000, scale=0.01 / 128),
            fed(np.int16(make.reals(BATCH, UNITS) * 4000), **memory),
        ]
        results = [Tensor(np.uint8, **signal), Tensor(np.int16, **memory)]
        results += [Tensor(np.uint8, **signal), Tensor(np.int16, scale=2**-12)]
    else:
        x = make.reals(BATCH, DEPTH)
        operands = [x, state(UNITS), make.weights(*shape), make.vector(shape[0]), state(UNITS)]
        results = [Tensor() for _ in range(4)]
    table = options("LSTM", kernel_type=1, fused_activation_function=TANH)
    check(op_net("LSTM", *operands, results=results, table=table), steps=2 * is_quantized)


def test_gates_of_unlike_sizes_are_refused():
    make = Maker()
    operands = Cell(make).operands()
    operands[1], operands[2] = make.weights(UNITS - 1, DEPTH), make.weights(UNITS + 1, DEPTH)
    net = op_net("LSTM", make.reals(BATCH, DEPTH), *operands, table=options("LSTM"))
    with pytest.raises(RabbetError, match="must agree"):
        Program(net.serialize())


@pytest.mark.parametrize("slot", [0, 2, 6, 18, 19])
def test_a_missing_operand_is_refused(slot):
    net = sequence_lstm(**WHOLE)
    net.main.table.operators[0].inputs[slot] = -1
    with pytest.raises(RabbetError):
        Program(net.serialize())


# ---- RNN, SVDF and GRU ----

PLAIN_CELLS = [
    *({"fused_activation_function": code} for code in ACTIVATIONS),
    *({"fused_activation_function": TANH, **hybrid} for hybrid in HYBRIDS),
]


def split_storage(storage=None, **fields):
    return Maker(storage), fields


def rnn_operands(make):
    return [make.weights(UNITS, DEPTH), make.weights(UNITS, UNITS), make.vector(UNITS), state(UNITS)]


@pytest.mark.parametrize("cell", PLAIN_CELLS, ids=describe)
def test_rnn(cell):
    make, fields = split_storage(**cell)
    check(op_net("RNN", make.reals(BATCH, DEPTH), *rnn_operands(make), table=options("RNN", **fields)))
    for time_major in (False, True):
        table = options("SequenceRNN", time_major=time_major, **fields)
        check(
            op_net("UNIDIRECTIONAL_SEQUENCE_RNN", make.sequence(time_major), *rnn_operands(make), table=table)
        )


def bidirectional_rnn(form, time_major):
    make, fields = split_storage(fused_activation_function=TANH, time_major=time_major, **form)
    auxiliary = fields.pop("auxiliary", None)
    operands = [make.sequence(time_major), *rnn_operands(make), *rnn_operands(make)]
    operands.append(make.sequence(time_major) if auxiliary else None)
    operands += [make.weights(UNITS, DEPTH) if auxiliary == "weighted" else None for _ in range(2)]
    table = options("BidirectionalSequenceRNN", **fields)
    results = [Tensor() for _ in range(2 - table.mergeOutputs)]
    return op_net("BIDIRECTIONAL_SEQUENCE_RNN", *operands, results=results, table=table)


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("form", BOTH_WAYS, ids=describe)
def test_bidirectional_rnn(form, time_major):
    net = bidirectional_rnn(form, time_major)
    # LiteRT overlooks a plain auxiliary input with the batch first, and crashes on a hybrid one otherwise.
    if "storage" in form if time_major else form.get("auxiliary") == "plain":
        check_against_other_layout(net, bidirectional_rnn(form, not time_major))
    else:
        check(net)


@pytest.mark.parametrize(("rank", "memory"), [(1, 1), (2, 2), (4, 3)])
@pytest.mark.parametrize("cell", [PLAIN_CELLS[RELU], *PLAIN_CELLS[-3:]], ids=describe)
def test_svdf(cell, rank, memory):
    make, fields = split_storage(**cell)
    operands = [make.reals(BATCH, DEPTH), make.weights(UNITS, DEPTH), make.weights(UNITS, memory)]
    operands += [make.vector(UNITS // rank) if rank > 1 else None, state(UNITS * memory)]
    check(op_net("SVDF", *operands, table=options("SVDF", rank=rank, **fields)))


def test_integer_svdf():
    make = Maker(np.int8)
    operands = [
        fed(make.integers((BATCH, DEPTH), np.int8, 127).data, scale=0.02, zero_point=9),
        make.weights(UNITS, DEPTH),
        make.integers((UNITS, 3), np.int16, 500, scale=2e-3),
        make.integers([UNITS // 2], np.int32, 10**6, scale=2e-7),
        state(UNITS * 3, np.int16, scale=1e-4),
    ]
    table = options("SVDF", rank=2, fused_activation_function=RELU)
    check(
        op_net("SVDF", *operands, results=Tensor(np.int8, scale=0.04, zero_point=-10), table=table), steps=1
    )


def test_circle_gru():
    make = Maker()
    x, start = make.reals(STEPS, BATCH, DEPTH), make.reals(BATCH, UNITS)
    of_input, of_state, biases = make.reals(48, DEPTH), make.reals(48, UNITS), make.reals(2, 48)
    net = Net()
    operands = map(fixed, (of_input, biases[0], of_state, biases[1], start))
    net.main.give(net.main.op("ADD", x, *operands, results=Tensor(name="y")))
    net.model.operatorCodes[0].deprecatedBuiltinCode = net.model.operatorCodes[0].builtinCode = -5
    content = serialize(net.model).replace(b"TFL3", b"CIR0", 1)
    weights = map(constant, (of_input[None], of_state[None], biases.reshape(1, -1)))
    twin = op_model(
        "GRU", x, *weights, None, constant(start[None]), outputs=2, hidden_size=UNITS, linear_before_reset=1
    )
    _, last = expected_outputs(*twin).values()
    program = Program(content)
    for _ in range(2):
        assert_outputs(program.run(net.main.feeds), {"y": last})


# ---- To ONNX ----


def converted(net):
    answers = Program(net.serialize()).run(net.main.feeds)
    for index in net.main.table.outputs:
        tensor = net.main.table.tensors[index]
        tensor.shape = answers[tensor.name].shape
    Path("model.tflite").write_bytes(net.serialize())
    rabbet("convert", "model.tflite", "model.onnx")
    model = onnx.load("model.onnx")
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.usefixtures("in_scratch_folder")
@pytest.mark.parametrize(
    ("net", "op"),
    [
        (lambda: sequence_lstm(coupled=True, peepholes=True), "LSTM"),
        (lambda: sequence_lstm(cell_clip=0.4, peepholes=True), "Loop"),
        (lambda: bidirectional_lstm(cell_clip=0.4, fused_activation_function=RELU), "Loop"),
        (lambda: sequence_lstm(norm=True, **HYBRIDS[0], **WHOLE), "Loop"),
    ],
)
def test_onnx_runtime_agrees_on_the_converted_model(net, op):
    net = net()
    model = converted(net)
    assert op in [node.op_type for node in model.graph.node]
    expected = LiteRT(net.serialize()).run(net.main.feeds)
    got = expected_outputs(model, net.main.feeds)
    assert_outputs({name: got[name] for name in expected}, expected)


@pytest.mark.usefixtures("in_scratch_folder")
@pytest.mark.parametrize(("clip", "op"), [(10.0, "LSTM"), (0.5, "Loop")])
def test_a_clip_is_dropped_only_where_it_cannot_be_reached(clip, op):
    net = sequence_lstm(cell_clip=clip)
    for index in net.main.table.operators[0].inputs[18:]:
        tensor = net.main.table.tensors[index]
        tensor.isVariable, tensor.buffer = False, net.add_buffer(Maker().reals(BATCH, UNITS).tobytes())
    model = converted(net)
    assert op in [node.op_type for node in model.graph.node]
    assert_outputs(expected_outputs(model, net.main.feeds), Program(net.serialize()).run(net.main.feeds))
