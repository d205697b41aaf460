"""ONNX Runtime's attention ops, against ONNX Runtime, or an equal model where it has no CPU kernel."""

import numpy as np
import pytest
from binding import Program, RabbetError
from oracle import constant, expected_outputs, floats, op_model
from quantized_cases import MICROSOFT, check_microsoft, codes, scales

BATCH, TOKENS, HEADS, WIDTH = 2, 3, 2, 4
HIDDEN = HEADS * WIDTH
PROJECTION = floats(BATCH, TOKENS, 10), constant(floats(10, 3 * HIDDEN) / 3), constant(floats(3 * HIDDEN))


def answers(op, *operands, **keywords):
    return list(expected_outputs(*op_model(op, *operands, domain=MICROSOFT, **keywords)).values())


def raw_mask(*shape):
    """Every query sees the first key."""
    mask = codes(*shape, bits=1).astype(np.int32)
    mask[..., 0] = 1
    return mask


def masks(keys):
    return {
        "none": None,
        "ends": np.int32([keys - 1, keys]),
        "ends and starts": np.int32([keys - 1, keys, 0, 1]),
        "keys": raw_mask(BATCH, keys),
        "queries and keys": raw_mask(BATCH, TOKENS, keys),
    }


@pytest.mark.parametrize("form", masks(1))
@pytest.mark.parametrize(("past_length", "unidirectional"), [(0, 0), (4, 0), (4, 1)])
def test_attention(form, past_length, unidirectional):
    keys = past_length + TOKENS
    past = floats(2, BATCH, HEADS, past_length, WIDTH) if past_length else None
    bias = None if past_length else floats(1, HEADS, TOKENS, keys)
    attributes = {"num_heads": HEADS, "unidirectional": unidirectional, "outputs": 2 if past_length else 1}
    program = check_microsoft("Attention", *PROJECTION, masks(keys)[form], past, bias, **attributes)
    assert "Attention" in program.ops()


def test_attention_attributes():
    x, weights, bias = floats(BATCH, TOKENS, 10), floats(10, 22), floats(22)
    attributes = {"qkv_hidden_sizes": [8, 8, 6], "scale": 0.1, "mask_filter_value": -2.0}
    check_microsoft("Attention", x, weights, bias, raw_mask(BATCH, TOKENS), num_heads=HEADS, **attributes)
    check_microsoft("Attention", *PROJECTION, num_heads=HEADS, unidirectional=1, outputs=2)


def test_attention_in_buffers_for_the_longest_sequence():
    mask, buffer = raw_mask(BATCH, 1, 9, 9), floats(2, BATCH, HEADS, 9, WIDTH)
    y, present = answers(
        "Attention", *PROJECTION, mask[:, 0, 2:5, :5], buffer[..., :2, :], num_heads=HEADS, outputs=2
    )
    expected = [y, np.concatenate([present, buffer[..., 5:, :]], 3)]
    attributes = {"num_heads": HEADS, "past_present_share_buffer": 1, "outputs": 2}
    check_microsoft(
        "Attention", *PROJECTION, mask, buffer, None, np.int32(2), expected=expected, **attributes
    )


def test_attention_with_rotation():
    x, weights, bias = PROJECTION
    query, key, value = np.split(x @ weights.array + bias.array, 3, 2)
    angles = np.outer(np.arange(TOKENS), [1, 0.01]).astype(np.float32)
    query, key = (
        answers("RotaryEmbedding", part, np.int64([0]), np.cos(angles), np.sin(angles))[0]
        for part in (query, key)
    )
    expected = answers("MultiHeadAttention", query, key, value, num_heads=HEADS)
    check_microsoft("Attention", *PROJECTION, num_heads=HEADS, do_rotary=1, expected=expected)


@pytest.mark.parametrize("columns", [(), (3 * HIDDEN,)])
def test_quantized_attention(columns):
    weights = constant(codes(10, 3 * HIDDEN, dtype=np.int8, bits=7))
    factors = scales(about=0.01), constant(scales(*columns, about=0.01))
    zero_points = np.uint8(120), constant(codes(*columns, dtype=np.int8, bits=2))
    operands = codes(BATCH, TOKENS, 10), weights, PROJECTION[2], *factors, raw_mask(BATCH, 5), *zero_points
    past = floats(2, BATCH, HEADS, 2, WIDTH)
    check_microsoft("QAttention", *operands, past, num_heads=HEADS, unidirectional=1, outputs=2)


@pytest.mark.parametrize("form", ["none", "ends", "keys", "queries and keys"])
def test_cross_attention(form):
    operands = (
        floats(BATCH, TOKENS, HIDDEN),
        floats(BATCH, 5, HIDDEN),
        floats(BATCH, 5, 6),
        constant(floats(22)),
    )
    check_microsoft(
        "MultiHeadAttention", *operands, masks(5)[form], floats(BATCH, 1, TOKENS, 5), num_heads=HEADS
    )


def test_multi_head_attention_with_a_past():
    operands = [floats(BATCH, TOKENS, HIDDEN, seed=seed) for seed in range(3)]
    past = [floats(BATCH, HEADS, 4, WIDTH, seed=seed) for seed in range(2)]
    rest = floats(3 * HIDDEN), raw_mask(BATCH, 7), None, *past
    check_microsoft("MultiHeadAttention", *operands, *rest, num_heads=HEADS, unidirectional=1, outputs=3)
    check_microsoft("MultiHeadAttention", operands[0], *past, floats(3 * HIDDEN), num_heads=HEADS, scale=0.3)


def test_packed_multi_head_attention():
    packed = floats(BATCH, TOKENS, HEADS, 3, WIDTH)
    parts = [packed[:, :, :, i].reshape(BATCH, TOKENS, HIDDEN) for i in range(3)]
    expected = answers("MultiHeadAttention", *parts, num_heads=HEADS)
    check_microsoft("MultiHeadAttention", packed, num_heads=HEADS, expected=expected)
    check_microsoft(
        "MultiHeadAttention", parts[0], packed[:, :, :, 1:].copy(), num_heads=HEADS, expected=expected
    )


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [np.int64([2]), np.int64([[0, 1, 2], [6, 4, 5]])])
def test_rotary_embedding(interleaved, shape, positions):
    for pairs, attributes in [(4, {}), (2, {"rotary_embedding_dim": 4, "num_heads": 2})]:
        tables = constant(floats(7, pairs)), constant(floats(7, pairs, seed=1))
        check_microsoft(
            "RotaryEmbedding", floats(*shape), positions, *tables, interleaved=interleaved, **attributes
        )


def decoder_operands(tokens, capacity, lengths, is_packed=False):
    """Four query heads of 16 features share two key heads."""
    batch = len(lengths)
    parts = [floats(batch, tokens, heads * 16, seed=seed) for seed, heads in enumerate([4, 2, 2])]
    past = [None if capacity is None else floats(batch, 2, capacity, 16, seed=seed) for seed in range(2)]
    parts = [np.concatenate(parts, 2), None, None] if is_packed else parts
    return *parts, *past, np.int32(lengths) - 1, np.int32(max(lengths))


# New tokens, the length of the past's buffer, and each sequence's whole length.
STEPS = [(4, None, [4, 4]), (4, 0, [4]), (1, 5, [6, 6]), (1, 5, [6, 3]), (1, 9, [4, 7]), (3, 4, [7])]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "attributes", [{}, {"local_window_size": 2, "scale": 0.4}, {"softcap": 1.5}, {"smooth_softmax": 1}]
)
def test_group_query_attention(step, attributes):
    check_microsoft(
        "GroupQueryAttention", *decoder_operands(*step), num_heads=4, kv_num_heads=2, outputs=3, **attributes
    )


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("interleaved", [0, 1])
def test_group_query_attention_with_rotation(step, interleaved):
    operands = (
        *decoder_operands(*step, is_packed=True),
        constant(floats(12, 8)),
        constant(floats(12, 8, seed=1)),
    )
    attributes = {"do_rotary": 1, "rotary_interleaved": interleaved, "outputs": 3}
    program = check_microsoft("GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, **attributes)
    assert "Attention" in program.ops()


@pytest.mark.parametrize("qk_output", [1, 2])
def test_group_query_attention_with_every_input(qk_output):
    tables = constant(floats(12, 8)), constant(floats(12, 8, seed=1))
    operands = *decoder_operands(3, 4, [7]), *tables, np.int64([[9, 2, 5]]), floats(1, 4, 3, 7), floats(4)
    attributes = {"do_rotary": 1, "qk_output": qk_output, "outputs": 4}
    check_microsoft("GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, **attributes)


def test_a_padded_prompt():
    model, feeds = op_model(
        "GroupQueryAttention",
        *decoder_operands(4, None, [4, 2]),
        domain=MICROSOFT,
        num_heads=4,
        kv_num_heads=2,
        outputs=3,
    )
    got, expected = Program(model).run(feeds)["y0"], expected_outputs(model, feeds)["y0"]
    np.testing.assert_allclose(got[:, :2], expected[:, :2], atol=1e-5)


@pytest.mark.parametrize(
    ("mention", "attributes"),
    [
        ("num_heads", {"num_heads": 0}),
        ("heads", {"num_heads": 3}),
        ("3 elements", {"num_heads": 2, "qkv_hidden_sizes": [8]}),
    ],
)
def test_bad_attributes_are_refused(mention, attributes):
    with pytest.raises(RabbetError, match=mention):
        Program(op_model("Attention", *PROJECTION, domain=MICROSOFT, **attributes)[0])
