"""Attention."""

import random

import numpy as np
import pytest
from oracle import check_op, floats
from single_op import check_reference, check_refused, run_op


def join_heads(array):
    return np.ascontiguousarray(array.transpose(0, 2, 1, 3)).reshape(array.shape[0], array.shape[2], -1)


@pytest.mark.parametrize("seed", range(60))
def test_sweep(seed):
    rng = random.Random(seed)
    normal = np.random.default_rng(seed).standard_normal
    batch, key_heads, queries, keys = (
        rng.randint(1, 2),
        rng.randint(1, 2),
        rng.choice([1, 5, 37]),
        rng.randint(2, 9),
    )
    heads, past = key_heads * rng.randint(1, 3), rng.choice([0, 0, 4])
    shapes = [(heads, queries, 8), (key_heads, keys, 8), (key_heads, keys, 3)]
    operands = [normal((batch, *shape), np.float32) for shape in shapes]
    options = {"qk_matmul_output_mode": seed % 4, "is_causal": rng.randint(0, 1)}
    options |= rng.choice([{}, {"scale": 0.1}]) | ({"softcap": 2.0} if seed % 4 == 2 or seed % 3 == 0 else {})
    if rng.randint(0, 1):
        operands = [join_heads(operand) for operand in operands]
        options |= {"q_num_heads": heads, "kv_num_heads": key_heads}
    leading = rng.choice([(), (heads,), (batch, 1), (batch, heads)])
    operands.append(rng.choice([None, normal((*leading, queries, past + keys), np.float32)]))
    if past:
        operands += [normal((batch, key_heads, past, width), np.float32) for width in (8, 3)]
    check_reference("Attention", *operands, outputs=rng.choice([1, 3, 4, 4]), **options)


@pytest.mark.parametrize("is_causal", [0, 1])
def test_boolean_masks(is_causal):
    mask = np.random.default_rng(0).random((2, 1, 70, 70)) < 0.6
    mask[..., 0] = True
    x = floats(2, 4, 70, 16)
    check_op("Attention", x, x[:, :2] + 1, x[:, 2:] * 2, mask, is_causal=is_causal, opset=23)


@pytest.mark.parametrize("mask", [np.zeros((3, 3), bool), np.full((3, 3), -1e30, np.float32)])
def test_a_query_that_sees_nothing_gives_the_mean(mask):
    x = floats(1, 1, 3, 4)
    check_op("Attention", x, x, x, mask, opset=23)


@pytest.mark.parametrize("shape", [(2, 1, 1, 5), (5,), (3, 1)])
def test_masks_broadcast(shape):
    query, key, mask = floats(2, 2, 3, 4), floats(2, 2, 5, 4), floats(*shape)
    whole = np.broadcast_to(mask, (2, 2, 3, 5)).copy()
    np.testing.assert_array_equal(*(run_op("Attention", query, key, key, each)[0] for each in (mask, whole)))


def test_padded_keys_and_a_short_mask():
    query, key = floats(2, 2, 3, 4), floats(2, 2, 6, 4)
    check_reference("Attention", query, key, key, floats(2, 2, 3, 4), None, None, np.array([3, 4]))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float16, 4e-3)])
def test_other_types(dtype, tolerance):
    query, key, value = np.random.default_rng(0).normal(size=(3, 1, 2, 5, 4)).astype(dtype)
    check_reference("Attention", query, key, value, None, value, key, outputs=4, tolerance=tolerance)


def test_empty_tensors():
    x, none = floats(1, 2, 3, 4), floats(1, 2, 0, 4)
    assert run_op("Attention", none, x, x)[0].shape == (1, 2, 0, 4)
    np.testing.assert_array_equal(run_op("Attention", x, none, none)[0], np.zeros_like(x))
    check_reference("Attention", x, x, x, None, none, none, outputs=3)


def test_bad_operands():
    x, flat = floats(1, 2, 3, 4), floats(1, 3, 8)
    check_refused("q_num_heads", "Attention", flat, flat, flat)
    check_refused("3 heads", "Attention", flat, flat, flat, q_num_heads=3, kv_num_heads=1)
    check_refused("cannot share", "Attention", floats(1, 3, 3, 4), x, x)
    check_refused("head size of 5", "Attention", x, floats(1, 2, 3, 5), x)
    check_refused("does not broadcast", "Attention", x, x, x, floats(3, 4))
    check_refused("come together", "Attention", x, x, x, None, x)
    check_refused("nonpad_kv_seqlen holds 4", "Attention", x, x, x, None, None, None, np.array([4]))


def test_causal_queries_end_with_a_padded_cache():
    query, cache = floats(1, 2, 1, 4), floats(1, 2, 6, 4)
    check_op("Attention", query, cache, cache, None, None, None, np.array([4]), is_causal=1, opset=24)
