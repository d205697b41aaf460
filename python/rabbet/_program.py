"""Compiling, running and saving models."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Unpack

import numpy as np

from . import _core
from ._arrays import find_dtype
from ._options import Names, Options, Setting, each, opset_settings, split, to_settings


class Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Path = str | os.PathLike[str]
Source = Path | bytes | bytearray | memoryview | Message


class Value(NamedTuple):
    """An input or an output.

    The dtype is None for a sequence or an optional, and the shape is None if the rank is open.
    An open dimension is its name, or None if it has none.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None


def describe(name: str, code: int, shape: Sequence[int | str | None] | None) -> Value:
    return Value(name, find_dtype(code), None if shape is None else tuple(shape))


def open_model(source: Source, options: "_core._Options") -> "_core._Model":
    if isinstance(source, str | os.PathLike):
        return _core.open_path(os.fsencode(source), options)
    if isinstance(source, bytes | bytearray | memoryview):
        return _core.open_bytes(source, options)
    if hasattr(source, "SerializeToString"):
        return _core.open_bytes(source.SerializeToString(), options)
    raise TypeError(f"a model is a path, bytes or a protobuf message, not a {type(source).__name__}")


class Session:
    """One stream of runs, from `Program.session`, for one thread at a time."""

    def __init__(self, session: _core.Session) -> None:
        self._session = session

    def run(self, inputs: Mapping[str, object], *, out: Mapping[str, object] | None = None) -> dict[str, Any]:
        """As `Program.run`, but from the last run's state. An input that is left out is read again."""
        return self._session.run(inputs, out)

    def reset(self) -> None:
        """Puts the model's state and the carried inputs back to where they began."""
        self._session.reset()


class Program:
    """A model made ready to run, from `compile`. Threads may share it, and it survives a pickle or a fork."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    threads: int

    def __init__(self, model: Source, **options: Unpack[Options]) -> None:
        self._options = options
        handle = _core.create_options(to_settings(options))
        self._model = open_model(model, handle)
        self._program = _core.compile(self._model, handle)
        self._idle: list[_core.Session] = []
        inputs, outputs, self.threads = _core.describe(self._program)
        self.inputs = tuple(describe(*value) for value in inputs)
        self.outputs = tuple(describe(*value) for value in outputs)

    def run(self, inputs: Mapping[str, object], *, out: Mapping[str, object] | None = None) -> dict[str, Any]:
        """Every output by name, from fresh state. Those named in `out` are written into its arrays."""
        try:
            session = self._idle.pop()
        except IndexError:
            session = _core.Session(self._program, True)
        try:
            return session.run(inputs, out)
        finally:
            self._idle.append(session)

    def session(self, *, carry: Mapping[str, str] | None = None) -> Session:
        """`carry` maps outputs to the inputs that they become. These start as zeros unless they are given."""
        session = _core.Session(self._program, False)
        for output, name in (carry or {}).items():
            session.carry(output, name)
        return Session(session)

    def __reduce__(self) -> tuple[Callable[..., "Program"], tuple[bytes, Options]]:
        """A path may mean nothing where the pickle goes, so it holds a portable engine file."""
        return restore, (engine_bytes(self._model, self._options), running_options(self._options))


def engine_bytes(model: "_core._Model", options: Options) -> bytes:
    import tempfile  # it is slow to import, and seldom needed

    handle = _core.create_options([*to_settings(options), ("portable", (True,))])
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "program.rabbet")
        _core.save(model, os.fsencode(path), handle)
        with open(path, "rb") as file:
            return file.read()


def portable_engine(source: Source, options: Options) -> bytes:
    return engine_bytes(open_model(source, _core.create_options(to_settings(options))), options)


def running_options(options: Options) -> Options:
    """Those that still count once the model is an engine file."""
    return Options(
        threads=options.get("threads"),
        precision=options.get("precision"),
        backend=options.get("backend"),
        memory_limit=options.get("memory_limit"),
    )


def restore(engine: bytes, options: Options) -> Program:
    """Pickles refer to this function by its name."""
    return Program(engine, **options)


def compile(model: Source, **options: Unpack[Options]) -> Program:
    """Compiles a model in any format that Rabbet reads. The options are those of the command line."""
    return Program(model, **options)


def save(model: Source, path: Path, settings: list[Setting]) -> None:
    options = _core.create_options(settings)
    _core.save(open_model(model, options), os.fsencode(path), options)


def convert(
    model: Source,
    path: Path,
    *,
    optimize: bool = False,
    passes: Names | None = None,
    opset: int | None = None,
    channels_last: bool = False,
    **options: Unpack[Options],
) -> None:
    """Writes the model in the format that the path's extension names, as `rabbet convert` does."""
    settings = [*to_settings(options), *each("pass", split(passes) + ["all"] * optimize)]
    save(model, path, [*settings, *opset_settings(opset), ("channels_last", (channels_last,))])


def build(model: Source, path: Path, *, portable: bool = False, **options: Unpack[Options]) -> None:
    """Writes an engine file, as `rabbet build` does."""
    save(model, path, [*to_settings(options), ("extension", (".rabbet",)), ("portable", (portable,))])
