"""Runs the fuzzers, each on a corpus that lasts from one run to the next. `make fuzz` starts it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RABBET = ROOT / "build/rabbet"
FOLDER = ROOT / "build-fuzz"
CORPORA = FOLDER / "corpora"
TARGETS = ["onnx", "graphdef", "text", "flatbuffers", "checkpoint", "engine", "npy", "partition"]
# The command frees nothing when it fails, so these targets start again every so many runs.
OF_THE_COMMAND = dict.fromkeys(["npy", "partition"], ["-detect_leaks=0", "-runs=20000"])
# With so many edges, the entropic schedule would take three quarters of the time.
OPTIONS = ["-entropic=0", "-max_len=32768", "-timeout=20", "-rss_limit_mb=4096"]
# The tests make few of these files, so more are converted from the seeds of another target.
CONVERSIONS = [
    ("onnx", "text", ".textproto"),
    ("graphdef", "text", ".pbtxt"),
    ("onnx", "engine", ".rabbet"),
    ("flatbuffers", "engine", ".rabbet"),
]


def prepare(folder):
    """Puts there what the command's targets read."""
    model = shutil.copy(ROOT / "examples/digits/digits.onnx", folder)
    split = [RABBET, "partition", model, "--exclude-ops", "MaxPool", "-o", folder]
    subprocess.run(split, check=True, stdout=subprocess.DEVNULL)
    shutil.copy(Path(folder, "digits.conn.json"), CORPORA / "partition")


def start_fuzzer(target, *words):
    """Returns whether it found nothing, and what it printed."""
    is_of_command = target in OF_THE_COMMAND
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        prepare(folder)
        done = subprocess.run(
            [FOLDER / "tests/fuzz/fuzzer", f"--target={target}", *OPTIONS, *words]
            + [
                f"-artifact_prefix={FOLDER}/findings/{target}-",
                f"-close_fd_mask={3 if is_of_command else 0}",
            ],
            cwd=folder,
            env=os.environ | ({"ASAN_OPTIONS": "detect_leaks=0"} if is_of_command else {}),
            stderr=subprocess.PIPE,
        )
    return done.returncode == 0, done.stderr.decode(errors="replace")


def thin_out(target):
    """Keeps the fewest seeds that reach as much."""
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        everything = (CORPORA / target).rename(Path(folder, target))
        (CORPORA / target).mkdir()
        start_fuzzer(target, "-merge=1", CORPORA / target, everything)


def convert(source, target, suffix):
    for seed in (CORPORA / source).iterdir():
        subprocess.run(
            [RABBET, "convert", seed, CORPORA / target / (seed.name + suffix)], capture_output=True
        )


def gather_seeds(workers):
    print("Gathering seeds from the tests", flush=True)
    for target in TARGETS:
        (CORPORA / target).mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"RABBET_CORPORA": str(CORPORA), "PYTHONPATH": str(ROOT / "tests/fuzz")}
    tests = [sys.executable, "-m", "pytest", "--quiet", "--numprocesses", "auto", "-p", "seeds"]
    subprocess.run([*tests, "-k", "not cuda"], cwd=ROOT, env=environment, check=True)
    list(workers.map(thin_out, {source for source, _, _ in CONVERSIONS}))
    list(workers.map(convert, *zip(*CONVERSIONS, strict=True)))
    list(workers.map(thin_out, {target for _, target, _ in CONVERSIONS}))
    (CORPORA / "gathered").touch()


def fuzz(target, seconds):
    """Prints a row of the table, and returns whether nothing was found."""
    deadline = time.monotonic() + seconds
    is_clean, executions = True, 0
    while is_clean and (left := deadline - time.monotonic()) > 0:
        options = [
            *OF_THE_COMMAND.get(target, []),
            f"-max_total_time={1 + int(left)}",
            "-print_final_stats=1",
        ]
        is_clean, log = start_fuzzer(target, *options, CORPORA / target)
        executions += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
    path = FOLDER / f"{target}.log"
    path.write_text(log)
    edges = ["0", *re.findall(r" cov: (\d+)", log)][-1]
    found = "nothing" if is_clean else f"see {path}"
    print(f"{target:12} {executions:10} {edges:>7}  {found}\n", end="", flush=True)
    return is_clean


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, metavar="|".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at a time")
    arguments = parser.parse_args()
    (FOLDER / "findings").mkdir(exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as workers:
        if not (CORPORA / "gathered").exists():
            gather_seeds(workers)
        print("target       executions   edges  found", flush=True)
        results = list(workers.map(lambda target: fuzz(target, arguments.seconds), arguments.targets))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
