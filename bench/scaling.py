"""How the time to partition, and to compile and run, grows with the size of a graph.

python -m bench.scaling
"""

import subprocess
import tempfile
import time
from pathlib import Path

import onnx
from onnx import helper

RABBET = Path(__file__).resolve().parents[1] / "build/rabbet"
SMALL, LARGE, CHAIN = 20_000, 200_000, 1_000_000
COMMANDS = {
    "partition --exclude-ops Sin": ["partition", "--exclude-ops", "Sin", "--json"],
    "run": ["run"],
}


def save(nodes: list[onnx.NodeProto], path: Path) -> Path:
    ends = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [16])
        for name in ("v0", nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, "scaling", ends[:1], ends[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def ladder(count: int) -> list[onnx.NodeProto]:
    """Residual blocks, every fifth with a Sin, which ends an engine."""
    nodes = []
    for i in range(0, count, 4):
        nodes += [
            helper.make_node("Tanh", [f"v{i}"], [f"v{i + 1}"]),
            helper.make_node("Sin" if i % 20 == 0 else "Relu", [f"v{i + 1}"], [f"v{i + 2}"]),
            helper.make_node("Softmax", [f"v{i + 2}"], [f"v{i + 3}"]),
            helper.make_node("Add", [f"v{i + 3}", f"v{i}"], [f"v{i + 4}"]),
        ]
    return nodes


def chain(count: int) -> list[onnx.NodeProto]:
    return [helper.make_node("Sin" if i == 0 else "Tanh", [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]


def seconds(command: list[str], model: Path, tries: int) -> float:
    times = []
    for _ in range(tries):
        start = time.perf_counter()
        subprocess.run([RABBET, *command, model], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large = (save(ladder(count), folder / f"{count}.onnx") for count in (SMALL, LARGE))
        long = save(chain(CHAIN), folder / "chain.onnx")
        print(f"| command | {SMALL:,} nodes | {LARGE:,} nodes | ratio | a chain of {CHAIN:,} |")
        print("| --- | ---: | ---: | ---: | ---: |")
        for title, command in COMMANDS.items():
            few, many = seconds(command, small, 3), seconds(command, large, 3)
            cells = f"{few:.2f} s | {many:.2f} s | {many / few:.1f} | {seconds(command, long, 1):.1f} s"
            print(f"| `{title}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
