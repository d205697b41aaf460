"""The benchmark's command line."""

import argparse
import math
import os
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from bench.cases import Case, cached_cases, folder_cases
from bench.catalog import INT8_SUITE, OTHERS, SUITE, TFLITE_SUITE
from bench.process import ROOT
from bench.race import LARGEST_ERROR, LARGEST_ERRORS, LARGEST_INT8_ERROR, Settings

DESCRIPTION = f"""\
Races Rabbet against ONNX Runtime and OpenVINO on ONNX models, and against LiteRT on TFLite ones, and
prints the results as Markdown. All are in fp32 but the int8 suite, which ONNX Runtime's quantizer makes.

Models are made once and cached: with trained weights from Hugging Face where they can be fetched, and
otherwise with seeded ones. The TFLite ones are Keras's, with seeded weights. Delete a model from the cache
to have it made again. Rabbet's answers must be within a relative error of {LARGEST_ERROR:.0e} of those of
ONNX Runtime with its optimizations off, or of LiteRT without XNNPACK; in int8, within {LARGEST_INT8_ERROR}.

The engines then take turns, each in a fresh process, and each figure is the median over the rounds. ONNX
Runtime has all its optimizations on and its inputs bound. OpenVINO is in latency mode and compiled for the
inputs' shapes. LiteRT has XNNPACK on. All are called from Python, which adds microseconds to each run.

The exit status is 1 if Rabbet cannot run a model or gives a wrong answer."""

EPILOG = f"""\
the suite:   {" ".join(SUITE)}
in int8:     {" ".join(INT8_SUITE)}
for TFLite:  {" ".join(TFLITE_SUITE)}
with --all:  {" ".join(OTHERS)}

examples:
  make bench
  make bench ARGS="--all --json results.json"
  make bench ARGS="resnet50 --threads 2 --quick"
  make bench ARGS="'tflite-*'"
  make bench ARGS="--folder ~/zoo 'zoo/*'"        only the models in ~/zoo"""


@dataclass(frozen=True)
class Options:
    cases: list[Case]
    settings: Settings
    json: Path | None
    chart: Path | None
    prepare_only: bool
    races_plugin: bool


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, found {text!r}")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted({count(part.strip()) for part in text.split(",")})


def duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected seconds above 0, found {text!r}")
    return float(text)


def path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def default_cache() -> str:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.environ.get("RABBET_BENCH_CACHE") or f"{caches}/rabbet/bench"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=DESCRIPTION,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="race only these; * matches (default: the three suites)")
    add("--all", action="store_true", help="add the models outside the suite")
    add(
        "--folder",
        type=path,
        action="append",
        default=[],
        help="add each NAME.onnx with its inputs NAME.npz, and each NAME/model.onnx with NAME/inputs.npz; "
        "the same goes for .tflite; as a MODEL, it is FOLDER/NAME or NAME",
    )
    add("--threads", type=counts, default=[1, 2], metavar="N,N", help="(default: 1,2)")
    add(
        "--precision",
        choices=list(LARGEST_ERRORS),
        default="fp32",
        help="Rabbet's; OpenVINO follows it to bf16, and otherwise the peers stay in fp32 (default: fp32)",
    )
    add("--rounds", type=count, metavar="N", help="turns for each engine (default: 3)")
    add("--seconds", type=duration, metavar="S", help="length of a turn (default: 1)")
    add("--quick", action="store_true", help="one round of 0.3 seconds, for tuning")
    add("--portable", action="store_true", help="also check the answers of --backend portable")
    add("--peers-only", action="store_true", help="leave Rabbet out")
    add("--tensorflow", action="store_true", help="only time the plug-in inside TensorFlow")
    add("--prepare", action="store_true", help="only fill the cache")
    add("--json", type=path, metavar="FILE", help="also write the results, with every round's time, to FILE")
    add("--chart", type=path, metavar="FILE", help="also draw the ratios, as SVG")
    add("--rabbet", type=path, default=ROOT / "build/rabbet", metavar="FILE", help="(default: build/rabbet)")
    add(
        "--cache",
        type=path,
        default=default_cache(),
        metavar="FOLDER",
        help="(default: $RABBET_BENCH_CACHE, or ~/.cache/rabbet/bench)",
    )
    return parser


def matches(case: Case, pattern: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in (case.name, case.name.rpartition("/")[2]))


def pick_cases(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[Case]:
    cases = cached_cases(arguments.cache)
    for folder in arguments.folder:
        cases += folder_cases(folder) or parser.error(f"found no .onnx or .tflite model in {folder}")
    if not arguments.models:
        return [case for case in cases if arguments.all or case.name not in OTHERS]
    for pattern in arguments.models:
        if not any(matches(case, pattern) for case in cases):
            parser.error(f"no model matches {pattern!r}; there are {', '.join(case.name for case in cases)}")
    return [case for case in cases if any(matches(case, pattern) for pattern in arguments.models)]


def parse_options() -> Options:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    if not (arguments.peers_only or arguments.prepare or arguments.rabbet.is_file()):
        parser.error(f"{arguments.rabbet} is missing; `make` builds it")
    for output in (arguments.json, arguments.chart):
        if output and (output.is_dir() or not os.access(output.parent, os.W_OK)):
            parser.error(f"cannot write {output}")
    settings = Settings(
        rabbet=None if arguments.peers_only else arguments.rabbet,
        threads=arguments.threads,
        rounds=arguments.rounds or (1 if arguments.quick else 3),
        seconds=arguments.seconds or (0.3 if arguments.quick else 1.0),
        check_portable=arguments.portable,
    )
    cases = [] if arguments.tensorflow else pick_cases(parser, arguments)
    cases = [replace(case, precision=arguments.precision) for case in cases]
    races_plugin = arguments.tensorflow or not (arguments.models or arguments.folder or arguments.peers_only)
    return Options(cases, settings, arguments.json, arguments.chart, arguments.prepare, races_plugin)
