"""Operands for RNN, GRU and LSTM."""

import numpy as np
from oracle import constant, floats

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
OUTPUTS = {"RNN": 2, "GRU": 2, "LSTM": 3}


def operands(
    op, steps=5, batch=3, size=4, hidden=6, directions=1, lengths=None, given="bhc", weight=constant
):
    """`given` names the optional ones: the bias, the initial hidden and cell states, and the peepholes."""
    units = GATES[op] * hidden
    found = [
        floats(steps, batch, size),
        weight(floats(directions, units, size, seed=1) / np.float32(max(size, 1) ** 0.5)),
        weight(floats(directions, units, hidden, seed=2) / np.float32(hidden**0.5)),
        weight(floats(directions, 2 * units, seed=3) / 2) if "b" in given else None,
        None if lengths is None else np.array(lengths, np.int32),
        floats(directions, batch, hidden, seed=4) if "h" in given else None,
        floats(directions, batch, hidden, seed=5) if "c" in given else None,
        weight(floats(directions, 3 * hidden, seed=6) / 2) if "p" in given else None,
    ]
    return found if op == "LSTM" else found[:6]


def settings(op, hidden=6, direction="forward", **attributes):
    return {"outputs": OUTPUTS[op], "hidden_size": hidden, "direction": direction, **attributes}
