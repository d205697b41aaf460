"""What the tests of single ops share, for where ONNX Runtime cannot be the judge."""

import numpy as np
import pytest
from binding import Program, RabbetError
from oracle import constant, op_model

SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, np.float32, np.float64]
SIZES = [np.bool_, np.float16, np.float32, np.int64]  # a type of each width


def ints(*items):
    """A constant list of int64."""
    return constant(np.array(items, np.int64))


def counting(*shape, dtype=np.float32):
    """Elements that tell where they came from."""
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    return np.asarray(numbers % 3 == 0 if dtype is np.bool_ else numbers).astype(dtype)


def extremes(dtype):
    """Integers from the ends and the middle of a type."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([low, low + 1, max(low, -7), max(low, -1), 0, 1, 2, 7, high - 1, high], dtype)


def run_op(op, *arrays, opset=25, **attributes):
    """The first output of one node on the portable kernels. Every input is fed, or omitted if None."""
    model, feeds = op_model(op, *arrays, opset=opset, **attributes)
    return Program(model, backend="portable").run(feeds)["y0"]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)


def assert_refused(mention, op, *arrays, **attributes):
    with pytest.raises(RabbetError, match=mention):
        run_op(op, *arrays, **attributes)
