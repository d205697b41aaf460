"""Quantizing a model from Python."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Unpack

from . import _core
from ._errors import InvalidError
from ._options import Options, each, listed, opset_settings, to_settings
from ._program import Path, Source, open_model

MODES = {"static": 0, "dynamic": 1, "weights": 2}  # as in rabbet.h
DTYPES = {None: 0, "uint8": 2, "int8": 3, "int16": 5, "int4": 22}


class Quantization(NamedTuple):
    method: str | None
    relative_error: float | None
    measured_samples: int
    quantized_layers: int
    float_layers: list[tuple[str, float]]  # each with the error that it would cause alone
    integer_ends: list[tuple[str, float, int]]  # each with its scale and zero point


def quantize(
    model: Source,
    path: Path,
    samples: Sequence[Any] = (),
    *,
    mode: Literal["static", "dynamic", "weights"] = "static",
    method: str | None = None,
    max_error: float | None = None,
    activations: Literal["int8", "uint8", "int16"] | None = None,
    weights: Literal["int8", "int4"] | None = None,
    per_tensor: bool = False,
    integer_inputs: bool = False,
    integer_outputs: bool = False,
    opset: int | None = None,
    **options: Unpack[Options],
) -> Quantization:
    """Writes the model in integers, as `rabbet quantize` does.

    A sample maps the inputs' names to arrays, or is an array if there is one input. Samples are read one at a
    time, and more than once, so the sequence may load them as it is asked.
    """

    def read(index: int, inputs: list[tuple[str, str]]) -> list[object]:
        sample = samples[index]
        arrays = sample if isinstance(sample, Mapping) else {inputs[0][0]: sample}
        for name, alias in inputs:
            if name not in arrays and alias not in arrays:
                raise InvalidError(f"sample {index}: there is no array for input '{name}'")
        return [arrays[name if name in arrays else alias] for name, alias in inputs]

    if isinstance(samples, str | Mapping) or not hasattr(samples, "__len__"):
        raise TypeError(f"samples is a list of arrays or of dicts of arrays, not a {type(samples).__name__}")
    if mode not in MODES or activations not in DTYPES or weights not in DTYPES:
        raise InvalidError(f"there is no quantization with {mode=}, {activations=} and {weights=}")
    if max_error is not None and not max_error > 0:
        raise InvalidError(f"max_error must be above 0, not {max_error}")
    flags = per_tensor + 2 * integer_inputs + 4 * integer_outputs
    scheme = (MODES[mode], DTYPES[activations], DTYPES[weights], flags, max_error or 0)
    settings = [("quantization", scheme), *each("calibration", listed(method)), *opset_settings(opset)]
    handle = _core.create_options([*to_settings(options), *settings])
    done = Quantization(
        *_core.quantize(open_model(model, handle), os.fsencode(path), handle, len(samples), read)
    )
    return done if done.measured_samples else done._replace(relative_error=None)
