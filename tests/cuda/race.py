"""Checks four networks on the GPU against the CPU, and races them against PyTorch. `check` runs it."""

import argparse
import copy
import io
import statistics
import sys
import time
import warnings
from collections import Counter

import numpy as np
import torch
from binding import Profiler, Program, api
from networks import NETWORKS
from oracle import expected_outputs

LIMITS = {"fp32": 1e-4, "fp16": 1e-2}
ROUNDS, RUNS = 5, 40


def export(network, inputs):
    file = io.BytesIO()
    names = [f"x{index}" for index in range(len(inputs))]
    torch.onnx.export(
        network, tuple(inputs), file, input_names=names, output_names=["y"], opset_version=20, dynamo=False
    )
    return file.getvalue(), {name: tensor.cpu().numpy() for name, tensor in zip(names, inputs, strict=True)}


def error(got, expected):
    return float(np.linalg.norm(got.astype(float) - expected) / np.linalg.norm(expected))


def capture(network, inputs):
    """PyTorch in fp16 and channels-last, as a CUDA graph. Its inputs are converted beforehand."""
    network = copy.deepcopy(network).half().to(memory_format=torch.channels_last)
    inputs = [x.half().contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
    graph = torch.cuda.CUDAGraph()
    for _ in range(3):
        network(*inputs)
    with torch.cuda.graph(graph):
        result = network(*inputs)

    def run(_kept_alive=(network, inputs)):
        graph.replay()
        torch.cuda.synchronize()

    return run, result


def bind(program, inputs, shape):
    result = torch.full(shape, torch.nan, device="cuda")
    for index, tensor in enumerate(inputs):
        program.bind_dlpack(f"x{index}", tensor)
    program.bind_dlpack("y", result, is_output=True)
    torch.cuda.synchronize()
    return lambda: api.session_run(program.session), result


def milliseconds(*runs):
    """The median of each from call to finish, in rounds that take turns."""
    times = [[] for _ in runs]
    for _ in range(ROUNDS):
        for run, own in zip(runs, times, strict=True):
            for _ in range(RUNS):
                start = time.perf_counter()
                run()
                own.append(time.perf_counter() - start)
    return [1e3 * statistics.median(own) for own in times]


def profile(program):
    """The back end, kernel and seconds of each step of a run."""
    steps = []

    def record(_, timing):
        steps.append((timing[0].backend.decode(), timing[0].kernel.decode(), timing[0].seconds))

    profiler = Profiler(record)
    api.session_set_profiler(program.session, profiler, None)
    api.session_run(program.session)
    api.session_set_profiler(program.session, Profiler(), None)
    return steps


def print_profile(steps):
    counts, totals = Counter(), Counter()
    for _, kernel, seconds in steps:
        counts[kernel] += 1
        totals[kernel] += seconds
    print(
        "   ",
        "; ".join(f"{counts[name]} {name} {1e6 * total:.0f} us" for name, total in totals.most_common()),
    )


def race(name, network, inputs, arguments):
    """Prints a row of the table, and returns what went wrong."""
    model, feeds = export(network, inputs)
    expected = Program(model, "cpu").run(feeds)["y"]
    errors = {"cpu": error(expected, expected_outputs(model, feeds, threads=0)["y"])}
    times = {}
    for precision in LIMITS:
        start = time.perf_counter()
        program = Program(model, "cuda", precision=precision)
        ours, result = bind(program, inputs, expected.shape)
        ours()
        times["first"] = time.perf_counter() - start
        if precision == "fp32":
            (times["fp32"],) = milliseconds(ours)
        else:
            theirs, their_result = capture(network, inputs)
            times["fp16"], times["torch"] = milliseconds(ours, theirs)
            errors["torch"] = error(their_result.cpu().numpy(), expected)
        errors[precision] = error(result.cpu().numpy(), expected)
    steps = profile(program)

    row = [name, len(expected), *(f"{times[key]:.3f}" for key in ("fp16", "torch"))]
    row += [f"{times['torch'] / times['fp16']:.2f}", f"{times['fp32']:.2f}", f"{times['first']:.1f}"]
    print(
        "|",
        " | ".join(map(str, [*row, *(f"{errors[key]:.1e}" for key in ("fp32", "fp16", "torch", "cpu"))])),
        "|",
    )
    if arguments.profile:
        print_profile(steps)
    limits = LIMITS | {"cpu": LIMITS["fp32"]}
    faults = [f"the {key} error is over {limit}" for key, limit in limits.items() if not errors[key] <= limit]
    faults += ["it is not all on the GPU"] * any(backend != "cuda" for backend, *_ in steps)
    faults += ["PyTorch is faster"] * (times["torch"] < times["fp16"])
    return [f"{name} at batch {len(expected)}: {fault}" for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(NETWORKS), metavar="|".join(NETWORKS))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--profile", action="store_true", help="also show where the time goes in fp16")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CPU engines in {api.isa().decode()}")
    print("| model | batch | fp16 ms | PyTorch ms | speed-up | fp32 ms | first run s", end=" ")
    print("| fp32 error | fp16 error | PyTorch's error | CPU against ONNX Runtime |")
    faults = []
    for name in arguments.names:
        torch.manual_seed(0)
        create, make_inputs = NETWORKS[name]
        network = create().eval().cuda()
        for batch in arguments.batches:
            faults += race(name, network, [x.cuda() for x in make_inputs(batch)], arguments)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
