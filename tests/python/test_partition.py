"""`rabbet partition`, and selections in `rabbet run`."""

import json
import random
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from command_line import RABBET, outputs, rabbet, refusal, report
from onnx.helper import make_node
from oracle import assert_outputs, expected_outputs, floats, make_model
from test_random_graphs import generate

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

FEEDS = {"x": floats(2, 4)}


def node(op, inputs, name, **attributes):
    return make_node(op, inputs.split(), [name], name=name, **attributes)


def save(nodes, constants=None, feeds=FEEDS):
    model = make_model(nodes, feeds, [nodes[-1].output[0]], constants)
    onnx.save(model, "model.onnx")
    np.savez("in.npz", **feeds)
    return model


def two_sides():
    return save(
        [
            node("Relu", "x", "a"),
            node("Exp", "a", "b:0"),
            node("Sin", "b:0", "s"),
            node("Add", "s a", "c"),
            node("Abs", "c", "y"),
        ]
    )


def engines(*words):
    return [engine["nodes"] for engine in report("partition", "model.onnx", *words)["engines"]]


def reasons(*words):
    return {row["node"]: row["reason"] for row in report("partition", "model.onnx", *words)["native"]}


def run_parts_elsewhere(feeds):
    """Has ONNX Runtime run the parts one after another."""
    connections = json.loads(Path("parts/model.conn.json").read_text())
    values = dict(feeds)
    for part in connections["parts"]:
        values |= expected_outputs(
            onnx.load(f"parts/{part['file']}"), {name: values[name] for name in part["inputs"]}
        )
    return {name: values[name] for name in connections["source"]["outputs"]}


def test_the_report():
    two_sides()
    found = report("partition", "model.onnx", "--exclude-ops", "Sin", "--min-segment-size", "2")
    first, second = found["engines"]
    assert (first["nodes"], first["inputs"], first["outputs"]) == (["a", "b:0"], ["x"], ["a", "b:0"])
    assert (second["name"], second["backend"], second["inputs"]) == ("engine_2", "cpu", ["s", "a"])
    assert (first["share"], first["input_bytes"], first["output_bytes"]) == (0.4, 32, 64)
    assert found["native"] == [{"node": "s", "op": "Sin", "reason": "its op is excluded"}]
    text = rabbet("partition", "model.onnx", "--exclude-ops", "Sin").stdout
    assert "4, each because its segment is too small" in text


def test_selections_and_limits():
    two_sides()
    assert engines("--exclude-nodes", "b:*", "--min-segment-size", "1") == [["a"], ["s", "c", "y"]]
    assert engines("--exclude-nodes", "b:*", "--min-segment-size", "1", "--max-engines", "1") == [
        ["s", "c", "y"]
    ]
    assert engines("--only-ops", "relu, EXP ,Sin") == [["a", "b:0", "s"]]


def test_with_no_selection_it_shows_what_a_run_does():
    two_sides()
    assert engines() == [["a", "b:0"], ["c", "y"]]
    assert list(reasons()) == ["s"]
    assert engines("--backend", "portable") == []


def test_names_that_match_nothing():
    two_sides()
    assert "the nearest is 'Relu'" in refusal("partition", "model.onnx", "--exclude-ops", "Rellu")
    assert "the nearest is 'b:0'" in refusal("run", "model.onnx", "--exclude-nodes", "b:1")
    assert (
        "'Conv', which the model does not use"
        in rabbet("partition", "model.onnx", "--exclude-ops", "Conv").stderr
    )


def test_a_run_obeys_the_selection_before_nodes_are_merged():
    model = save([node("Sigmoid", "x", "gate"), node("Mul", "x gate", "y")])
    timed = report("bench", "model.onnx", "--runs", "1", "--profile", "--exclude-ops", "Sigmoid")
    places = {tuple(row["nodes"]): row["backend"] for row in timed["profile"]["kernels"]}
    assert places == {("gate",): "portable", ("y",): "cpu"}
    assert_outputs(
        outputs("model.onnx", "-i", "in.npz", "--exclude-ops", "Sigmoid"), expected_outputs(model, FEEDS)
    )


def test_data_that_decides_a_shape_is_made_outside_the_engine():
    nodes = [node("Relu", "x", "a"), node("ArgMax", "a", "end"), node("Slice", "a zero end", "y")]
    save(nodes, {"zero": np.array([0])}, {"x": floats(6)})
    assert engines("--only-ops", "*", "--min-segment-size", "1") == [["a", "end"], ["y"]]


def quantized():
    def pair(source, name):
        return [
            node("QuantizeLinear", f"{source} scale", f"q{name}"),
            node("DequantizeLinear", f"q{name} scale", f"d{name}"),
        ]

    nodes = [
        *pair("x", 0),
        node("Exp", "d0", "exp"),
        *pair("exp", 1),
        node("Sin", "d1", "sin"),
        *pair("sin", 2),
        node("Add", "d2 d1", "y"),
    ]
    return save(nodes, {"scale": np.float32(0.05)})


def test_quantized_groups_stay_whole_and_cross_as_integers():
    model = quantized()
    found = report("partition", "model.onnx", "--only-ops", "Exp", "-o", "parts")
    assert [engine["nodes"] for engine in found["engines"]] == [["d0", "exp", "q1"]]
    assert_outputs(run_parts_elsewhere(FEEDS), expected_outputs(model, FEEDS))
    assert reasons("--exclude-nodes", "q1")["exp"] == "its quantized group is left out"


def test_a_body_that_is_partly_left_out_is_partitioned_in_turn():
    def branch(*nodes):
        return onnx.helper.make_graph(
            nodes, "branch", [], [onnx.helper.make_empty_tensor_value_info(nodes[-1].output[0])]
        )

    then = branch(node("Exp", "x", "e"), node("Abs", "e", "f"), node("Sin", "f", "g"))
    save(
        [node("If", "flag", "y", then_branch=then, else_branch=branch(node("Sin", "x", "h")))],
        feeds=FEEDS | {"flag": np.array(True)},
    )
    found = report("partition", "model.onnx", "--exclude-ops", "Sin", "--min-segment-size", "1")
    assert [(engine["nodes"], engine["inside"]) for engine in found["engines"]] == [(["e", "f"], "y")]
    assert engines("--only-ops", "*", "--min-segment-size", "1") == [["y"]]


def test_an_unknown_op_can_be_cut_around():
    model = save(
        [node("Relu", "x", "a"), node("Mystery", "a", "b", domain="com.example"), node("Abs", "b", "y")]
    )
    words = [
        "partition",
        "model.onnx",
        "--exclude-ops",
        "com.example.Mystery",
        "--min-segment-size",
        "1",
        "-o",
        "parts",
    ]
    assert "'b' crosses a boundary" in refusal(*words)
    assert list(Path("parts").iterdir()) == []
    for name in "by":
        model.graph.value_info.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 4])
        )
    onnx.save(model, "model.onnx")
    rabbet(*words)
    assert len(list(Path("parts").glob("*.onnx"))) == 3


PART = "[partition]\nbackends=cpu,npu\ndefault=cpu\ncomply=opname\n\n[OPNAME]\na=npu\nb:0=npu\n"


@pytest.mark.parametrize(
    "text",
    [
        PART,
        PART.replace("\n", "\r"),
        "\ufeff" + PART.replace("\n", "\r\n"),
        "# mine\n[Partition]\n  Backends = CPU , npu\n  DEFAULT=NPU\n  comply = OpCode ; by op\n"
        "[ opcode ]\nRELU=npu\n\texp = npu\n_=cpu",
    ],
)
def test_part_files(text):
    model = two_sides()
    Path("my.part").write_bytes(text.encode())
    rabbet("partition", "model.onnx", "--part", "my.part", "-o", "parts", "-i", "in.npz")
    stems = ["model.00001_npu", "model.00002_cpu"]
    assert sorted(path.stem for path in Path("parts").glob("*.onnx")) == stems
    for stem in stems:
        onnx.checker.check_model(f"parts/{stem}.onnx", full_check=True)
    np.testing.assert_array_equal(np.load("parts/model.00002_cpu.inputs.npz")["a"], np.maximum(FEEDS["x"], 0))
    assert_outputs(dict(np.load("parts/model.00002_cpu.outputs.npz")), expected_outputs(model, FEEDS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PART + "c=gpu\n", "line 9: 'gpu' is not among the backends (cpu, npu)"),
        (PART + "c\n", "line 9: expected"),
        (PART + "a=cpu\n", "line 9: 'a' has another value on line 7"),
        (PART.replace("opname", "names"), "line 4: comply"),
        (PART.replace("default=cpu\n", ""), "has no 'default'"),
        (PART.encode("utf-16").decode("latin-1"), "UTF-16"),
    ],
)
def test_bad_part_files(text, message):
    two_sides()
    Path("my.part").write_bytes(text.encode("latin-1"))
    assert message in refusal("partition", "model.onnx", "--part", "my.part")


def test_the_parts_can_be_made_one_model_again():
    two_sides()
    rabbet("partition", "model.onnx", "--exclude-ops", "Sin", "--min-segment-size", "1", "-o", "parts")
    for whole in ["whole.onnx", "whole.tflite"]:
        rabbet("convert", "parts/model.conn.json", "-o", whole)
        assert report("compare", "model.onnx", whole)["match"]
    assert "cannot be split again" in refusal("partition", "parts/model.conn.json", "-o", "again")


def test_optimizing_brings_in_no_op_that_is_left_out():
    nodes = [
        node("Identity", "x", "same"),
        node("Max", "same low", "floored"),
        node("Min", "floored high", "y"),
    ]
    save(nodes, {"low": np.float32(0), "high": np.float32(6)})
    words = ["--optimize", "--min-segment-size", "1", "-o", "parts"]
    for selection, ops in [(["--only-ops", "*"], ["Clip"]), (["--exclude-ops", "Clip"], ["Max", "Min"])]:
        rabbet("partition", "model.onnx", *selection, *words)
        assert [found.op_type for found in onnx.load("parts/model.00001_cpu.onnx").graph.node] == ops


@pytest.mark.parametrize("command", ["inspect", "partition"])
def test_names_stay_text_in_a_picture(command):
    name = '<b>"&amp;\\N]}'
    save([node("Relu", "x", name)])
    rabbet(command, "model.onnx", "--draw", "graph.svg")
    texts = [
        text.text.replace("\u200b", "") for text in ElementTree.parse("graph.svg").iterfind(".//{*}text")
    ]
    assert name in texts
    assert "Relu" in texts


def check_no_merge_is_left(graph, found):
    """Numbers each node's piece, and checks that they form no cycle, and that no two engines could join."""
    piece_of = {name: index for index, engine in enumerate(found["engines"]) for name in engine["nodes"]}
    makers = {output: piece_of.get(made.name, made.name) for made in graph.node for output in made.output}
    edges = {
        (makers[value], makers[made.output[0]])
        for made in graph.node
        for value in made.input
        if value in makers
    }
    edges = {(source, target) for source, target in edges if source != target}

    def reached_from(starts):
        reached = set(starts)
        while grown := {target for source, target in edges if source in reached} - reached:
            reached |= grown
        return reached

    for source, target in edges:
        assert source not in reached_from([target])
        if isinstance(source, int) and isinstance(target, int):
            assert target in reached_from({other for start, other in edges if start == source} - {target})


@pytest.mark.parametrize("seed", range(25))
def test_random_selections(seed):
    generator = random.Random(seed)
    names, nodes = ["x"], []
    for index in range(30):
        op = generator.choice(["Add", "Mul", "Sub", "Tanh", "Sin", "Sigmoid"])
        operands = [generator.choice(names[-5:]) for _ in range(2 if op in ("Add", "Mul", "Sub") else 1)]
        nodes.append(node(op, " ".join(operands), f"n{index}"))
        names.append(f"n{index}")
    model = save([*nodes, node("Sum", " ".join(names), "y")])
    excluded = ",".join(generator.sample(names[1:], 6))
    words = ["partition", "model.onnx", "--exclude-nodes", excluded, "--min-segment-size", "1", "--json"]
    text = rabbet(*words, "-o", "parts").stdout
    found = json.loads(text)
    placed = [name for engine in found["engines"] for name in engine["nodes"]] + [
        row["node"] for row in found["native"]
    ]
    assert sorted(placed) == sorted([*names[1:], "y"])
    assert sorted(row["node"] for row in found["native"]) == sorted(excluded.split(","))
    check_no_merge_is_left(model.graph, found)
    expected = expected_outputs(model, FEEDS)
    assert_outputs(run_parts_elsewhere(FEEDS), expected)
    assert_outputs(outputs("model.onnx", "-i", "in.npz", "--exclude-nodes", excluded), expected)
    debug_build = RABBET.parents[1] / "build-sanitize/rabbet"
    assert subprocess.run([debug_build, *words], capture_output=True, text=True, check=True).stdout == text


@pytest.mark.parametrize("seed", range(40))
def test_the_parts_of_a_random_model_give_its_answers(seed):
    model, feeds = generate(seed)
    onnx.save(model, "model.onnx")
    np.savez("in.npz", **feeds)
    ops = sorted({made.op_type for made in model.graph.node})
    selection = (
        ["--exclude-ops", ",".join(random.Random(seed).sample(ops, (len(ops) + 2) // 3))] if seed % 4 else []
    )
    rabbet("partition", "model.onnx", *selection, "--min-segment-size", "1", "-o", "parts")
    expected = expected_outputs(model, feeds)
    scale = max(1, *(np.abs(array).max() for array in expected.values()))
    assert_outputs(run_parts_elsewhere(feeds), expected, 1e-4, 2e-5 * scale)
    assert_outputs(outputs("parts/model.conn.json", "-i", "in.npz"), expected, 1e-4, 2e-5 * scale)
    assert_outputs(outputs("model.onnx", "-i", "in.npz", *selection), expected, 1e-4, 2e-5 * scale)
