"""Scores a Ray Data dataset. It needs the extra: `pip install 'rabbet[ray]'`."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import ray
import ray.data

from ._arrays import Array
from ._errors import InvalidError
from ._options import Options
from ._program import Program, Source, portable_engine, running_options

__all__ = ["score"]


def _stack(column: Array) -> Array:
    """Ray gives a column of lists as an array of arrays."""
    return (
        np.stack([_stack(np.asarray(row)) for row in column])
        if column.dtype == object and column.ndim
        else column
    )


class _Scorer:
    """Ray makes one for each worker, and again for a worker that has died."""

    def __init__(
        self, engine: Any, options: Options, columns: Mapping[str, str], fixed: Mapping[str, object]
    ):
        self.program = Program(ray.get(engine), **options)
        self.fixed = fixed
        fed = [value for value in self.program.inputs if value.name not in fixed]
        self.columns = {value.name: value.name for value in fed} | dict(columns)
        sizes = [value.shape[0] for value in fed if value.shape]
        self.fixed_rows = next((size for size in sizes if isinstance(size, int)), None)

    def __call__(self, batch: dict[str, Array]) -> dict[str, Array]:
        for name, column in self.columns.items():
            if column not in batch:
                raise InvalidError(f"input '{name}' needs a column '{column}'; there are {', '.join(batch)}")
        inputs = {name: _stack(batch[column]) for name, column in self.columns.items()}
        rows = len(next(iter(batch.values())))
        if self.fixed_rows in (None, rows):
            return batch | self.run(inputs, rows)
        return batch | self.run_in_pieces(inputs, rows, self.fixed_rows or 1)

    def run(self, inputs: Mapping[str, Array], rows: int) -> dict[str, Array]:
        outputs = self.program.run({**self.fixed, **inputs})
        for name, output in outputs.items():
            if not isinstance(output, np.ndarray) or output.shape[:1] != (rows,):
                raise InvalidError(f"output '{name}' lacks a row for each of the {rows} given; use outputs=")
        return outputs

    def run_in_pieces(self, inputs: Mapping[str, Array], rows: int, size: int) -> dict[str, Array]:
        """For a model of one batch size. The last row fills up the last piece."""
        picks = (np.arange(start, start + size).clip(max=rows - 1) for start in range(0, rows, size))
        pieces = [self.run({name: array[pick] for name, array in inputs.items()}, size) for pick in picks]
        return {name: np.concatenate([piece[name] for piece in pieces])[:rows] for name in pieces[0]}


def score(
    dataset: ray.data.Dataset,
    model: Source,
    *,
    columns: Mapping[str, str] | None = None,
    fixed: Mapping[str, object] | None = None,
    workers: int | None = None,
    cpus: float = 1,
    gpus: float = 0,
    batch_size: int = 64,
    **options: Unpack[Options],
) -> ray.data.Dataset:
    """The dataset with a column for each of the model's outputs.

    An input comes from the column of its name, from the one that `columns` maps it to, or from `fixed`.
    The model is read here, so the workers need not see its files. Each compiles it once, with a thread for
    each of its `cpus`. Without `workers`, Ray scales their number. The options are `rabbet.compile`'s.
    """
    engine = ray.put(portable_engine(model, options))
    options["threads"] = options.get("threads") or max(int(cpus), 1)
    return dataset.map_batches(
        _Scorer,
        fn_constructor_args=(engine, running_options(options), columns or {}, fixed or {}),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=batch_size,
        batch_format="numpy",
        num_cpus=cpus,
        num_gpus=gpus,
        udf_modifying_row_count=False,
    )
