"""Whatever users give, as the extension takes it, and the types that NumPy lacks.

An encoded tensor is a DLPack capsule, or its type's number, its shape and an array of its bytes.
A sequence is a list of those, and an optional without a value is None.
"""

import math
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidError, UnsupportedError

Array = NDArray[Any]

# By rabbet_dtype. Those from bfloat16 on are ml_dtypes'.
NAMES = (
    *("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
    *("float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn"),
    *("float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn"),
    *("float8_e8m0fnu", "uint2", "int2"),
)
CODES = {name: code for code, name in enumerate(NAMES)}
UNDEFINED, STRING, BFLOAT16, LIST = CODES["undefined"], CODES["string"], CODES["bfloat16"], 63
PLAIN_DTYPES = tuple(
    None if code in (UNDEFINED, STRING) else np.dtype(NAMES[code]) for code in range(BFLOAT16)
)
PACKED_BITS = {"uint4": 4, "int4": 4, "float4_e2m1fn": 4, "uint2": 2, "int2": 2}
DLPACK_HOST = 1

dtype_of = attrgetter("dtype")


def find_dtype(code: int) -> np.dtype[Any] | None:
    """None for a list, and for a type of ml_dtypes where that is not installed."""
    if code < BFLOAT16:
        return PLAIN_DTYPES[code]
    try:
        import ml_dtypes
    except ImportError:
        return None
    return np.dtype(getattr(ml_dtypes, NAMES[code])) if code < len(NAMES) else None


def require_dtype(code: int) -> np.dtype[Any]:
    dtype = find_dtype(code)
    if dtype is None:
        raise UnsupportedError(f"NumPy has no type {NAMES[code]}; `pip install ml_dtypes` adds it")
    return dtype


def code_of(dtype: np.dtype[Any]) -> int | None:
    # A dtype works its name out anew each time, which takes longer than a small model's run.
    return PLAIN_CODES.get(dtype) or CODES.get(dtype.name)


PLAIN_CODES = {dtype: code for code, dtype in enumerate(PLAIN_DTYPES) if dtype is not None}


def pack(array: Array, bits: int) -> Array:
    unpacked = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
    return np.packbits(unpacked, bitorder="little")


def unpack(packed: Array, bits: int, count: int) -> Array:
    unpacked = np.unpackbits(packed, count=count * bits, bitorder="little")
    return np.packbits(unpacked.reshape(count, bits), axis=1, bitorder="little")


def decode(code: int, shape: tuple[int, ...], data: bytearray) -> Array:
    array = np.frombuffer(data, np.uint8)
    if bits := PACKED_BITS.get(NAMES[code]):
        array = unpack(array, bits, math.prod(shape))
    return array.reshape(-1).view(require_dtype(code)).reshape(shape)


def is_integer(code: int) -> bool:
    return "int" in NAMES[code]


def is_float(code: int) -> bool:
    return "float" in NAMES[code]


def is_convertible(array: Array, found: int, expected: int) -> bool:
    """Floats may be rounded. Integers and bools become another kind only if their whole range fits."""
    if is_float(found):
        return is_float(expected)
    if is_integer(expected):
        return is_integer(found) or NAMES[found] == "bool"
    return is_float(expected) and np.can_cast(array.dtype, require_dtype(expected))


def convert(array: Array, name: str, found: int, expected: int, is_typed: bool) -> Array:
    """Python's numbers have no type of their own, so only their values matter."""
    if array.dtype.kind == "c" or (is_typed and not is_convertible(array, found, expected)):
        raise InvalidError(
            f"input '{name}' has the wrong type: expected {NAMES[expected]}, found {NAMES[found]}"
        )
    if is_float(expected):
        return array.astype(require_dtype(expected), order="C")
    with np.errstate(invalid="ignore"):
        converted = array.astype(require_dtype(expected), order="C")
    lost = array[converted != array]
    if lost.size:
        raise InvalidError(f"input '{name}' is {NAMES[expected]}, which cannot hold the value {lost[0]}")
    return converted


def from_dlpack(value: Any) -> Any:
    """An array over the same memory, or the capsule if NumPy cannot hold it."""
    if value.__dlpack_device__()[0] == DLPACK_HOST:
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError):
            pass
    return value.__dlpack__()


def is_foreign(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def encode_tensor(value: Any, name: str, expected: int, rank: int) -> object:
    if is_foreign(value):
        value = from_dlpack(value)
        if not isinstance(value, np.ndarray):
            return value
    is_typed = type(value) not in (bool, int, float, list, tuple)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidError(f"input '{name}': {error}") from None
    if array.ndim == 0 and rank > 0 and not is_typed:
        array = array.reshape((1,) * rank)
    code = code_of(array.dtype)
    if code is None:
        raise InvalidError(
            f"input '{name}' must hold numbers, but is a {type(value).__name__} of {array.dtype}"
        )
    if expected not in (code, UNDEFINED):
        array, code = convert(array, name, code, expected, is_typed), expected
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    bits = PACKED_BITS.get(NAMES[code])
    return code, array.shape, pack(array, bits) if bits else array


def encode_input(value: object, name: str, expected: int, rank: int) -> object:
    if value is None:
        return None
    if expected != LIST:
        return encode_tensor(value, name, expected, rank)
    if isinstance(value, list | tuple):
        return [encode_tensor(item, name, UNDEFINED, 0) for item in value]
    return encode_tensor(value, name, UNDEFINED, 0)


def encode_output(value: Any, name: str) -> object:
    if is_foreign(value):
        return value.__dlpack__()
    if not isinstance(value, np.ndarray):
        raise InvalidError(f"output '{name}' must go to an array, not a {type(value).__name__}")
    code = code_of(value.dtype)
    if code is None or NAMES[code] in PACKED_BITS or not value.dtype.isnative:
        raise InvalidError(f"output '{name}' cannot go to an array of {value.dtype}")
    if not value.flags.carray:
        raise InvalidError(f"output '{name}' must go to an array that is writable, aligned and C-contiguous")
    return code, value.shape, value
