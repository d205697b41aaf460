"""Seeded graphs of the ops that the passes move and merge, which must keep their answers."""

import random

import numpy as np
import pytest
from formula import SIZES, Formula

# A step takes a term and its shape at run time, and gives a new pair.


def transpose(f, pick, x, shape):
    order = pick.sample(range(len(shape)), len(shape))
    return x.transpose(*order), [shape[axis] for axis in order]


def join_axes(f, pick, x, shape):
    if len(shape) < 3:
        return x, shape
    axis = pick.randrange(len(shape) - 1)
    kept = [pick.choice([0, shape[i], x.dim(i)]) for i in range(axis)]
    rest = [pick.choice([shape[i], x.dim(i)]) for i in range(axis + 2, len(shape))]
    return x.reshape(*kept, -1, *rest), [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]]


def split_axis(f, pick, x, shape):
    if len(shape) > 4:
        return x, shape
    axis = pick.randrange(len(shape))
    part = pick.choice([size for size in (1, 2, 3) if shape[axis] % size == 0])
    dims = [x.dim(i) for i in range(len(shape))]
    y = x.reshape(*dims[:axis], part, -1, *dims[axis + 1 :])
    return y, [*shape[:axis], part, shape[axis] // part, *shape[axis + 1 :]]


def broadcast(f, pick, x, shape):
    sizes = [pick.choice([1, size]) for size in shape[pick.randrange(len(shape)) :]]
    other = pick.choice([f.weights, f.input])(*sizes)
    return pick.choice([f.Add, f.Sub, f.Mul, f.Max])(*pick.sample([x, other], 2)), shape


def along_axis(f, pick, x, shape):
    axis = pick.randrange(-len(shape), len(shape))
    size = shape[axis]
    y, new_size = pick.choice(
        [
            lambda: (f.Concat(x, f.Tanh(x), axis=axis), 2 * size),
            lambda: (f.Slice(x, [-1], [-999], [axis], [-2]), (size + 1) // 2),
            lambda: (f.Pad(x, [1, 0], None, [axis]), size + 1),
            lambda: (f.Gather(x, [0, -1, 0], axis=axis), 3),
            lambda: (f.Softmax(x, axis=axis), size),
            lambda: (x - f.ReduceMean(x, [axis]), size),
        ]
    )()
    shape = list(shape)
    shape[axis] = new_size
    return y, shape


def drop_axis(f, pick, x, shape):
    if len(shape) < 3:
        return x, shape
    axis = pick.randrange(len(shape))
    y = f.ReduceMax(x, [axis], keepdims=0) if pick.random() < 0.5 else f.Gather(x, np.int64(-1), axis=axis)
    return y, shape[:axis] + shape[axis + 1 :]


def convolve(f, pick, x, shape):
    if len(shape) != 4:
        return f.Tanh(x), shape
    return f.convolve(x, shape[1], 3, pick.choice([1, 3])), [shape[0], 3, *shape[2:]]


STEPS = [transpose] * 3 + [join_axes, split_axis, broadcast, along_axis, drop_axis, convolve, convolve]


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs_keep_their_answers(seed):
    pick = random.Random(seed)
    f = Formula()
    dims = [pick.choice([1, 2, 3, 4, name]) for name in SIZES]
    terms = [(f.input(*dims), [SIZES.get(dim, dim) for dim in dims])]
    for _ in range(12):
        x, shape = pick.choice(terms[-2:])
        twins = [term for term, other in terms if other == shape and term is not x]
        if twins and pick.random() < 0.3:
            terms.append((x + pick.choice(twins), shape))
        else:
            terms.append(pick.choice(STEPS)(f, pick, x, shape))
    f.optimized(f.Identity(terms[-1][0]), f.Identity(terms[-2][0]))
