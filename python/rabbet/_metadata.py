"""What an ONNX file says about itself. Only its outermost fields are read, so its size does not matter."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from ._program import Source

VARINT, BYTES = 0, 2  # protobuf's wire types, of which ModelProto uses no others
IR_VERSION, MODEL_VERSION, METADATA = 1, 5, 14
TEXTS = {2: "producer_name", 4: "domain", 6: "description"}


@dataclass
class ModelMetadata:
    producer_name: str = ""
    domain: str = ""
    description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        byte = int.from_bytes(file.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def read_fields(file: BinaryIO, wanted: set[int]) -> Iterator[tuple[int, int | bytes]]:
    while (key := read_varint(file)) and key % 8 in (VARINT, BYTES):
        number, value = key // 8, read_varint(file)
        if key % 8 == VARINT:
            yield number, value
        elif number in wanted:
            yield number, file.read(value)
        else:
            file.seek(value, os.SEEK_CUR)


def to_text(value: int | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else ""


def open_source(source: Source) -> BinaryIO:
    if isinstance(source, str | os.PathLike):
        return open(source, "rb") if os.path.isfile(source) else io.BytesIO()
    is_bytes = isinstance(source, bytes | bytearray | memoryview)
    return io.BytesIO(source if is_bytes else source.SerializeToString())  # type: ignore[arg-type, union-attr]


def read_metadata(source: Source) -> ModelMetadata:
    """For a model that has compiled. It is empty for other formats, which do not begin with an IR version."""
    metadata = ModelMetadata()
    with open_source(source) as file:
        # A SavedModel begins with the same field, set to 1.
        if read_varint(file) != IR_VERSION * 8 or read_varint(file) <= 1:
            return metadata
        for number, value in read_fields(file, {*TEXTS, METADATA}):
            if number in TEXTS:
                setattr(metadata, TEXTS[number], to_text(value))
            elif number == MODEL_VERSION and isinstance(value, int):
                metadata.version = value
            elif number == METADATA and isinstance(value, bytes):
                entry = dict(read_fields(io.BytesIO(value), {1, 2}))
                metadata.custom_metadata_map[to_text(entry.get(1))] = to_text(entry.get(2))
    return metadata
