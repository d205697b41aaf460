"""Attention on the CPU back end."""

import numpy as np
import pytest
from cpu_cases import check_node, check_nodes
from onnx.helper import make_node
from oracle import floats


def operands(batch, heads, key_heads, queries, keys, width, value_width):
    return [
        floats(batch, heads, queries, width),
        floats(batch, key_heads, keys, width, seed=1),
        floats(batch, key_heads, keys, value_width, seed=2),
    ]


def merge_heads(array):
    return np.ascontiguousarray(array.transpose(0, 2, 1, 3)).reshape(array.shape[0], array.shape[2], -1)


SIZES = [
    (1, 12, 12, 128, 128, 32, 32),
    (2, 4, 2, 53, 70, 24, 70),
    (1, 1, 1, 200, 600, 64, 64),
    (3, 6, 1, 1, 37, 64, 64),
    (1, 2, 2, 3, 9, 5, 91),
    (1, 3, 3, 7, 7, 1, 3),
]


@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("sizes", SIZES)
def test_either_rank(sizes, is_causal):
    arrays = operands(*sizes)
    # ONNX Runtime lets a lone query see every key, which the specification does not.
    options = {"is_causal": is_causal, "oracle": "portable" if is_causal and sizes[3] == 1 else "onnxruntime"}
    check_node("attention", "Attention", *arrays, **options)
    heads = {"q_num_heads": sizes[1], "kv_num_heads": sizes[2]}
    check_node("attention", "Attention", *map(merge_heads, arrays), scale=0.2, **options, **heads)


@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("queries", [2, 50])
@pytest.mark.parametrize("leading", [(2, 4, None), (2, 1, 1), (4, None), (None,), ()])
@pytest.mark.parametrize("length", [60, 41, 1])
def test_masks(length, leading, queries, is_causal):
    arrays = operands(2, 4, 2, queries, 60, 8, 8)
    added = floats(*(size or queries for size in leading), length)
    for mask in (added, added > -0.3):
        check_node("attention", "Attention", *arrays, mask, is_causal=is_causal, oracle="portable")


@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("queries", [3, 70])
@pytest.mark.parametrize("hidden", [False, np.finfo(np.float32).min, np.float32(-np.inf)])
def test_queries_that_see_nothing(hidden, queries, is_causal):
    mask = np.ones((queries, 100), np.asarray(hidden).dtype)
    mask[::2] = hidden
    arrays = operands(1, 2, 2, queries, 100, 16, 40)
    check_node("attention", "Attention", *arrays, mask, is_causal=is_causal, oracle="portable")


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize(("key_heads", "queries", "past"), [(4, 1, 130), (1, 1, 900), (1, 99, 5), (2, 9, 0)])
def test_past_and_present(key_heads, queries, past, outputs):
    arrays = operands(1, 4, key_heads, queries, queries, 32, 24)
    earlier = operands(1, 4, key_heads, 1, past, 32, 24)[1:]
    options = {"is_causal": 1, "outputs": outputs, "oracle": "portable"}
    check_node("attention", "Attention", *arrays, None, *earlier, **options)
    heads = {"q_num_heads": 4, "kv_num_heads": key_heads}
    check_node("attention", "Attention", *map(merge_heads, arrays), None, *earlier, **options, **heads)


@pytest.mark.parametrize("axis", [0, 1, 3, 4, 5, 6])
def test_empty(axis):
    sizes = [2, 2, 2, 9, 9, 4, 4]
    sizes[axis] = 0
    check_node(None, "Attention", *operands(*sizes), outputs=3, oracle="portable")


@pytest.mark.parametrize("tokens", [1, 20])
def test_reads_one_tensor_without_splitting_it(tokens):
    nodes = [
        make_node("Split", ["x", "sizes"], ["k", "q", "v"], axis=-1),
        make_node("Attention", ["q", "k", "v"], ["y"], q_num_heads=4, kv_num_heads=2),
    ]
    check_nodes(nodes, {"x": floats(2, tokens, 60)}, ["attention"], {"sizes": np.array([16, 32, 12])})
