"""`python -m bench.models FOLDER NAME...` writes NAME.onnx, its inputs NAME.npz, and NAME.json."""

import logging
import pkgutil
import sys
import warnings
from pathlib import Path

import torch
import transformers

from bench.catalog import CATALOG
from bench.models.export import Exported
from bench.models.store import store


def make(name: str) -> Exported:
    entry = CATALOG[name]
    recipe = pkgutil.resolve_name(f"bench.models.{entry.recipe}")
    torch.manual_seed(0)
    exported: Exported = recipe(*entry.arguments)
    return exported


def hush() -> None:
    """The exporter and the model loaders have much to say about their own insides."""
    warnings.simplefilter("ignore")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()


def main(folder: Path, names: list[str]) -> None:
    hush()
    for name in names:
        print(f"Making {name} in {folder}", file=sys.stderr)
        exported = make(name)
        inputs = {key: tensor.numpy() for key, tensor in exported.inputs.items()}
        store(folder / f"{name}.onnx", exported.model.SerializeToString(), inputs, exported.weights)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
