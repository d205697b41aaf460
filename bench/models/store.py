"""Puts a model in the cache, beside its inputs and a note on where its weights came from."""

import json
import tempfile
from pathlib import Path

import numpy as np

from bench.peers import Arrays


def store(target: Path, content: bytes, inputs: Arrays, weights: str) -> None:
    """The model is moved in last, so that its presence means that the entry is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        model = Path(scratch, target.name)
        note, arrays = model.with_suffix(".json"), model.with_suffix(".npz")
        note.write_text(json.dumps({"weights": weights}) + "\n")
        np.savez(arrays, allow_pickle=False, **inputs)
        model.write_bytes(content)
        for path in (note, arrays, model):
            path.replace(target.parent / path.name)
