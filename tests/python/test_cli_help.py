"""The examples in each command's help work as written, and the docs have every option."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import RABBET, declare, rabbet, save_model
from onnx import helper

ROOT = RABBET.parents[1]
COMMANDS = ["run", "bench", "inspect", "convert", "partition", "quantize", "compare", "build"]
GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 1 } dim { size: 8 } } } } }
node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 0.5
                                            tensor_shape { dim { size: 8 } dim { size: 8 } } } } } }
node { name: "y" op: "MatMul" input: "x" input: "w" attr { key: "T" value { type: DT_FLOAT } } }
"""


def write_models():
    nodes = [helper.make_node("Div", ["audio", "rate"], ["features"])]
    inputs = [declare("audio", shape=[8]), declare("rate", shape=[])]
    Path(save_model(nodes, inputs, [declare("features")])).rename("speech.onnx")
    digits = onnx.load(ROOT / "examples/digits/digits.onnx")
    digits.graph.node[-2].output[0] = digits.graph.node[-1].input[0] = "features"
    for name in ["model.onnx", "bert.onnx", "gpt.onnx"]:
        onnx.save(digits, name)
    rabbet("convert", "model.onnx", "model.tflite")
    rabbet("quantize", "model.onnx", "-o", "int8.onnx", "--mode", "weights")
    Path("model.pb").write_text(GRAPH)
    Path("saved_model").mkdir()
    Path("saved_model/saved_model.pbtxt").write_text(f"meta_graphs {{ graph_def {{ {GRAPH} }} }}")


def write_inputs():
    random = np.random.default_rng(0)
    shutil.copy(ROOT / "examples/digits/seven.png", "photo.png")
    np.savez("inputs.npz", image=random.random((1, 1, 8, 8)))
    np.savez("data.npz", x=random.random((4, 8)))
    np.save("chunk.npy", random.random(8))
    Path("samples").mkdir()
    for index in range(4):
        np.save(f"samples/{index}.npy", random.random((1, 8, 8)))
    Path("npu.part").write_text("[partition]\nbackends=cpu,npu\ndefault=npu\ncomply=opcode\n")


def test_the_overview_lists_every_command():
    assert re.findall(r"^  (\w+)  ", rabbet("--help").stdout, re.MULTILINE) == COMMANDS


@pytest.mark.usefixtures("in_scratch_folder")
@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_work(command):
    write_models()
    write_inputs()
    examples = rabbet(command, "--help").stdout.partition("\nExamples:\n")[2].splitlines()
    assert examples
    for example in examples:
        words = shlex.split(example)
        assert words[:2] == ["rabbet", command]
        rabbet(*words[1:], *(["--runs", "3"] if command == "bench" else []))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_docs_have_every_option(command):
    docs = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    documented = set(re.findall(r"(?<![\w-])--?\w[\w-]*", docs))
    options = re.findall(r"^  (?:(-\w),|   ) (--[\w-]+)", rabbet(command, "--help").stdout, re.MULTILINE)
    assert options
    assert [spellings for spellings in options if documented.isdisjoint(spellings)] == []
