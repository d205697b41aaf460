"""The keywords that `compile`, `convert` and `build` share, and how they reach the library."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypedDict

from ._errors import InvalidError

Names = str | Sequence[str]
Setting = tuple[str, tuple[object, ...]]

PRECISIONS = ("fp32", "fp16", "bf16")  # by rabbet_precision
MATCH_OP, MATCH_NODE = 1, 2


class Options(TypedDict, total=False):
    threads: int | None
    precision: Literal["fp32", "fp16", "bf16"] | None
    backend: Names | os.PathLike[str] | None
    memory_limit: int | None
    only_ops: Names | None
    exclude_ops: Names | None
    exclude_nodes: Names | None
    inputs: Names | None
    outputs: Names | None
    shapes: Mapping[str, Sequence[int | None]] | None
    dims: Mapping[str, int] | None
    signature: str | None
    copy: bool


def listed(names: Names | None) -> list[str]:
    """A model's names may hold commas, so one string is one name."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def split(names: Names | os.PathLike[str] | None) -> list[str]:
    if isinstance(names, os.PathLike):
        return [os.path.abspath(names)]
    return [name.strip() for text in listed(names) for name in text.split(",") if name.strip()]


def each(setting: str, names: Iterable[str]) -> Iterator[Setting]:
    return ((setting, (name,)) for name in names)


def opset_settings(opset: int | None) -> list[Setting]:
    return [] if opset is None else [("opset", (opset,))]


def amount(name: str, value: int | None) -> int:
    if isinstance(value, str):
        raise TypeError(f"{name} is a number, not the str {value!r}")
    if value and value < 0:
        raise InvalidError(f"{name} cannot be negative")
    return int(value or 0)


def reading_settings(options: Options) -> Iterator[Setting]:
    yield "copy", (options.get("copy"),)
    yield from each("input", listed(options.get("inputs")))
    yield from each("output", listed(options.get("outputs")))
    yield from each("signature", listed(options.get("signature")))
    for name, shape in (options.get("shapes") or {}).items():
        yield "shape", (name, tuple(-1 if size is None else size for size in shape))
    for dim in (options.get("dims") or {}).items():
        yield "dim", dim


def engine_settings(options: Options) -> Iterator[Setting]:
    precision = options.get("precision") or "fp32"
    if precision not in PRECISIONS:
        raise InvalidError(f"precision must be 'fp32', 'fp16' or 'bf16', not {precision!r}")
    threads = amount("threads", options.get("threads"))
    memory_limit = amount("memory_limit", options.get("memory_limit"))
    yield "engine", (threads, PRECISIONS.index(precision), memory_limit)
    yield from each("backend", split(options.get("backend")))


def selection_settings(options: Options) -> Iterator[Setting]:
    only_ops = split(options.get("only_ops"))
    if only_ops:
        yield "assign", (MATCH_OP, "*", "portable")
    yield from (("assign", (MATCH_OP, op, None)) for op in only_ops)
    yield from (("assign", (MATCH_OP, op, "portable")) for op in split(options.get("exclude_ops")))
    yield from (("assign", (MATCH_NODE, node, "portable")) for node in listed(options.get("exclude_nodes")))


def to_settings(options: Options) -> list[Setting]:
    for name in options:
        if name not in Options.__annotations__:
            raise TypeError(f"there is no option '{name}'; there are {', '.join(Options.__annotations__)}")
    return [*reading_settings(options), *engine_settings(options), *selection_settings(options)]
