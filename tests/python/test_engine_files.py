"""Engine files and `rabbet build`, the memory limit, and the load that copies."""

import ctypes as c
import json
import os
import random
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from binding import INVALID, OUT_OF_MEMORY, UNSUPPORTED, Handle, Program, RabbetError, api, create
from command_line import assert_same, chain_model, declare, outputs, rabbet, refusal, report, save_model
from google.protobuf import text_format
from litert import Subgraph, Tensor, fixed, options
from onnx.helper import make_node
from oracle import assert_outputs, expected_outputs, floats, make_model
from test_state import add_to, net_with, read

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

VERSION_1 = Path(__file__).parents[1] / "files/version-1.rabbet"
HEADER = struct.Struct("<8s7Q")
MANIFEST_OFFSET, MANIFEST_CHECKSUM = 3, 5


def build(model, *words, path="model.rabbet"):
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, "model.onnx")
        model = "model.onnx"
    rabbet("build", model, "-o", path, *words)
    return path


def flip(path, offset):
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 0x40
    Path(path).write_bytes(content)


def resealed(content):
    """With the checksums of its header and its manifest made right."""
    digest = c.CFUNCTYPE(c.c_uint64, c.c_char_p, c.c_size_t)(("XXH3_64bits", c.CDLL("libxxhash.so.0")))
    header = list(HEADER.unpack_from(content))
    manifest = bytes(content[header[MANIFEST_OFFSET] :])
    header[MANIFEST_CHECKSUM] = digest(manifest, len(manifest))
    header[-1] = digest(HEADER.pack(*header), HEADER.size - 8)
    return HEADER.pack(*header) + bytes(content[HEADER.size :])


def layers_model():
    """One of each step that packs weights, all too large to lie in the manifest."""
    nodes = [
        make_node("Conv", ["x", "wide"], ["a"], name="wide", pads=[1] * 4),
        make_node("Relu", ["a"], ["b"], name="clamp"),
        make_node("Conv", ["b", "deep"], ["c"], name="deep", group=64, pads=[3] * 4),
        make_node("Conv", ["c", "point"], ["d"], name="point"),
        make_node("ConvTranspose", ["d", "up"], ["e"], name="up", strides=[2, 2]),
        make_node("Conv", ["e", "few"], ["image"], name="few"),
        make_node("ReduceMean", ["d", "width"], ["rows"], name="mean", keepdims=0),
        make_node("Transpose", ["rows"], ["steps"], name="turn", perm=[2, 0, 1]),
        make_node("LSTM", ["steps", "w", "r"], ["", "last"], name="lstm", hidden_size=32),
        make_node("DequantizeLinear", ["codes", "scale"], ["matrix"], name="expand"),
        make_node("MatMul", ["last", "matrix"], ["y"], name="dense"),
    ]
    shapes = {"wide": (64, 64, 3, 3), "deep": (64, 1, 7, 7), "point": (64, 64, 1, 1), "up": (64, 48, 3, 3)}
    shapes |= {"few": (1, 48, 7, 7), "w": (1, 128, 64), "r": (1, 128, 32)}
    constants = {name: floats(*shape) / 16 for name, shape in shapes.items()}
    constants |= {"codes": np.int8(floats(32, 300) * 20), "scale": np.float32(0.1), "width": np.int64([3])}
    feeds = {"x": floats(1, 64, 24, 24)}
    return make_model(nodes, feeds, ["image", "y"], constants), feeds


def assert_close(got, expected):
    assert_outputs(got, expected, rtol=1e-3, atol=1e-3)


# ---- Answers ----


@pytest.mark.parametrize("built", [[], ["--portable"], ["--backend", "portable"]])
def test_it_answers_on_either_back_end(built):
    model, feeds = layers_model()
    path = build(model, *built)
    for backend in ("cpu", "portable"):
        assert_close(Program(path, backend).run(feeds), expected_outputs(model, feeds))
    assert_close(Program(Path(path).read_bytes()).run(feeds), expected_outputs(model, feeds))


def test_another_instruction_set_packs_again():
    model, feeds = layers_model()
    path = build(model)
    np.savez("in.npz", **feeds)
    rabbet("run", path, "-i", "in.npz", "-o", "out.npz", env=os.environ | {"RABBET_ISA": "scalar"})
    assert_close(dict(np.load("out.npz")), expected_outputs(model, feeds))


def test_building_gives_the_same_bytes_each_time():
    model, _ = layers_model()
    assert Path(build(model, "--threads", "1")).read_bytes() == Path(build(model, path="b")).read_bytes()


def version_1_codes():
    return np.int8(np.arange(96 * 96).reshape(96, 96) * 37 % 101 - 50)


def save_version_1_parts():
    """y = (x @ quantized weights) + total, where a loop first adds 1 to the variable `total` three times."""
    net = net_with(total=[10])
    condition, body = Subgraph(net), Subgraph(net)
    condition.give(
        condition.op("LESS", condition.tensor(np.int32(0)), fixed(3, np.int32), results=Tensor(np.bool_))
    )
    count = body.tensor(np.int32(0))
    add_to(body, "total", fixed([1], np.float32))
    body.give(body.op("ADD", count, fixed(1, np.int32), results=Tensor(np.int32)))
    table = options("While", cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    net.main.op("WHILE", fixed(0, np.int32), results=Tensor(np.int32), table=table)
    net.main.give(net.main.op("NEG", read(net.main, "total", (1,)), results=Tensor(shape=(1,), name="debt")))
    Path("counter.tflite").write_bytes(net.serialize())
    nodes = [
        make_node("DequantizeLinear", ["codes", "scale"], ["weights"], name="expand"),
        make_node("MatMul", ["x", "weights"], ["product"], name="multiply"),
        make_node("Sub", ["product", "debt"], ["y"], name="offset"),
    ]
    inputs = [declare("x", shape=["batch", 96]), declare("debt", shape=[1])]
    constants = {"codes": version_1_codes(), "scale": np.float32(0.25)}
    save_model(nodes, inputs, [declare("y", shape=["batch", 96])], constants)
    parts = [
        {"file": "counter.tflite", "inputs": [], "outputs": ["debt"]},
        {"file": "model.onnx", "inputs": ["x", "debt"], "outputs": ["y"]},
    ]
    source = {"file": "whole", "inputs": ["x"], "outputs": ["y"]}
    Path("whole.conn.json").write_text(json.dumps({"source": source, "parts": parts}))
    return "whole.conn.json"


@pytest.mark.parametrize("is_fresh", [False, True])
def test_a_version_1_file_opens_and_answers(is_fresh):
    """The kept file was built from save_version_1_parts by release 0.1.0, and must never be built again."""
    path = build(save_version_1_parts()) if is_fresh else VERSION_1
    described = report("inspect", path)
    assert described["inputs"][0]["shape"] == ["batch", 96]
    assert {"Loop", "DequantizeLinear", "ReadState"} <= set(described["ops"])
    for program in (Program(path), Program(path, "portable", dims={"batch": 2}, outputs=["y"])):
        x = floats(2, 96)
        for total in (13, 16):
            assert_close(program.run({"x": x}), {"y": np.float32(x @ version_1_codes() / 4 + total)})
        program.reset()
        assert_close(program.run({"x": 0 * x}), {"y": np.full((2, 96), 13, np.float32)})


# ---- Like any other model ----


def test_it_is_cut_and_fixed():
    path = build(chain_model())
    np.save("a.npy", np.float32([[1, -2, 3]]))
    assert_same(outputs(path, "--outputs", "product", "-i", "a=a.npy")["product"], np.float32([[2, -4, 6]]))
    assert [end["name"] for end in report("inspect", path, "--inputs", "positive")["inputs"]] == [
        "positive",
        "b",
    ]
    assert report("inspect", path, "--dim", "batch=5")["outputs"][0]["shape"] == [5, 3]
    assert outputs(path, "--shape", "a=4x?")["y"].shape == (4, 3)
    assert "was built for 'a' of the shape [?, 3]" in refusal("run", path, "--shape", "a=1x4")


def test_it_is_converted_built_again_and_split():
    model, feeds = layers_model()
    path = build(model)
    expected = expected_outputs(model, feeds)
    rabbet("convert", path, "back.onnx")
    assert_close(expected_outputs(onnx.load("back.onnx"), feeds), expected)
    rabbet("convert", path, "again.rabbet")
    assert_close(Program("again.rabbet").run(feeds), expected)
    rabbet("partition", path, "--exclude-nodes", "point", "--min-segment-size", "1", "-o", "parts")
    np.savez("in.npz", **feeds)
    assert_close(outputs(next(Path("parts").glob("*.conn.json")), "-i", "in.npz"), expected)


def test_profiles_and_errors_use_the_model_s_names():
    model, feeds = layers_model()
    named = {name for timing in Program(build(model)).profile(feeds) for name in timing.nodes}
    assert {"wide", "clamp", "lstm", "dense"} <= named
    nodes = [make_node("Gather", ["x", "i"], ["y"], name="pick")]
    feeds = {"x": floats(3), "i": np.int64([7])}
    with pytest.raises(RabbetError, match=r"node 'pick' \(Gather\)"):
        Program(build(make_model(nodes, feeds, ["y"]))).run(feeds)


def test_what_it_was_built_with_is_the_default():
    def left_out(*words):
        return {node["node"] for node in report("partition", "model.rabbet", *words)["native"]}

    build(chain_model(), "--exclude-ops", "Relu")
    assert left_out() == {"clamp"}
    assert left_out("--exclude-nodes", "offset", "--min-segment-size", "1") == {"offset"}
    build("model.onnx", "--backend", "portable")
    assert (left_out(), left_out("--backend", "cpu")) == ({"multiply", "clamp", "offset"}, set())
    build("model.onnx", "-d", "16")
    assert "fp16" in rabbet("run", "model.rabbet").stderr
    assert rabbet("run", "model.rabbet", "--precision", "fp32").stderr == ""


class Operand(c.Structure):
    _fields_ = [("dtype", c.c_int), ("rank", c.c_int), ("dims", Handle), ("data", c.POINTER(c.c_float))]


@c.CFUNCTYPE(Handle, Handle, Handle, c.POINTER(Operand), c.POINTER(Operand))
def scale_kernel(_, node, inputs, results):
    results[0].data[0] = inputs[0].data[0] * api.node_floats(node, b"by", c.byref(c.c_int()))[0]


def test_the_user_s_kernel_is_registered_again():
    def register(op):
        return lambda options: api.options_add_kernel(options, *op, None, scale_kernel, None)

    nodes = [make_node("Scale", ["x"], ["t"], domain="com.example", by=3.0), make_node("Neg", ["t"], ["y"])]
    feeds = {"x": np.float32([2])}
    content = make_model(nodes, feeds, ["y"]).SerializeToString()
    chosen = create(api.options_create)
    register((b"com.example", b"Scale"))(chosen)
    model = create(api.model_open_bytes, content, len(content), chosen)
    api.model_save(model, b"model.rabbet", chosen)
    api.model_free(model)
    api.options_free(chosen)
    program = Program("model.rabbet", configure=register((b"com.example", b"Scale")))
    assert_same(program.run(feeds)["y"], np.float32([-6]))
    assert "unsupported op: com.example.Scale" in refusal("run", "model.rabbet")
    with pytest.raises(RabbetError, match="built with Rabbet's own kernel for Neg"):
        Program("model.rabbet", configure=register((b"", b"Neg")))


# ---- Damage ----


@pytest.mark.parametrize(
    ("damage", "status", "cause"),
    [
        (lambda content: content[:20], INVALID, "truncated"),
        (lambda content: content[:-1], INVALID, "truncated"),
        (lambda content: content[:-1] + b"?", INVALID, "its graph does not match its checksum"),
        (lambda content: content[:24] + b"?" + content[25:], INVALID, "its header does not match"),
        (lambda content: content.replace(b"\n", b"\r\n"), INVALID, "copied as text"),
        (lambda content: content[:8] + b"\2" + content[9:], UNSUPPORTED, "format version 2"),
        (lambda content: resealed(content.replace(b"MatMul", b"Future")), UNSUPPORTED, "op: Future"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(damage, status, cause):
    with pytest.raises(RabbetError, match=cause) as caught:
        Program(damage(VERSION_1.read_bytes()))
    assert caught.value.status == status


def test_weights_are_read_only_where_the_cache_does_not_serve():
    model, feeds = layers_model()
    content = Path(build(model)).read_bytes()
    for weights in model.graph.initializer:
        if len(weights.raw_data) > 8192:
            flip("model.rabbet", content.index(weights.raw_data))
    program = Program("model.rabbet")
    assert_close(program.run(feeds), expected_outputs(model, feeds))
    assert program.warnings == []
    for words in (["run", "model.rabbet", "--backend", "portable"], ["convert", "model.rabbet", "out.onnx"]):
        assert "do not match their checksum" in refusal(*words)
    assert "do not match" in refusal("run", "model.rabbet", env=os.environ | {"RABBET_ISA": "scalar"})


def test_a_damaged_weight_that_is_never_packed_is_refused():
    table = floats(100, 32)
    model = make_model(
        [make_node("Gather", ["table", "i"], ["y"])], {"i": np.int64([0])}, ["y"], {"table": table}
    )
    flip(build(model), HEADER.size + table.nbytes - 1)
    assert "the weights 'table' do not match their checksum" in refusal("run", "model.rabbet")


def test_damaged_packed_weights_are_made_again():
    model, feeds = layers_model()
    content = Path(build(model)).read_bytes()
    flip("model.rabbet", HEADER.unpack_from(content)[MANIFEST_OFFSET] - 100)
    program = Program("model.rabbet")
    assert_close(program.run(feeds), expected_outputs(model, feeds))
    assert program.warnings == [
        "model.rabbet: some packed weights are damaged, so they are made again in memory"
    ]


def test_a_changed_graph_with_right_checksums_is_checked_like_any_model():
    original = VERSION_1.read_bytes()
    start = HEADER.unpack_from(original)[MANIFEST_OFFSET]
    generator = random.Random(0)
    refused = 0
    for _ in range(500):
        content = bytearray(original)
        content[generator.randrange(start, len(content))] = generator.choice([0, 1, 2, 3, 7, 63, 127])
        try:
            Program(resealed(content), threads=1)
        except RabbetError as error:
            assert error.status in (INVALID, UNSUPPORTED)
            refused += 1
    assert 0 < refused < 500


# ---- The flags of onnx2trt ----


def test_onnx2trt_s_flags():
    words = [
        "-b",
        "32",
        "-w",
        "1073741824",
        "-d",
        "32",
        "-g",
        "-F",
        "-l",
        "-v",
        "-O",
        "fuse_bn_into_conv;odd",
    ]
    done = rabbet(
        "build", chain_model(), "-o", "m.trt", "-m", "m.pb", "-t", "t.pbtxt", "-T", "T.pbtxt", *words
    )
    assert "multiply: MatMul -> float32[batch, 3]" in done.stdout
    assert done.stderr == "rabbet: warning: there is no pass 'odd', so it is left out; -p lists them\n"
    assert sorted(os.listdir()) == ["T.pbtxt", "m.pb", "m.trt", "model.onnx", "t.pbtxt"]
    assert report("inspect", "m.trt")["format"] == "rabbet"
    onnx.checker.check_model(onnx.load("m.pb"))
    for path, size in (("t.pbtxt", 0), ("T.pbtxt", 36)):
        [weights] = text_format.Parse(Path(path).read_text(), onnx.ModelProto()).graph.initializer
        assert len(weights.raw_data) == size


def test_flags_that_write_no_engine_file():
    assert rabbet("build", chain_model(), "-q").stdout == ""
    assert rabbet("build", "-V").stdout == rabbet("--version").stdout
    assert {"fold", "affine", "fuse_bn_into_conv"} <= set(rabbet("build", "-p").stdout.split())
    assert "-d takes 32 or 16" in refusal("build", "model.onnx", "-d", "8", status=2)
    assert "it is the model" in refusal("build", "model.onnx", "-o", "model.onnx")
    assert os.listdir() == ["model.onnx"]
    save_model([make_node("Odd", ["x"], ["y"], domain="com.example")], [declare("x")], [declare("y")])
    assert "unsupported op" in refusal("build", "model.onnx")
    assert "unsupported op" in refusal("build", "model.onnx", "-o", "m.rabbet")
    assert os.listdir() == ["model.onnx"]


# ---- The memory limit, and copies ----


@pytest.mark.parametrize("backend", ["cpu", "portable"])
def test_a_session_stays_usable_past_its_memory_limit(backend):
    nodes = [make_node("Cos", ["x"], ["t"]), make_node("Neg", ["t"], ["y"])]
    model = make_model(nodes, {"x": floats(1)}, ["y"], open_dims=True)
    program = Program(
        model, backend, configure=lambda chosen: api.options_set_memory_limit(chosen, 2600 << 10)
    )
    with pytest.raises(RabbetError, match="the memory limit is 2662400 bytes") as caught:
        program.run({"x": np.zeros(1 << 20, np.float32)})
    assert caught.value.status == OUT_OF_MEMORY
    # Each fits alone, but not beside what the others leave.
    for count in [1 << power for power in range(12, 19)]:
        assert_close(program.run({"x": np.zeros(count, np.float32)}), {"y": np.full(count, -1, "f")})


def test_the_command_takes_a_memory_limit():
    words = ["run", chain_model(), "--dim", "batch=1000000", "--memory-limit"]
    assert "the memory limit is 1048576 bytes" in rabbet(*words, "1M", status=1).stderr
    rabbet(*words, "100M")


@pytest.mark.parametrize("path", ["model.onnx", "model.rabbet"])
def test_copied_files_may_be_truncated(path):
    table, feeds = floats(100, 32), {"i": np.int64([99])}
    model = make_model([make_node("Gather", ["table", "i"], ["y"])], feeds, ["y"], {"table": table})
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights")
    build("model.onnx")
    program = Program(path, configure=lambda chosen: api.options_set_copy_files(chosen, True))
    for name in os.listdir():
        os.truncate(name, 0)
    assert_same(program.run(feeds)["y"], table[99:])
