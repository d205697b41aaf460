"""Runs the benchmark's child processes.

Engines never share a process: their idle threads spin, their libraries clash, and their memory would mix.
"""

import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

Command = list[str | Path]


class Failure(Exception):
    """Why a model could not be made, checked or timed, in one line."""


def module(name: str) -> Command:
    return [sys.executable, "-m", f"bench.{name}"]


def output_of(command: Command) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    if done.returncode < 0:
        raise Failure(signal.strsignal(-done.returncode))
    if done.returncode > 0:
        raise Failure(done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}")
    return done.stdout
