"""`python -m bench.models FOLDER NAME...` writes NAME.onnx, its inputs NAME.npz, and NAME.json."""

import json
import logging
import pkgutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers

from bench.catalog import CATALOG
from bench.models.export import Exported


def make(name: str) -> Exported:
    entry = CATALOG[name]
    recipe = pkgutil.resolve_name(f"bench.models.{entry.recipe}")
    torch.manual_seed(0)
    exported: Exported = recipe(*entry.arguments)
    return exported


def store(exported: Exported, folder: Path, name: str) -> None:
    """The model is moved in last, so that its presence means that the entry is whole."""
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        weights, inputs, model = (Path(scratch, f"{name}.{suffix}") for suffix in ("json", "npz", "onnx"))
        weights.write_text(json.dumps({"weights": exported.weights}) + "\n")
        np.savez(inputs, **{key: tensor.numpy() for key, tensor in exported.inputs.items()})
        onnx.save(exported.model, model)
        for path in (weights, inputs, model):
            path.replace(folder / path.name)


def hush() -> None:
    """The exporter and the model loaders have much to say about their own insides."""
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()


def main(folder: Path, names: list[str]) -> None:
    hush()
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(f"Making {name} in {folder}", file=sys.stderr)
        store(make(name), folder, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
