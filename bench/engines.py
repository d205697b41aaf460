"""Starts each engine on a model, to time it or to check its answers."""

import json
import math
import tempfile
from dataclasses import dataclass, fields, replace
from pathlib import Path

from bench.cases import Case
from bench.process import Command, module, output_of

RABBET = "rabbet"
ENGINE_FILE = "engine_file"
PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "litert": "LiteRT"}
# The peers that race on each format. The first also gives the reference answers.
RIVALS = {".onnx": ["onnxruntime", "openvino"], ".tflite": ["litert"]}
TITLES = {RABBET: "Rabbet", ENGINE_FILE: "Rabbet from an engine file"} | PEERS

FEWEST_RUNS = 3


@dataclass(frozen=True)
class Sample:
    median_ms: float
    load_ms: float
    first_run_ms: float
    peak_rss_mb: float

    def ready_ms(self) -> float:
        """The time to load, and what the first run takes beyond a later one."""
        return self.load_ms + max(self.first_run_ms - self.median_ms, 0)


def sample_of(command: Command) -> Sample:
    report = json.loads(output_of(command))
    return Sample(*(report[field.name] for field in fields(Sample)))


def time_peer(peer: str, case: Case, threads: int, seconds: float) -> Sample:
    return sample_of(
        [*module("peers"), peer, case.model, case.inputs, str(threads), str(seconds), case.precision]
    )


def rabbet_command(rabbet: Path, verb: str, case: Case, threads: int) -> Command:
    return [
        rabbet,
        verb,
        case.model,
        "-i",
        case.inputs,
        "--threads",
        str(threads),
        "--precision",
        case.precision,
    ]


def time_rabbet(rabbet: Path, case: Case, threads: int, seconds: float) -> Sample:
    command = [*rabbet_command(rabbet, "bench", case, threads), "--json", "--runs"]
    trial = sample_of([*command, "1"])
    runs = math.ceil(1000 * seconds / max(trial.median_ms, 0.01))
    return sample_of([*command, str(max(runs, FEWEST_RUNS))])


def time_engine_file(rabbet: Path, case: Case, threads: int, seconds: float, rounds: int) -> list[Sample]:
    with tempfile.TemporaryDirectory() as scratch:
        built = replace(case, model=Path(scratch, "model.rabbet"))
        output_of([rabbet, "build", case.model, "--precision", case.precision, "-o", built.model])
        return [time_rabbet(rabbet, built, threads, seconds) for _ in range(rounds)]


def rabbet_error(rabbet: Path, case: Case, setups: list[tuple[str, int]]) -> float:
    """The largest relative error over the setups, each a back end and a number of threads."""
    with tempfile.TemporaryDirectory() as scratch:
        answers = [Path(scratch, f"{index}.npz") for index in range(len(setups))]
        for (backend, threads), answer in zip(setups, answers, strict=True):
            output_of([*rabbet_command(rabbet, "run", case, threads), "--backend", backend, "-o", answer])
        errors: list[float] = json.loads(output_of([*module("compare"), case.model, case.inputs, *answers]))
    return max(errors)
