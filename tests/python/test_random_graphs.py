"""Seeded random graphs, whose unoptimized, portable and CPU results must be ONNX Runtime's.

RABBET_SEEDS=100:5000 runs that range of seeds instead of the first few hundred.
"""

import os
import random
from dataclasses import dataclass
from unittest import mock

import binding
import numpy as np
import pytest
import test_passes_random as layouts
from binding import Program
from flow import Flow
from formula import SIZES, Term
from oracle import assert_outputs, expected_outputs

SEEDS = range(*map(int, os.environ.get("RABBET_SEEDS", "0:300").split(":")))
UNOPTIMIZED = binding.load_api("tests/libunoptimized.so")
MAX_DEPTH = 3
MAX_ELEMENTS = 2000


@dataclass
class Typed:
    term: Term
    shape: list  # at run time


class Generator(Flow):
    """Each step takes a value, and the values in scope that it may also read, and gives a new value."""

    def __init__(self, seed):
        super().__init__()
        self.pick = random.Random(seed)
        self.random = np.random.default_rng(seed)
        self.shared = {}
        self.depth = 0

    def weights(self, *shape, low=-0.5, high=0.5):
        key = shape, low, high
        if key not in self.shared or self.pick.random() < 0.5:
            self.shared[key] = super().weights(*shape, low=low, high=high)
        return self.shared[key]

    def grow(self, x, scope, count):
        """The values in scope, and then `x` and `count` new ones."""
        values = [*scope, x]
        while len(values) <= len(scope) + count:
            step = self.pick.choice(STEPS + FLOW_STEPS * (self.depth < MAX_DEPTH))
            source = self.pick.choice(values[len(scope) :][-2:])
            made = Typed(*step(self, source.term, source.shape, values))
            values.append(made if np.prod(made.shape) <= MAX_ELEMENTS else source)
        return values

    def inner(self, x, shape, scope):
        self.depth += 1
        result = self.grow(Typed(x, shape), scope, self.pick.randint(0, 3))[-1]
        self.depth -= 1
        return result

    def inner_like(self, x, shape, scope):
        """The same, but it keeps the shape and stays bounded."""
        result = self.inner(x, shape, scope)
        return self.Tanh(
            result.term if result.shape == shape else x + self.ReduceMean(result.term, keepdims=0)
        )

    def number(self, value):
        return self.pick.choice([self.term, self.given])(value)


def of_layouts(step):
    return lambda f, x, shape, _: step(f, f.pick, x, shape)


def activate(f, x, shape, _):
    choices = [f.Relu, f.Sigmoid, f.Tanh, f.Neg, f.Abs, f.HardSwish, f.Gelu, f.LeakyRelu, f.Identity]
    formulas = [lambda x: x * f.Sigmoid(x), lambda x: f.Clip(x, -0.5, 1.0), lambda x: x / 2.0 - 1.0]
    return f.pick.choice(choices + formulas)(x), shape


def combine(f, x, shape, scope):
    fitting = [value for value in scope if value.shape == shape[-len(value.shape) :]]
    other = f.pick.choice(fitting).term
    op = f.pick.choice([f.Add, f.Sub, f.Min, lambda a, b: a * f.Tanh(b)])
    return op(*f.pick.sample([x, other], 2)), shape


def multiply(f, x, shape, _):
    width = f.pick.choice([1, 3, shape[-1], 17])
    if len(shape) == 2 and f.pick.random() < 0.5:
        y = f.Gemm(x, f.weights(width, shape[-1]), f.weights(width), transB=1, alpha=0.5, beta=2.0)
    else:
        y = x @ f.weights(shape[-1], width)
    return f.Tanh(y + f.weights(width)) if f.pick.random() < 0.5 else y, [*shape[:-1], width]


def attend(f, x, shape, _):
    if len(shape) < 2:
        return x, shape
    *batch, rows, columns = range(len(shape))
    return f.Softmax(f.Tanh(x) @ f.Tanh(x).transpose(*batch, columns, rows) * 0.25) @ x, shape


def normalize(f, x, shape, _):
    if len(shape) < 2 or f.pick.random() < 0.3:
        return f.LayerNormalization(x, f.weights(shape[-1]), f.weights(shape[-1]), epsilon=0.1), shape
    scale, shift, mean = (f.weights(shape[1]) for _ in range(3))
    return f.BatchNormalization(x, scale, shift, mean, f.weights(shape[1], low=0.5, high=2.0)), shape


def convolve(f, x, shape, scope):
    if len(shape) not in (3, 4):
        return x, shape
    batch, channels, *plane = shape
    size, stride, groups = f.pick.choice([1, 3]), f.pick.choice([1, 1, 2]), f.pick.choice([1, 1, channels])
    filters = groups * f.pick.choice([1, 2] if groups > 1 else [3, channels, 16])
    weights = f.weights(filters, channels // groups, *[size] * len(plane), low=-0.2, high=0.2)
    window = {"pads": [size // 2] * 2 * len(plane), "strides": [stride] * len(plane)}
    if f.pick.random() < 0.25:
        y = f.pick.choice([f.MaxPool, f.AveragePool])(x, kernel_shape=[size] * len(plane), **window)
        filters = channels
    else:
        y = f.Conv(x, weights, f.pick.choice([None, f.weights(filters)]), group=groups, **window)
    shape = [batch, filters, *((extent - 1) // stride + 1 for extent in plane)]
    return normalize(f, y, shape, scope) if f.pick.random() < 0.5 else (y, shape)


def through_sequence(f, x, shape, _):
    axis = f.pick.randrange(len(shape))
    parts = f.SplitToSequence(x, f.number(f.pick.randint(1, 3)), axis=axis)
    turned = f.SequenceInsert(f.SequenceErase(parts, 0), f.Neg(f.SequenceAt(parts, f.number(0))))
    return f.ConcatFromSequence(turned, axis=axis), shape


def branch(f, x, shape, scope):
    """The branch that is not taken may have any shape, or be invalid."""
    is_then, taken = f.pick.random() < 0.5, []

    def take():
        taken.append(f.inner(x, shape, scope))
        return taken[0].term

    def leave():
        if f.pick.random() < 0.15:
            return f.SequenceAt(f.SequenceConstruct(x), 1)
        return f.inner(x, shape, scope).term

    by_shape = f.Equal(x.dim(-1), [shape[-1] + (not is_then)])
    condition = f.pick.choice([by_shape, f.number(is_then)])
    return f.branch(condition, *((take, leave) if is_then else (leave, take))), taken[0].shape


def repeat(f, x, shape, scope):
    trips = f.pick.randint(0, 3)
    by_count = trips == 0 or f.pick.random() < 0.5

    def body(trip, state):
        return by_count or f.Less(trip, trips - 1), f.inner_like(state, shape, scope)

    return f.loop(f.number(trips) if by_count else None, f.number(True), [x], body), shape


def accumulate(f, x, shape, scope):
    """Collects the states of a loop in a stack, in a growing tensor or in a sequence."""
    trips, way = f.pick.randint(1, 3), f.pick.randrange(3)
    if len(shape) > 4:
        return x, shape

    def body(_, state, rows, items):
        state = f.inner_like(state, shape, scope)
        return True, state, f.Concat(rows, state, axis=0), f.SequenceInsert(items, state), state

    _, rows, items, stack = f.loop(f.number(trips), None, [x, x, f.SequenceEmpty()], body)
    if way == 0:
        return rows, [shape[0] * (trips + 1), *shape[1:]]
    return stack if way == 1 else f.ConcatFromSequence(items, axis=0, new_axis=1), [trips, *shape]


def scan(f, x, shape, scope):
    axis = f.pick.randrange(len(shape))
    if len(shape) < 2 or shape[axis] > 6:
        return x, shape
    rest = shape[:axis] + shape[axis + 1 :]

    def body(state, item):
        state = f.inner_like(state + item, rest, scope)
        # ONNX Runtime needs to know these shapes.
        return state.reshape(*rest), (state - item).reshape(*rest)

    directions = {f"scan_{side}_directions": [f.pick.randrange(2)] for side in ("input", "output")}
    _, y = f.scan(
        [f.weights(*rest)], [x], body, scan_input_axes=[axis], scan_output_axes=[axis], **directions
    )
    return y, shape


LAYOUT_STEPS = [layouts.transpose, *layouts.STEPS[2:-2]]
STEPS = [*map(of_layouts, LAYOUT_STEPS), *[activate, combine, convolve] * 2, multiply, attend, normalize]
FLOW_STEPS = [through_sequence, branch, branch, repeat, accumulate, scan]


def generate(seed):
    f = Generator(seed)
    dims = [f.pick.choice([1, 2, 3, 4, name]) for name in SIZES][: f.pick.choice([2, 3, 4, 4])]
    x = Typed(f.input(*dims), [SIZES.get(dim, dim) for dim in dims])
    values = f.grow(x, [], f.pick.randint(3, 10))
    terms = {value.term.name: value.term for value in [values[-1], *f.pick.sample(values, 2)]}
    return f.model(*terms.values()), f.feeds


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs(seed):
    model, feeds = generate(seed)
    expected = expected_outputs(model, feeds)
    scale = max(1, *(np.abs(array).max() for array in expected.values()))

    def check(backend, context):
        program = Program(model, backend)
        for _ in range(2):
            assert_outputs(program.run(feeds), expected, 1e-4, 2e-5 * scale, context)
        assert program.warnings == []

    with mock.patch.object(binding, "api", UNOPTIMIZED):
        check("portable", "unoptimized")
    check("portable", "portable")
    check("cpu", "cpu")
