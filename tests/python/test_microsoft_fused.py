"""ONNX Runtime's fused float ops, against ONNX Runtime, or a formula where it has no CPU kernel."""

import itertools

import numpy as np
import pytest
from binding import Program, RabbetError
from onnx import helper
from oracle import check_model, check_op, constant, floats, make_model, op_model
from quantized_cases import MICROSOFT, check_microsoft, codes


@pytest.mark.parametrize(
    ("activation", "values"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(activation, values):
    operands = floats(2, 3, 6, 5), constant(floats(4, 3, 3, 3)), constant(floats(4))
    attributes = {"activation": activation, "activation_params": values or None, "pads": [1] * 4}
    check_microsoft("FusedConv", *operands, **attributes)
    check_microsoft("FusedConv", *operands, floats(2, 4, 6, 5), **attributes)


@pytest.mark.parametrize(
    ("activation", "names"),
    [
        ("Relu", []),
        ("Softsign", []),
        ("Elu", ["alpha"]),
        ("Selu", ["alpha", "gamma"]),
        ("HardSigmoid", ["alpha", "beta"]),
        ("ScaledTanh", ["alpha", "beta"]),
        ("ParametricSoftplus", ["alpha", "beta"]),
    ],
)
def test_fused_gemm(activation, names):
    values = {f"activation_{name}": 0.3 + 0.4 * i for i, name in enumerate(names)}
    operands = floats(3, 5), constant(floats(4, 5)), constant(floats(4))
    check_microsoft("FusedGemm", *operands, transB=1, alpha=0.5, activation=activation, **values)


@pytest.mark.parametrize("flags", list(itertools.product([0, 1], repeat=4)))
def test_fused_matmul(flags):
    attributes = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags, strict=True))
    check_microsoft("FusedMatMul", floats(3, 3, 3, 3), floats(3, 3, 3, 3, seed=1), alpha=0.7, **attributes)


def test_gelus():
    x, bias = floats(2, 3, 8) * 3, constant(floats(8))
    check_microsoft("Gelu", x)
    check_microsoft("BiasGelu", x, bias)
    check_microsoft("FastGelu", x)
    check_microsoft("FastGelu", x, bias)
    check_microsoft("QuickGelu", x)
    check_microsoft("QuickGelu", x, alpha=1.0)


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_skip_normalization(op, skip, count):
    vectors = {f"v{i}": floats(8, seed=i) for i in range(min(count, 2 if "Simplified" in op else 3))}
    feeds = {"x": floats(2, 3, 8), "skip": floats(*skip, seed=1)}
    node = helper.make_node(op, [*feeds, *vectors], ["y", "", "", "sum"], domain=MICROSOFT, epsilon=0.01)
    check_model(make_model([node], feeds, ["y", "sum"], vectors), feeds)


@pytest.mark.parametrize(("axis", "shape"), [(-1, (8,)), (1, (3, 8))])
def test_simplified_layer_normalization(axis, shape):
    x, scale = floats(2, 3, 8), floats(*shape)
    check_op("SimplifiedLayerNormalization", x, scale, axis=axis, epsilon=0.01)
    inverse = 1 / np.sqrt((x * x).mean(tuple(range(axis % 3, 3)), keepdims=True) + np.float32(1e-5))
    check_op(
        "SimplifiedLayerNormalization",
        x,
        scale,
        axis=axis,
        outputs=2,
        expected=[x * inverse * scale, inverse],
    )


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("positions", [None, (1, 5), (2, 5)])
def test_embed_layer_normalization(has_segments, positions):
    def ids(*shape, seed=0):
        return codes(*shape, bits=3, seed=seed).astype(np.int32)

    words, places, segments = (constant(floats(8, 6, seed=seed)) for seed in range(3))
    check_microsoft(
        "EmbedLayerNormalization",
        ids(2, 5),
        ids(2, 5, seed=1) if has_segments else None,
        *(
            words,
            places,
            segments if has_segments else None,
            constant(floats(6)),
            constant(floats(6, seed=1)),
        ),
        np.int32([[1, 1, 1, 0, 0], [1] * 5]) if has_segments else None,
        positions and ids(*positions, seed=2),
        outputs=3,
    )


@pytest.mark.parametrize(("is_inner", "shape"), [(1, (2, 1, 4, 5)), (0, (1, 3, 4, 5))])
def test_bias_softmax(is_inner, shape):
    x, bias = floats(2, 3, 4, 5), floats(*shape)
    powers = np.exp(x + bias)
    expected = powers / powers.sum((2, 3), keepdims=True)
    check_microsoft("BiasSoftmax", x, bias, axis=2, is_inner_broadcast=is_inner, expected=expected)


def test_group_norm():
    x, gamma, beta = floats(2, 3, 4, 6), floats(6), floats(6, seed=1)
    groups = x.reshape(2, 12, 2, 3)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    y = normal.reshape(x.shape) * gamma + beta
    check_microsoft("GroupNorm", x, gamma, beta, groups=2, activation=1, expected=y / (1 + np.exp(-y)))
    x, y = np.moveaxis(x, 3, 1).copy(), np.moveaxis(y, 3, 1)
    check_microsoft("GroupNorm", x, gamma, beta, groups=2, activation=0, channels_last=0, expected=y)


def test_channels_last_max_pool():
    check_microsoft(
        "NhwcMaxPool", codes(2, 7, 6, 3, dtype=np.int8), kernel_shape=[3, 2], strides=[2, 2], pads=[1] * 4
    )


def test_unknown_activation_is_named():
    model, _ = op_model("FusedGemm", floats(2, 2), floats(2, 2), domain=MICROSOFT, activation="Shape")
    with pytest.raises(RabbetError, match="activation 'Shape'"):
        Program(model)


def test_blocked_layout_asks_for_the_unoptimized_file():
    model, _ = op_model("ReorderInput", floats(1, 16, 2, 2), domain="com.microsoft.nchwc")
    with pytest.raises(RabbetError, match="unoptimized file"):
        Program(model)
