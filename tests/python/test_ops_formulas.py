"""Einsum, rotary embedding, and the other ops of linear algebra and of the newest opsets."""

import numpy as np
import pytest
from binding import Program
from op_cases import assert_refused
from oracle import check_op, constant, floats, op_model
from single_op import check_reference

SIZES = dict(zip("abcdeA", [2, 3, 4, 5, 1, 3], strict=True))


def random_equation(generator):
    """With repeated letters, scalars, and ellipses that broadcast."""
    terms = [
        "".join(generator.choice(list(SIZES), generator.integers(4))) for _ in range(generator.integers(1, 4))
    ]
    shapes = [[SIZES[letter] for letter in term] for term in terms]
    result = "".join(
        letter for letter in generator.permutation(sorted(set("".join(terms)))) if generator.random() < 0.5
    )
    if generator.random() < 0.4:
        result = "..." + result
        for i, term in enumerate(terms):
            place = generator.integers(len(term) + 1)
            terms[i] = term[:place] + "..." + term[place:]
            shapes[i][place:place] = [[], [2], [3, 1], [3, 2]][generator.integers(4)]
    return " , ".join(terms) + (" -> " + result if generator.random() < 0.7 else ""), shapes


def test_einsum_agrees_with_numpy():
    generator = np.random.default_rng(0)
    for _ in range(200):
        equation, shapes = random_equation(generator)
        operands = [floats(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        check_op("Einsum", *operands, equation=equation, expected=np.einsum(equation, *operands), atol=1e-4)


def test_einsum_edges():
    a, b = np.arange(12, dtype="b").reshape(3, 4), np.arange(8, dtype="b").reshape(4, 2)
    check_op("Einsum", a, b, equation="ij,jk", expected=a @ b)
    check_op("Einsum", floats(3, 0), floats(0, 2, 2), equation="ij,jkl", expected=np.zeros((3, 2, 2), "f"))
    check_op("Einsum", constant(floats(3, 1)), floats(4, 2), equation="ij,jk")


def test_einsum_is_a_matrix_product():
    model, _ = op_model("Einsum", floats(2, 3, 4, 5), floats(2, 3, 5, 6), equation="bhij,bhjk->bhik")
    assert Program(model).ops() == ["MatMul"]


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "a term for each"),
        ("i1", "a letter"),
        ("ij->k", "no operand"),
        ("ij->ii", "repeats"),
        ("ijk", "3 axes"),
        ("ij-", "'->'"),
        ("ij->i,j", "the end"),
        ("...i...", "a letter"),
        ("ii", "reshaped"),
    ],
)
def test_einsum_refuses(equation, message):
    assert_refused(message, "Einsum", floats(2, 3), equation=equation)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("width", [0, 4])
def test_rotary_embedding(width, interleaved):
    settings = {"interleaved": interleaved, "rotary_embedding_dim": width, "opset": 23}
    half = width // 2 or 4
    tables = [floats(9, half, seed=seed) for seed in (1, 2)]
    positions = np.arange(10).reshape(2, 5) % 9
    check_op("RotaryEmbedding", floats(2, 3, 5, 8), *tables, positions, **settings)
    check_op(
        "RotaryEmbedding", floats(2, 5, 24), *(table[positions] for table in tables), num_heads=3, **settings
    )


def test_determinant():
    for x in floats(2, 3, 6, 6), floats(1, 1), np.ones((3, 3), "f"), np.eye(3)[::-1], floats(2, 0, 0):
        check_op("Det", x, expected=np.linalg.det(x))
    assert_refused("square", "Det", floats(2, 3))


def test_eye_like():
    check_op("EyeLike", floats(3, 5), k=-1)
    check_op("EyeLike", floats(4, 3), k=1, dtype=7)


def test_statistics_of_the_batch():
    x = floats(4, 3, 5, 2) + 2
    check_op("MeanVarianceNormalization", x, axes=[1, 3])
    check_op("MeanVarianceNormalization", x, across_channels=1, normalize_variance=0, opset=8)
    parameters = [np.abs(floats(3, seed=seed)) for seed in range(4)]
    for batch in x, x[..., 0, 0]:
        check_reference("BatchNormalization", batch, *parameters, training_mode=1, momentum=0.7, outputs=3)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(reduction):
    scores, labels = floats(3, 4, 2), np.array([[0, -100], [3, 1], [-100, 2]])
    settings = {"reduction": reduction, "ignore_index": -100}
    check_op("NegativeLogLikelihoodLoss", scores, labels, np.abs(floats(4)), **settings)
    check_op("SoftmaxCrossEntropyLoss", scores, labels, outputs=2, **settings)


def test_ops_of_opset_26():
    x = floats(3, 4)
    check_op("BitCast", x, to=6, opset=26, expected=x.view("i"))
    check_op("BitCast", np.array([0, 1, 2], "B"), to=9, opset=26, expected=np.array([False, True, True]))
    assert_refused("differ in size", "BitCast", x, to=7, opset=26)
    check_op("CumProd", x, np.array(1), opset=26, expected=x.cumprod(1))
    check_op(
        "CumProd",
        np.array([2, 3, 4], "i"),
        np.array(0),
        exclusive=1,
        reverse=1,
        opset=26,
        expected=np.array([12, 4, 1], "i"),
    )


@pytest.mark.parametrize("steps", [1, 6])
def test_causal_convolution(steps):
    x, weights, bias, past = floats(2, 3, steps), floats(3, 1, 4), floats(3), floats(2, 3, 3)
    for state in past, None:
        joined = np.concatenate([past * (state is not None), x], axis=2)
        y = (np.lib.stride_tricks.sliding_window_view(joined, 4, axis=2) * weights).sum(-1) + bias[:, None]
        expected = [y / (1 + np.exp(-y)), joined[..., -3:]]
        check_op(
            "CausalConvWithState",
            x,
            constant(weights),
            bias,
            state,
            activation="silu",
            outputs=2,
            opset=27,
            expected=expected,
        )


@pytest.mark.parametrize(
    ("rule", "decays", "rates"), [("linear", 0, 0), ("gated", 8, 0), ("delta", 0, 1), ("gated_delta", 2, 2)]
)
def test_linear_attention(rule, decays, rates):
    query, key, value, past = floats(2, 5, 16), floats(2, 5, 8) / 2, floats(2, 5, 6), floats(2, 2, 4, 3)
    decay = -np.abs(floats(2, 5, decays)) if decays else None
    beta = np.abs(floats(2, 5, rates)) if rates else None
    state, results = past, []
    for step in range(5):
        keys, values = key[:, step].reshape(2, 2, 4, 1), value[:, step].reshape(2, 2, 1, 3)
        if decays:
            state = state * np.exp(decay[:, step].reshape(2, 2, -1, 1))
        if rates:
            values = beta[:, step, :, None, None] * (values - (state * keys).sum(2, keepdims=True))
        state = state + keys * values
        results.append((query[:, step].reshape(2, 2, 2, 4) @ state).reshape(2, 12) / 2)
    settings = {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": rule, "outputs": 2, "opset": 27}
    check_op(
        "LinearAttention",
        query,
        key,
        value,
        past,
        decay,
        beta,
        expected=[np.stack(results, 1), state],
        **settings,
    )


def test_forms_of_opset_28():
    a, b = floats(3, 4) * 5, floats(3, 4, seed=1)
    check_op("Mod", a, b, opset=28, expected=a % b)
    check_op("SwiGLU", a, b, alpha=0.5, opset=28, expected=a / (1 + np.exp(-a / 2)) * b)
    x, shifts = np.array([-8, -8, -8, 65], "b"), np.array([1, 8, -1, 1], "b")
    check_op("BitShift", x, shifts, direction="RIGHT", opset=28, expected=np.array([-4, -1, -1, 32], "b"))
    check_op("BitShift", x, shifts, direction="LEFT", opset=28, expected=np.array([-16, 0, 0, -126], "b"))
