"""Runs the benchmark's child processes.

Engines never share a process: their idle threads spin, their libraries clash, and their memory would mix.
"""

import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

TIME_LIMIT = "30m"
TIMED_OUT = 124

Command = list[str | Path]


class Failure(Exception):
    """Why a model could not be made, checked or timed, in one line."""


def module(name: str) -> Command:
    return [sys.executable, "-m", f"bench.{name}"]


def output_of(command: Command) -> str:
    # Linux counts a parent's size in its child's peak memory, so a small parent stands in for Python.
    limited = ["timeout", "--foreground", TIME_LIMIT, *command]
    done = subprocess.run(limited, cwd=ROOT, capture_output=True, text=True, errors="replace")
    if done.returncode == TIMED_OUT:
        raise Failure(f"did not finish in {TIME_LIMIT}")
    if done.returncode < 0:
        raise Failure(signal.strsignal(-done.returncode))
    if done.returncode > 0:
        raise Failure(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")
    return done.stdout
