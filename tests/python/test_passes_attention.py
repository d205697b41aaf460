"""Attention, as exporters spell it out."""

import numpy as np
import pytest
from formula import Formula

LOWEST = float(np.finfo(np.float32).min)


@pytest.fixture
def f():
    return Formula()


def heads(f):
    return [f.input("batch", 3, "length", 4) for _ in range(3)]


def visible(f):
    """Among its rows is one that hides every key."""
    data = f.random.random((2, 1, 5, 5)) > 0.3
    data[1, 0, 2] = False
    return f.input("batch", 1, "length", "length", data=data)


SCORES = {
    "plain": lambda f, q, k: q @ k,
    "scaled scores": lambda f, q, k: q @ k / 2.0,
    "scaled query": lambda f, q, k: (q * 0.3) @ k,
    "both scaled": lambda f, q, k: (q * 0.7) @ (k * 0.7),
    "scale from a shape": lambda f, q, k: q @ k / f.Sqrt(f.Cast(q.dim(3), to=1)),
    "added mask": lambda f, q, k: f.input("batch", 1, 1, "length") + q @ k * 0.5,
    "mask before the scale": lambda f, q, k: (q @ k + f.input("length", "length")) * 0.5,
    "selected": lambda f, q, k: f.Where(visible(f), q @ k, LOWEST),
    "filled": lambda f, q, k: f.Where(f.Not(visible(f)), -np.inf, q @ k),
    "filled with a billion": lambda f, q, k: f.Where(visible(f), q @ k * 0.5, -1e9),
    "two masks": lambda f, q, k: f.Where(visible(f), q @ k, LOWEST) + f.input("batch", 1, 1, "length"),
}


@pytest.mark.parametrize("name", SCORES)
def test_scales_and_masks(f, name):
    q, k, v = heads(f)
    work = f.work(f.Softmax(SCORES[name](f, q, k.transpose(0, 1, 3, 2))) @ v)
    assert (work["Attention"], work["MatMul"], work["Transpose"]) == (1, 0, 0)


@pytest.mark.parametrize(("fill", "corrections"), [(-np.inf, 1), (LOWEST, 0)])
def test_hidden_rows_become_zero_where_the_model_says_so(f, fill, corrections):
    q, k, v = heads(f)
    weights = f.Softmax(q @ k.transpose(0, 1, 3, 2) + f.Where(visible(f), 0.0, fill))
    work = f.work(f.Where(f.IsNaN(weights), 0.0, weights) @ v)
    assert (work["Attention"], work["Mul"]) == (1, corrections)


NEAR_MISSES = {
    "other axis": lambda f, q, k, v: f.Softmax(q @ k, axis=2) @ v,
    "mild fill": lambda f, q, k, v: f.Softmax(f.Where(visible(f), q @ k, -100.0)) @ v,
    "fill that is scaled": lambda f, q, k, v: f.Softmax(f.Where(visible(f), q @ k, -1e9) * 1e-9) @ v,
    "fill beside a mask": lambda f, q, k, v: f.Softmax(f.Where(visible(f), q @ k + f.input(5), -1e9)) @ v,
    "mask that adds an axis": lambda f, q, k, v: f.Softmax(q @ k + f.input(2, 1, 1, 1, 1)) @ v,
    "broadcast values": lambda f, q, k, v: f.Softmax(q @ k) @ f.input(1, 3, "length", 4),
    "scale for each head": lambda f, q, k, v: f.Softmax(q @ k * f.weights(3, 1, 1)) @ v,
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_stay(f, name):
    q, k, v = heads(f)
    assert "Attention" not in f.optimized(NEAR_MISSES[name](f, q, k.transpose(0, 1, 3, 2), v))


def test_weights_that_are_an_output_are_computed_once(f):
    q, k, v = heads(f)
    weights = f.Softmax(q @ k.transpose(0, 1, 3, 2))
    assert "Attention" not in f.optimized(weights @ v, weights)


def through_reshapes(k):
    k = k.transpose(0, 2, 1, 3)
    return k.reshape(-1, k.dim(2), 4).transpose(0, 2, 1).reshape(k.dim(0), 3, 4, k.dim(2))


def join_heads(y):
    y = y.transpose(0, 2, 1, 3)
    return y.reshape(y.dim(0), y.dim(1), 12)


@pytest.mark.parametrize("batch", [1, "batch"])
@pytest.mark.parametrize(
    "transposed",
    [
        lambda k: k.transpose(0, 2, 3, 1),
        lambda k: k.transpose(0, 2, 1, 3).transpose(0, 1, 3, 2),
        through_reshapes,
    ],
)
def test_heads_are_split_inside(f, batch, transposed):
    x = f.input(batch, "length", 12)
    q, k, v = ((x @ f.weights(12, 12)).reshape(x.dim(0), x.dim(1), 3, 4) for _ in range(3))
    y = f.Softmax(q.transpose(0, 2, 1, 3) @ (transposed(k) * 0.5)) @ v.transpose(0, 2, 1, 3)
    assert f.optimized(join_heads(y)) == ["MatMul"] * 3 + ["Attention"]


@pytest.mark.parametrize(
    "cut",
    [
        lambda f, x: [f.Gather(x, np.int64(i)) for i in range(3)],
        lambda f, x: [f.Squeeze(part, [0]) for part in f.Split(x, outputs=3, num_outputs=3)],
    ],
)
def test_one_projection_needs_no_transposes(f, cut):
    q, k, v = cut(f, f.input("batch", "length", 36).reshape(0, 0, 3, 3, 4).transpose(2, 0, 3, 1, 4))
    work = f.work(join_heads(f.Softmax(q @ k.transpose(0, 1, 3, 2)) @ v))
    assert (work["Attention"], work["Transpose"]) == (1, 0)


def test_heads_in_the_batch(f):
    q, k, v = (f.input("batch", "length", 4) for _ in range(3))
    y = f.Softmax(q @ k.transpose(0, 2, 1) + f.input("batch", "length", "length")) @ v
    assert f.work(y) == {"Attention": 1}


def test_repeated_heads_are_shared(f):
    def repeated():
        x = f.input("batch", 2, "length", 4)
        return f.Expand(f.Unsqueeze(x, [2]), [1, 1, 3, 1, 1]).reshape(x.dim(0), 6, x.dim(2), 4)

    y = f.Softmax(f.input("batch", 6, "length", 4) @ repeated().transpose(0, 1, 3, 2)) @ repeated()
    assert f.optimized(y) == ["Attention"]


def test_the_product_that_follows_tells_the_number_of_heads(f):
    x = f.input("batch", "length", 12) + f.input(1, "length", 12)
    sizes = f.input("batch", "length")
    q, k, v = ((x @ f.weights(12, 12)).reshape(sizes.dim(0), sizes.dim(1), -1, 4) for _ in range(3))
    y = f.Softmax(q.transpose(0, 2, 1, 3) @ k.transpose(0, 2, 3, 1)) @ v.transpose(0, 2, 1, 3)
    work = f.work(y.transpose(0, 2, 1, 3).reshape(0, 0, -1) @ f.weights(12, 3))
    assert (work["Attention"], work["Transpose"]) == (1, 0)


def test_a_cache_is_attended_to(f):
    x = f.Relu(f.input("batch", 3, 1, 4))
    k, v = (
        f.Concat(f.input(None, 3, "length", 4, data=np.ones((2, 3, 5, 4), np.float32)), x, axis=2)
        for _ in range(2)
    )
    y = f.Softmax(x @ k.transpose(0, 1, 3, 2)) @ v
    assert f.work(y, k, v) == f.work(y, v) == {"Relu": 1, "Attention": 1}
    assert f.work(y, f.Neg(k))["Concat"] == 2


def test_a_repeated_cache_whose_length_is_computed_is_shared(f):
    x = f.Relu(f.input("batch", 2, "length", 4))

    def repeated():
        past = f.input("batch", 2, "width", 4)
        length = past.dim(2) + x.dim(2)
        target = f.Concat(x.dim(0), [2, 3], length, [4], axis=0)
        return f.Expand(f.Unsqueeze(f.Concat(past, x, axis=2), [2]), target).reshape(x.dim(0), 6, length, 4)

    q = f.Concat(x, x, x, axis=1)
    work = f.work(f.Softmax(q @ repeated().transpose(0, 1, 3, 2)) @ repeated())
    assert (work["Attention"], work["Expand"]) == (1, 0)


def test_open_heads_of_two_sequences_are_taken_to_agree(f):
    def split(x, sizes):
        return (x @ f.weights(12, 12)).reshape(sizes.dim(0), sizes.dim(1), -1, 4).transpose(0, 2, 1, 3)

    q = split(f.input("batch", "length", 12), f.input("batch", "length"))
    memory, sizes = f.input("batch", "width", 12), f.input("batch", "width")
    y = f.Softmax(q @ split(memory, sizes).transpose(0, 1, 3, 2)) @ split(memory, sizes)
    assert "Attention" in f.optimized(y)


@pytest.mark.parametrize(("back", "is_attention"), [((6, 5, 5), True), ((6, 25, 1), False)])
def test_scores_reshaped_for_a_mask(f, back, is_attention):
    q, k = (f.input(6, 5, 4) for _ in range(2))
    scores = (q @ k.transpose(0, 2, 1)).reshape(2, 3, 5, 5) + f.input(2, 1, 5, 5)
    y = f.Softmax(scores.reshape(*back)) @ f.input(6, back[2], 4)
    assert ("Attention" in f.optimized(y)) == is_attention
