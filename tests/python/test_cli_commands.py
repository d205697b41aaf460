"""What run, bench and inspect print and write, and how they refuse."""

import json
import os
import re
import resource
from pathlib import Path

import numpy as np
import pytest
from command_line import chain_model, declare, echo_model, outputs, rabbet, refusal, report, save_model
from onnx import helper

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

COMMANDS = ["run", "bench", "inspect"]


def foreign_model():
    """Has unknown ops, one of them inside a branch."""

    def branch(op, domain):
        node = helper.make_node(op, ["b"], [op], domain=domain)
        return helper.make_graph([node], op, [], [declare(op)])

    branches = {"then_branch": branch("Twiddle", "com.example"), "else_branch": branch("Relu", "")}
    nodes = [
        helper.make_node("Relu", ["x"], ["known"]),
        helper.make_node("Frobnicate", ["known"], ["a"], domain="com.example"),
        helper.make_node("Frobnicate", ["a"], ["b"], domain="com.example"),
        helper.make_node("If", ["flag"], ["y"], **branches),
    ]
    return save_model(nodes, [declare("x", shape=[2]), declare("flag", "bool", [])], [declare("y")])


def test_version_and_help():
    assert re.fullmatch(r"rabbet \d+\.\d+\.\d+\n", rabbet("--version").stdout)
    assert rabbet("-V").stdout == rabbet("--version").stdout
    assert "Usage" in rabbet(status=2).stderr


@pytest.mark.parametrize(
    ("words", "mention"),
    [
        ("inpsect model.onnx", "did you mean 'inspect'"),
        ("benchmark model.onnx", "did you mean 'bench'"),
        ("insp model.onnx", "did you mean 'inspect'"),
        ("model.onnx", "run, bench, inspect"),
        ("run", "needs a model"),
        ("run model.onnx x.npy", "-i"),
        ("run model.onnx --treads=2", "did you mean '--threads'"),
        ("run model.onnx -z", "'-z'"),
        ("run model.onnx -i", "needs a value"),
        ("run model.onnx -o y.npy", ".npz"),
        ("run model.onnx --inputs x.npz", "goes with -i"),
        ("convert model.onnx a.onnx -o b.onnx", "takes one model"),
        ("run model.onnx --threads two", "'two'"),
        ("run model.onnx --precision half", "fp32, fp16 or bf16"),
        ("run model.onnx --workspace 12X", "as in 512M"),
        ("run model.onnx --workspace 0", "as in 512M"),
        ("run model.onnx --shape a=1xx3", "--shape"),
        ("run model.onnx --dim batch", "--dim"),
        ("bench model.onnx --runs 0", "--runs"),
        ("bench model.onnx --json=yes", "takes no value"),
        ("inspect model.onnx --profile", "'--profile'"),
    ],
)
def test_wrong_calls(words, mention):
    chain_model()
    assert mention in refusal(*words.split(), status=2)


@pytest.mark.parametrize("command", COMMANDS)
def test_bad_model_files(command):
    whole = Path(chain_model()).read_bytes()
    Path("truncated.onnx").write_bytes(whole[: len(whole) // 2])
    Path("page.onnx").write_text("<!DOCTYPE html><html>Not found</html>")
    Path("empty.onnx").touch()
    for name in ["absent.onnx", "truncated.onnx", "page.onnx", "empty.onnx"]:
        assert name in refusal(command, name)


@pytest.mark.parametrize(
    "option", ["--outputs=absent", "--inputs=absent", "--shape=absent=1", "--dim=absent=1"]
)
def test_unknown_names(option):
    assert "absent" in refusal("run", chain_model(), option)


def test_unknown_ops_are_named_at_once_unless_cut_away():
    message = refusal("run", foreign_model())
    assert "Frobnicate" in message and "Twiddle" in message
    assert list(outputs(foreign_model(), "--outputs", "known")) == ["known"]


@pytest.mark.parametrize(
    ("array", "lines"),
    [
        (np.float32([[0.25, 0.5, 0]]), ["y: float32[1, 3]", "  0.25, 0.5, 0", "  largest at index 1: 0.5"]),
        (np.arange(99), ["y: int64[99]", "  0, 1, 2, 3, 4, 5, ...", "  min 0, max 98, mean 49"]),
        (np.array(2**64 - 1, np.uint64), ["y: uint64[]", "  18446744073709551615"]),
        (np.array([True, False]), ["y: bool[2]", "  true, false"]),
        (np.float32([np.nan, np.nan]), ["y: float32[2]", "  nan, nan", "  2 of 2 are NaN"]),
        (np.float32([]), ["y: float32[0]"]),
    ],
)
def test_summaries(array, lines):
    np.save("x.npy", array)
    *summary, times = rabbet("run", echo_model(array.dtype), "-i", "x.npy").stdout.splitlines()
    assert summary == lines
    assert re.fullmatch(r"Loaded in [\d.]+ ms, ran in [\d.]+ ms", times)


@pytest.mark.parametrize("backends", ["cpu", "portable", "cpu,portable"])
def test_back_ends(backends):
    np.savez("in.npz", a=np.ones((1, 3)), b=np.ones(3))
    assert outputs(chain_model(), "-i", "in.npz", "--backend", backends)["y"].tolist() == [[3, 3, 3]]


def test_a_bad_destination_is_found_before_the_work():
    os.mkdir("folder")
    assert "folder does not exist" in refusal("run", "absent.onnx", "-o", "absent/out.npz")
    assert "is a folder" in refusal("run", "absent.onnx", "-o", "folder")
    assert "is the model" in refusal("bench", chain_model(), "--trace", "model.onnx")


@pytest.mark.parametrize("words", ["run model.onnx -o out.npz", "bench model.onnx --runs 1 --trace out.npz"])
def test_a_failed_write_leaves_the_old_file(words):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    chain_model()
    Path("out.npz").write_text("old")
    done = rabbet(*words.split(), status=1, preexec_fn=limit_file_size)
    assert "cannot write" in done.stderr
    assert Path("out.npz").read_text() == "old"
    assert sorted(os.listdir()) == ["model.onnx", "out.npz"]


def test_the_destination_may_be_a_link_to_any_old_file():
    Path("target").write_text("old")
    os.symlink("target", "out.npz")
    assert list(outputs(chain_model())) == ["y"]
    assert os.path.islink("out.npz")


@pytest.mark.parametrize("size", ["512M", "1.5 GiB", "64kb", "4096"])
def test_precision_and_workspace_reach_the_library(size):
    done = rabbet("run", chain_model(), "--backend", "portable", "--precision", "FP16", "--workspace", size)
    assert "no back end in use has fp16" in done.stderr


def test_bench_report():
    got = report("bench", chain_model(), "--runs", "7", "--threads", "1")
    assert 0 < got["min_ms"] <= got["median_ms"] <= got["p99_ms"]
    assert min(got["load_ms"], got["first_run_ms"], got["peak_rss_mb"]) > 0
    assert (got["runs"], got["threads"], got["random_inputs"]) == (7, 1, True)
    assert got["isa"] in ["avx512", "avx2", "neon", "scalar"]
    assert "profile" not in got


def test_peak_memory_leaves_out_the_caller():
    ballast = np.ones(200 << 20, np.uint8)
    assert report("bench", chain_model(), "--runs", "1")["peak_rss_mb"] < ballast.nbytes >> 20


def test_profile_and_trace():
    words = ["bench", chain_model(), "--runs", "3", "--backend", "portable", "--dim", "batch=10", "--profile"]
    profile = report(*words, "--trace", "trace.json")["profile"]
    for rows in profile["kernels"], profile["ops"]:
        assert [row["ms"] for row in rows] == sorted((row["ms"] for row in rows), reverse=True)
        assert sum(row["share"] for row in rows) == pytest.approx(1)
    [product] = [row for row in profile["kernels"] if "multiply" in row["nodes"]]
    assert (product["op"], product["backend"], product["flops"]) == ("MatMul", "portable", 2 * 10 * 3 * 3)
    assert product["gflops"] == pytest.approx(product["flops"] / product["ms"] / 1e6)

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == ["multiply", "clamp", "offset"]
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)

    text = rabbet(*words).stdout
    assert all(word in text for word in ["median", "GFLOP/s", "multiply", "MatMul", "random"])


def test_inspect():
    got = report("inspect", chain_model(), "--nodes")
    assert got["format"] == "onnx"
    assert got["inputs"][0] == {"name": "a", "dtype": "float32", "shape": ["batch", 3]}
    assert got["outputs"] == [{"name": "y", "dtype": "float32", "shape": ["batch", 3]}]
    assert (got["ops"], got["unsupported"]) == ({"MatMul": 1, "Relu": 1, "Add": 1}, [])
    assert (got["parameters"], got["parameter_bytes"]) == (9, 36)
    assert [node["name"] for node in got["nodes"]] == ["multiply", "clamp", "offset"]
    assert report("inspect", chain_model(), "--dim", "batch=8")["inputs"][0]["shape"] == [8, 3]

    text = rabbet("inspect", chain_model(), "--nodes").stdout
    assert "a: float32[batch, 3]" in text and "multiply: MatMul(a, weights) -> product" in text


def test_inspect_a_model_that_cannot_run():
    got = report("inspect", foreign_model())
    assert got["ops"] == {"Relu": 2, "Frobnicate": 2, "If": 1, "Twiddle": 1}
    assert {"Frobnicate", "Twiddle"} <= set(got["unsupported"]) and "Relu" not in got["unsupported"]
    assert got["outputs"][0]["shape"] is None
    assert "2  com.example.Frobnicate" in rabbet("inspect", foreign_model()).stdout


def test_names_stay_text():
    name = 'red\x1b[31m "\x9b\n%s#'
    node = helper.make_node("Relu", [name], [name * 2], name=name)
    model = Path(save_model([node], [declare(name, shape=[name])], [declare(name * 2)]))
    assert report("inspect", model)["inputs"] == [{"name": name, "dtype": "float32", "shape": [name]}]

    model.write_bytes(model.read_bytes().replace(b"%s#", b"%s\xff"))
    assert report("inspect", model, "--nodes")["nodes"][0]["name"].endswith("%s\\xff")
    assert report("bench", model, "--profile", "--runs=1")["profile"]["kernels"][0]["nodes"][0].endswith(
        "xff"
    )
    assert len(outputs(model)) == 1
    texts = [
        rabbet("inspect", model, "--nodes").stdout,
        rabbet("run", model).stdout,
        rabbet("bench", model, "--profile", "--runs=1").stdout,
        refusal("run", model, "-i", "absent=1"),
    ]
    for text in texts:
        assert "red\\x1b[31m" in text and text.replace("\n", "").isprintable()
