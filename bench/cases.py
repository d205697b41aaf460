"""Finds the files of the models to race, and makes those that are missing from the cache."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.catalog import CATALOG
from bench.process import ROOT, module


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    model: Path
    inputs: Path

    def weights(self) -> str:
        """Where the weights came from, if the benchmark made the model."""
        note = self.model.with_suffix(".json")
        return (
            json.loads(note.read_text())["weights"] if self.name in CATALOG and note.exists() else "as given"
        )


def cached_cases(cache: Path) -> list[Case]:
    return [
        Case(name, entry.title, cache / f"{name}.onnx", cache / f"{name}.npz")
        for name, entry in CATALOG.items()
    ]


def folder_cases(folder: Path) -> list[Case]:
    """Names start with the folder's own, which keeps them apart from the catalog's."""
    flat = [(path.stem, path, path.with_suffix(".npz")) for path in folder.glob("*.onnx")]
    nested = [(path.parent.name, path, path.with_name("inputs.npz")) for path in folder.glob("*/model.onnx")]
    return [
        Case(f"{folder.name}/{name}", name, model, inputs) for name, model, inputs in sorted(flat + nested)
    ]


def make_missing(cases: list[Case]) -> None:
    """A model that cannot be made stays missing, and its row says so."""
    for case in cases:
        if case.name in CATALOG and not (case.model.exists() and case.inputs.exists()):
            subprocess.run([*module("models"), case.model.parent, case.name], cwd=ROOT, check=False)
