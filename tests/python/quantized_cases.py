"""What the tests of quantized ops share."""

import numpy as np
from binding import Program
from oracle import BACKENDS, constant, expected_outputs, floats, op_model

BYTES = [np.uint8, np.int8]


def codes(*shape, dtype=np.uint8, seed=0, bits=8):
    """Integers spread over so many bits. With 7, ONNX Runtime's products cannot saturate on any CPU."""
    low = -(1 << bits - 1) if np.dtype(dtype).name.startswith("int") else 0
    return np.asarray(np.random.default_rng(seed).integers(low, low + (1 << bits), shape)).astype(dtype)


def scales(*shape, about=0.05, dtype=np.float32):
    return np.asarray(about * (1 + 0.3 * np.tanh(floats(*shape, seed=7)))).astype(dtype)


def parameters(scale, dtype, zero_point=3):
    """A constant scale and zero point, the latter counted from the middle of the type."""
    return constant(scale, np.float32), constant(zero_point + (128 if dtype is np.uint8 else 0), dtype)


def check_rounded(op, *operands, **keywords):
    """Like check_op, but a result that lies on a tie may round either way."""
    model, feeds = op_model(op, *operands, **keywords)
    expected = expected_outputs(model, feeds)["y0"]
    assert len(np.unique(expected)) > 2
    for variant in (model, op_model(op, *operands, open_dims=True, **keywords)[0]):
        for backend in BACKENDS:
            got = Program(variant, backend).run(feeds)["y0"]
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
            errors = np.abs(got.astype(int) - expected)
            assert errors.max() <= 1
            assert errors.sum() <= max(1, errors.size // 50)
