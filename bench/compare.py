"""`python -m bench.compare MODEL INPUTS ANSWER...` prints each answer's relative error, in JSON.

The reference is ONNX Runtime with its optimizations off, or LiteRT without XNNPACK.
An answer's error is that of its worst output.
"""

import importlib
import json
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.engines import RIVALS
from bench.peers import Arrays


def relative_error(got: NDArray[Any] | None, expected: NDArray[Any]) -> float:
    if got is None or got.shape != expected.shape:
        return math.inf
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return math.inf
    wanted = expected[finite].astype(np.float64)
    distance = float(np.linalg.norm(got[finite] - wanted))
    size = float(np.linalg.norm(wanted)) or 1.0
    return math.inf if math.isnan(distance) else distance / size


def worst_error(got: Arrays, expected: Arrays) -> float:
    return max(relative_error(got.get(name), array) for name, array in expected.items())


if __name__ == "__main__":
    model, inputs, *answers = sys.argv[1:]
    oracle = importlib.import_module(f"bench.peers.{RIVALS[Path(model).suffix][0]}")
    expected = oracle.reference(model, dict(np.load(inputs)))
    print(json.dumps([worst_error(dict(np.load(answer)), expected) for answer in answers]))
