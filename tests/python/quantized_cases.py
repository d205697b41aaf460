"""What the tests of quantized ops and of ONNX Runtime's own ops share."""

import numpy as np
from binding import Program
from onnx import helper
from oracle import BACKENDS, check_op, constant, expected_outputs, floats, op_model

BYTES = [np.uint8, np.int8]
MICROSOFT = "com.microsoft"


def codes(*shape, dtype=np.uint8, seed=0, bits=8):
    """Integers spread over so many bits. With 7, ONNX Runtime's products cannot saturate on any CPU."""
    low = -(1 << bits - 1) if np.dtype(dtype).name.startswith("int") else 0
    return np.asarray(np.random.default_rng(seed).integers(low, low + (1 << bits), shape)).astype(dtype)


def scales(*shape, about=0.05, dtype=np.float32):
    return np.asarray(about * (1 + 0.3 * np.tanh(floats(*shape, seed=7)))).astype(dtype)


def parameters(scale, dtype, zero_point=3):
    """A constant scale and zero point, the latter counted from the middle of the type."""
    return constant(scale, np.float32), constant(zero_point + (128 if dtype is np.uint8 else 0), dtype)


def check_microsoft(op, *operands, **keywords):
    return check_op(op, *operands, domain=MICROSOFT, **keywords)


def check_rounded(op, *operands, attributes=None, **keywords):
    """Like check_op, but a result on a tie may round either way. `attributes` may have any names."""
    for open_dims in (False, True):
        model, feeds = op_model(op, *operands, open_dims=open_dims, **keywords)
        model.graph.node[0].attribute.extend(
            helper.make_attribute(*item) for item in (attributes or {}).items()
        )
        expected = expected_outputs(model, feeds)["y0"]
        assert len(np.unique(expected)) > 2
        for backend in BACKENDS:
            got = Program(model, backend).run(feeds)["y0"]
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
            errors = np.abs(got.astype(int) - expected)
            assert errors.max() <= 1
            assert errors.sum() <= max(1, errors.size // 50)
