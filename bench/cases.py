"""Finds the files of the models to race, and makes those that are missing from the cache."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.catalog import CATALOG, INT8_SUITE, SUITES, TFLITE_SUITE, Entry
from bench.process import ROOT, module


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    model: Path
    inputs: Path
    precision: str = "fp32"

    def suite(self) -> dict[str, Entry]:
        """The suite whose tables it appears in."""
        return INT8_SUITE if self.name in INT8_SUITE else SUITES[self.model.suffix]

    def weights(self) -> str:
        """Where the weights came from, if the benchmark made the model."""
        note = self.model.with_suffix(".json")
        return (
            json.loads(note.read_text())["weights"] if self.name in CATALOG and note.exists() else "as given"
        )


def cached_cases(cache: Path) -> list[Case]:
    def case(name: str) -> Case:
        suffix = ".tflite" if name in TFLITE_SUITE else ".onnx"
        return Case(name, CATALOG[name].title, cache / f"{name}{suffix}", cache / f"{name}.npz")

    return [case(name) for name in CATALOG]


def folder_cases(folder: Path) -> list[Case]:
    """Names start with the folder's own, which keeps them apart from the catalog's."""
    found = []
    for suffix in SUITES:
        found += [(path.stem, path, path.with_suffix(".npz")) for path in folder.glob(f"*{suffix}")]
        nested = folder.glob(f"*/model{suffix}")
        found += [(path.parent.name, path, path.with_name("inputs.npz")) for path in nested]
    return [Case(f"{folder.name}/{name}", name, model, inputs) for name, model, inputs in sorted(found)]


def make_missing(cases: list[Case]) -> None:
    """A model that cannot be made stays missing, and its row says so."""
    quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    for case in cases:
        if case.name in CATALOG and not (case.model.exists() and case.inputs.exists()):
            maker = module("models.keras_applications" if case.name in TFLITE_SUITE else "models")
            subprocess.run([*maker, case.model.parent, case.name], cwd=ROOT, env=quiet, check=False)
