"""Writes results as Markdown and as JSON."""

import json
import math
import re
import statistics
from collections.abc import Callable
from dataclasses import asdict

from bench.catalog import INT8_SUITE, SUITE, TFLITE_SUITE, Entry
from bench.engines import ENGINE_FILE, RABBET, RIVALS, TITLES, Sample
from bench.race import Heat, Result, Settings

ABSENT = "-"


def escaped(text: str) -> str:
    return re.sub(r"[\\|<`*]", r"\\\g<0>", "".join(c if c.isprintable() else " " for c in text))


def table(heading: str, rows: list[list[str]], text_columns: int = 1) -> str:
    """The first row is the header. Columns are padded, so that the table reads well in a terminal too."""
    rows = [[escaped(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * (width - 1) + ("-" if i < text_columns else ":") for i, width in enumerate(widths)])
    formats = [f"{'<' if i < text_columns else '>'}{width}" for i, width in enumerate(widths)]
    lines = ["| " + " | ".join(map(format, row, formats)) + " |" for row in rows]
    return "\n".join([f"## {heading}", "", *lines])


def figure(value: float) -> str:
    """At least three significant digits, and no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def cells(heat: Heat, engines: list[str], pick: Callable[[Sample], float]) -> list[str]:
    return [figure(pick(sample)) if (sample := heat.typical(engine)) else ABSENT for engine in engines]


def thread_count(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def suite_speedup(results: list[Result], threads: int, members: dict[str, Entry]) -> float | None:
    """The geometric mean over the suite's models that were picked. It takes a right answer on each."""
    suite = [result for result in results if result.case.name in members]
    speedups = [
        speedup for result in suite if result.passed() and (speedup := result.heats[threads].speedup())
    ]
    return statistics.geometric_mean(speedups) if suite and len(speedups) == len(suite) else None


def verdict(result: Result, threads: int) -> str:
    if not result.passed():
        return "wrong answer" if result.is_wrong() else "cannot run"
    speedup = result.heats[threads].speedup()
    return f"{speedup:.2f}" if speedup else ABSENT


def speed_table(results: list[Result], threads: int, engines: list[str]) -> str:
    def row(result: Result) -> list[str]:
        times = cells(result.heats[threads], engines, lambda sample: sample.median_ms)
        return [result.case.title, *times, verdict(result, threads)]

    members = results[0].case.suite()
    suite = [row(result) for result in results if result.case.name in members]
    others = [row(result) for result in results if result.case.name not in members]
    if len(suite) > 1:
        mean = suite_speedup(results, threads, members)
        suite.append(
            ["Geometric mean of the above", *("" for _ in engines), f"{mean:.2f}" if mean else ABSENT]
        )
    header = ["model", *(TITLES[engine] for engine in engines), "faster peer / Rabbet"]
    return table(f"Median milliseconds, {thread_count(threads)}", [header, *suite, *others])


def cost_tables(results: list[Result], threads: int, engines: list[str]) -> list[str]:
    costs: dict[str, Callable[[Sample], float]] = {
        "Milliseconds to load": lambda sample: sample.load_ms,
        # An engine may put work off until its first run, which the load time alone would hide.
        "Milliseconds to load and give the first answer": lambda sample: sample.load_ms + sample.first_run_ms,
        "Peak megabytes (the peers' less Python and its imports)": lambda sample: sample.peak_rss_mb,
    }
    header = ["model", *(TITLES[engine] for engine in engines)]
    return [
        table(
            f"{heading}, {thread_count(threads)}",
            [
                header,
                *([result.case.title, *cells(result.heats[threads], engines, pick)] for result in results),
            ],
        )
        for heading, pick in costs.items()
    ]


def readiness_table(results: list[Result], threads: int, peer: str) -> str:
    def row(result: Result) -> list[str]:
        heat = result.heats[threads]
        ours, theirs = heat.typical(ENGINE_FILE), heat.typical(peer)
        ratio = f"{theirs.ready_ms() / ours.ready_ms():.1f}" if ours and theirs else ABSENT
        return [result.case.title, *cells(heat, [ENGINE_FILE, peer], Sample.ready_ms), ratio]

    heading = f"Milliseconds to be ready (loading, and the first run's extra time), {thread_count(threads)}"
    return table(heading, [["model", TITLES[ENGINE_FILE], TITLES[peer], "times sooner"], *map(row, results)])


def error_table(results: list[Result], oracle: str) -> str:
    rows = [
        [result.case.title, result.case.weights(), ABSENT if result.error is None else f"{result.error:.1e}"]
        for result in results
    ]
    heading = f"Relative error against {TITLES[oracle]} (at most {results[0].largest_error():.1e})"
    return table(heading, [["model", "weights", "error"], *rows], text_columns=2)


def bullets(heading: str, items: list[str]) -> str:
    return "\n".join([f"## {heading}", "", *(f"- {escaped(item)}" for item in items)])


def format_tables(results: list[Result], settings: Settings) -> list[str]:
    """For models of one format, which have the same peers."""
    engines = settings.engines(results[0].case)
    sections = [speed_table(results, threads, engines) for threads in settings.threads]
    sections += cost_tables(results, max(settings.threads), engines)
    if RABBET in engines:
        oracle = RIVALS[results[0].case.model.suffix][0]
        sections += [readiness_table(results, max(settings.threads), oracle), error_table(results, oracle)]
    return sections


def as_markdown(results: list[Result], settings: Settings, machine: dict[str, str]) -> str:
    sections = []
    for suite in (SUITE, INT8_SUITE, TFLITE_SUITE):
        if alike := [result for result in results if result.case.suite() is suite]:
            sections += format_tables(alike, settings)
    if failures := [
        f"{TITLES[engine]} on {result.case.title}: {reason}"
        for result in results
        for engine, reason in result.failures.items()
    ]:
        sections.append(bullets("Failures", failures))
    facts = machine | {"Rounds": f"{settings.rounds} of {settings.seconds:g} s for each engine"}
    if results and results[0].case.precision != "fp32":
        facts["Precision"] = results[0].case.precision
    sections.append(bullets("Machine", [f"{name}: {fact}" for name, fact in facts.items()]))
    return "\n\n".join(sections)


def heat_record(heat: Heat) -> dict[str, object]:
    engines = {
        engine: asdict(typical) | {"rounds_ms": [sample.median_ms for sample in samples]}
        for engine, samples in heat.samples.items()
        if (typical := heat.typical(engine))
    }
    return {"speedup": heat.speedup(), "engines": engines}


def result_record(result: Result) -> dict[str, object]:
    return {
        "name": result.case.name,
        "title": result.case.title,
        "weights": result.case.weights(),
        "passed": result.passed(),
        "relative_error": None if result.error == math.inf else result.error,
        "failures": result.failures,
        "threads": {threads: heat_record(heat) for threads, heat in result.heats.items()},
    }


def as_json(results: list[Result], settings: Settings, machine: dict[str, str]) -> str:
    record = {
        "machine": machine,
        "precision": results[0].case.precision if results else None,
        "rounds": settings.rounds,
        "seconds": settings.seconds,
        "suite_speedup": {threads: suite_speedup(results, threads, SUITE) for threads in settings.threads},
        "int8_suite_speedup": {
            threads: suite_speedup(results, threads, INT8_SUITE) for threads in settings.threads
        },
        "tflite_suite_speedup": {
            threads: suite_speedup(results, threads, TFLITE_SUITE) for threads in settings.threads
        },
        "models": [result_record(result) for result in results],
    }
    return json.dumps(record, indent=2)
