"""Seeded operands of any type for TFLite's ops."""

import numpy as np
from litert import Tensor

ZERO_POINTS = {np.uint8: 120, np.int8: -5, np.int16: 0}


def samples(dtype, *shape):
    """Floats are normal with a deviation of 2, and integers are up to 40 in size."""
    generator = np.random.default_rng([0, *shape])
    kind = np.dtype(dtype).kind
    if kind == "f":
        return np.asarray(2 * generator.standard_normal(shape), dtype)
    low, high = {"b": (0, 1), "u": (0, 40), "i": (-40, 40)}[kind]
    return np.asarray(generator.integers(low, high, shape, endpoint=True), dtype)


def quantized(dtype, reach, *shape):
    """Its numbers go about from -reach to reach. Without a shape it is a result, and has no data."""
    limits = np.iinfo(dtype)
    generator = np.random.default_rng([int(10 * reach), *shape])
    data = generator.integers(limits.min, limits.max, shape, dtype, endpoint=True) if shape else None
    return Tensor(dtype, shape, data, scale=2 * reach / 2**limits.bits, zero_point=ZERO_POINTS[dtype])
