"""Checks Rabbet's answers on one model, then times every engine on it."""

import statistics
from dataclasses import astuple, dataclass, field
from pathlib import Path

from bench.cases import Case
from bench.catalog import INT8_SUITE
from bench.engines import (
    ENGINE_FILE,
    PEERS,
    RABBET,
    RIVALS,
    Sample,
    rabbet_error,
    time_engine_file,
    time_peer,
    time_rabbet,
)
from bench.process import Failure

LARGEST_ERROR = 1e-4
# The reference sums in float32, so some values round to another step, and each changes more in later layers.
LARGEST_INT8_ERROR = 0.15
LARGEST_ERRORS = {"fp32": LARGEST_ERROR, "fp16": 5e-3, "bf16": 4e-2}  # 11 and 8 bits in each product


@dataclass(frozen=True)
class Settings:
    rabbet: Path | None  # None times the peers alone.
    threads: list[int]
    rounds: int
    seconds: float
    check_portable: bool

    def engines(self, case: Case) -> list[str]:
        return [RABBET] * bool(self.rabbet) + RIVALS[case.model.suffix]


@dataclass
class Heat:
    """The race at one number of threads: each engine's sample in each round."""

    samples: dict[str, list[Sample]] = field(default_factory=dict)

    def typical(self, engine: str) -> Sample | None:
        rounds = [astuple(sample) for sample in self.samples.get(engine, [])]
        return Sample(*map(statistics.median, zip(*rounds, strict=True))) if rounds else None

    def speedup(self) -> float | None:
        """The faster peer's time over Rabbet's."""
        ours = self.typical(RABBET)
        theirs = [sample.median_ms for peer in PEERS if (sample := self.typical(peer))]
        return min(theirs) / ours.median_ms if ours and theirs else None


@dataclass
class Result:
    case: Case
    heats: dict[int, Heat]
    error: float | None = None
    failures: dict[str, str] = field(default_factory=dict)  # Why an engine is out of the race.

    def largest_error(self) -> float:
        return LARGEST_INT8_ERROR if self.case.name in INT8_SUITE else LARGEST_ERRORS[self.case.precision]

    def is_wrong(self) -> bool:
        return self.error is not None and self.error > self.largest_error()

    def passed(self) -> bool:
        return not self.failures.keys() & {RABBET, ENGINE_FILE} and not self.is_wrong()


def check(result: Result, rabbet: Path, settings: Settings) -> None:
    setups = [("cpu", threads) for threads in settings.threads]
    if settings.check_portable:
        setups.append(("portable", max(settings.threads)))
    try:
        result.error = rabbet_error(rabbet, result.case, setups)
    except Failure as failure:
        result.failures[RABBET] = str(failure)


def take_turn(result: Result, engine: str, threads: int, settings: Settings) -> None:
    try:
        if engine == RABBET and settings.rabbet:
            sample = time_rabbet(settings.rabbet, result.case, threads, settings.seconds)
        else:
            sample = time_peer(engine, result.case, threads, settings.seconds)
        result.heats[threads].samples.setdefault(engine, []).append(sample)
    except Failure as failure:
        result.failures[engine] = str(failure)


def start_from_engine_file(result: Result, rabbet: Path, settings: Settings) -> None:
    threads = max(settings.threads)
    try:
        samples = time_engine_file(rabbet, result.case, threads, settings.seconds, settings.rounds)
        result.heats[threads].samples[ENGINE_FILE] = samples
    except Failure as failure:
        result.failures[ENGINE_FILE] = str(failure)


def race(case: Case, settings: Settings) -> Result:
    result = Result(case, {threads: Heat() for threads in settings.threads})
    if missing := [path for path in (case.model, case.inputs) if not path.exists()]:
        result.failures[RABBET] = f"{missing[0]} is missing"
        return result
    if settings.rabbet:
        check(result, settings.rabbet, settings)
    # A machine's speed drifts, so the engines take short turns, and a different one leads each round.
    engines = settings.engines(case)
    for threads in settings.threads:
        for round_index in range(settings.rounds):
            leader = round_index % len(engines)
            for engine in engines[leader:] + engines[:leader]:
                if engine not in result.failures:
                    take_turn(result, engine, threads, settings)
    if settings.rabbet and RABBET not in result.failures:
        start_from_engine_file(result, settings.rabbet, settings)
    return result
