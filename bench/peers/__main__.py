"""`python -m bench.peers PEER MODEL INPUTS THREADS SECONDS PRECISION` prints JSON as `rabbet bench` does."""

import functools
import importlib
import json
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from bench.engines import FEWEST_RUNS
from bench.peers import Run

WARM_UP_SECONDS = 0.1  # As in `rabbet bench`.


def memory_mb(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def times_ms(run: Run, fewest: int, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return times


def measure(
    peer: str, model: str, inputs_file: str, threads: int, seconds: float, precision: str
) -> dict[str, float]:
    load = importlib.import_module(f"bench.peers.{peer}").load
    if peer == "openvino" and precision == "bf16":  # No other peer has it for the CPU.
        load = functools.partial(load, precision="bf16")
    interpreter_mb = memory_mb("VmRSS")
    inputs = dict(np.load(inputs_file))
    start = time.perf_counter()
    run = load(model, inputs, threads)
    load_ms = 1000 * (time.perf_counter() - start)
    first_run_ms = times_ms(run, 2, WARM_UP_SECONDS)[0]
    return {
        "median_ms": statistics.median(times_ms(run, FEWEST_RUNS, seconds)),
        "load_ms": load_ms,
        "first_run_ms": first_run_ms,
        "peak_rss_mb": memory_mb("VmHWM") - interpreter_mb,
    }


if __name__ == "__main__":
    peer, model, inputs_file, threads, seconds, precision = sys.argv[1:]
    print(json.dumps(measure(peer, model, inputs_file, int(threads), float(seconds), precision)))
