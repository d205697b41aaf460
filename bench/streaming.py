"""The time of one call from Python, for a model that carries state, against ONNX Runtime.

PYTHONPATH=build/python python -m bench.streaming silero_vad.onnx --carry stateN=state \\
    --shape input=1x576 --value sr=16000
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime

import rabbet

Arrays = dict[str, Any]
Step = Callable[[Arrays], Arrays]

ROUNDS = 5
TOLERANCE = 1e-3


def parse_arguments() -> argparse.Namespace:
    def pair(text: str) -> tuple[str, str]:
        name, value = text.rsplit("=", 1)
        return name, value

    parser = argparse.ArgumentParser(prog="python -m bench.streaming", description="Times streaming calls.")
    parser.add_argument("model")
    for flag, form in (("--carry", "OUTPUT=INPUT"), ("--shape", "INPUT=1x576"), ("--value", "INPUT=16000")):
        parser.add_argument(flag, type=pair, action="append", default=[], metavar=form)
    parser.add_argument("--chunks", type=int, default=200)
    parser.add_argument("--threads", type=int, default=1)
    return parser.parse_args()


def invent(value: rabbet.Value, arguments: argparse.Namespace, generator: np.random.Generator) -> Any:
    """Noise, unless a value is given. Open dimensions are 1, unless a shape is."""
    shape = [size if isinstance(size, int) else 1 for size in value.shape or ()]
    if sizes := dict(arguments.shape).get(value.name):
        shape = [int(size) for size in sizes.split("x")]
    if number := dict(arguments.value).get(value.name):
        return np.full(shape, float(number), value.dtype)
    return generator.uniform(-1, 1, shape).astype(value.dtype)


def peer_step(session: Any, carry: dict[str, str], start: Arrays) -> Step:
    names = [output.name for output in session.get_outputs()]
    state = dict(start)

    def step(chunk: Arrays) -> Arrays:
        outputs = dict(zip(names, session.run(None, chunk | state), strict=True))
        for output, name in carry.items():
            state[name] = outputs[output]
        return outputs

    return step


def stream(step: Step, chunks: list[Arrays], seconds: list[float]) -> list[Arrays]:
    answers = []
    for chunk in chunks:
        start = time.perf_counter()
        answers.append(step(chunk))
        seconds.append(time.perf_counter() - start)
    return answers


def largest_error(answers: list[Arrays], references: list[Arrays]) -> float:
    errors = [
        np.linalg.norm(answer[name].astype(float) - reference[name]) / (np.linalg.norm(reference[name]) or 1)
        for answer, reference in zip(answers, references, strict=True)
        for name in reference
    ]
    return float(np.max(errors))


def main() -> None:
    arguments = parse_arguments()
    carry = dict(arguments.carry)
    program = rabbet.compile(arguments.model, threads=arguments.threads)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    peer = onnxruntime.InferenceSession(arguments.model, options, ["CPUExecutionProvider"])

    generator = np.random.default_rng(0)
    carried = [value for value in program.inputs if value.name in carry.values()]
    fed = [value for value in program.inputs if value not in carried]
    start = {value.name: np.zeros_like(invent(value, arguments, generator)) for value in carried}
    chunks = [
        {value.name: invent(value, arguments, generator) for value in fed} for _ in range(arguments.chunks)
    ]

    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(ROUNDS):
        answers = stream(program.session(carry=carry).run, [chunks[0] | start, *chunks[1:]], ours)
        references = stream(peer_step(peer, carry, start), chunks, theirs)
    for title, seconds in (("Rabbet", ours), ("ONNX Runtime", theirs)):
        print(f"{title:<13}{statistics.median(seconds) * 1e6:8.1f} µs a call")
    error = largest_error(answers, references)
    print(f"The largest relative error over {len(chunks)} chunks is {error:.1e}.")
    sys.exit(0 if error <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
