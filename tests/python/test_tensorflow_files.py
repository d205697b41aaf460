"""Reading and writing TensorFlow's files: GraphDefs, MetaGraphs, SavedModels and their checkpoints."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from binding import Program, RabbetError, api
from command_line import assert_same, chain_model, outputs, rabbet, refusal, report
from google.protobuf import text_format
from oracle import assert_outputs, floats
from tensorflow_oracle import expected_outputs, tf

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

v1 = tf.compat.v1
X = floats(2, 6)
FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
PLACEHOLDER = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'


def save_text(*lines):
    Path("model.pbtxt").write_text("\n".join(lines))
    return "model.pbtxt"


def save_graph(graph_def):
    Path("model.pb").write_bytes(graph_def.SerializeToString())
    return "model.pb"


def load_graph(path):
    if path.endswith(".pbtxt"):
        return text_format.Parse(Path(path).read_text(), v1.GraphDef())
    return v1.GraphDef.FromString(Path(path).read_bytes())


def run_in_tensorflow(path, feeds, names):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(load_graph(path), name="")
    return expected_outputs(graph, feeds, names)


def names(side, *words):
    return [end["name"] for end in report("inspect", *words)[side]]


def check_model(path, feeds, expected, *words):
    """Rabbet gives the answers, and so do TensorFlow and Rabbet for the frozen graphs that Rabbet writes."""
    np.savez("in.npz", **feeds)
    assert_outputs(outputs(path, "-i", "in.npz", *words), expected)
    for frozen in "frozen.pb", "frozen.pbtxt":
        rabbet("convert", path, frozen, *words)
        assert_outputs(outputs(frozen, "-i", "in.npz"), expected)
        assert_outputs(run_in_tensorflow(frozen, feeds, expected), expected)


# ---- GraphDefs ----


def split_graph():
    with tf.Graph().as_default() as graph, tf.device("/cpu:0"):
        start = tf.no_op("start")
        with tf.control_dependencies([start]):
            x = v1.placeholder(tf.float32, [None, 6], "x")
        with tf.control_dependencies([x.op]):
            two = tf.constant(2.0, name="two")
        first, second, _ = tf.split(x, 3, axis=1, name="split")
        with v1.colocate_with(first.op):
            product = tf.multiply(second, two, name="product")
        tf.add(tf.sin(first, name="sine"), product, name="y")
    graph_def = graph.as_graph_def()
    graph_def.node[-1].attr["_note"].list.s.append(b"kept\0")
    return graph_def


Y = np.sin(X[:, :2]) + 2 * X[:, 2:4]


def test_nodes_come_in_any_order_and_every_port_can_be_asked_for():
    graph_def = split_graph()
    model = v1.GraphDef(node=graph_def.node[::-1]).SerializeToString()
    assert_outputs(Program(model).run({"x": X}), {"y": Y})
    got = Program(model, outputs=["split:2", "split:0"]).run({"x": X})
    assert_outputs(got, {"split:2": X[:, 4:], "split": X[:, :2]})


@pytest.mark.parametrize("target", ["out.pb", "out.pbtxt"])
def test_a_graph_is_written_back_whole(target):
    graph_def = split_graph()
    rabbet("convert", save_graph(graph_def), target)
    assert load_graph(target) == graph_def
    rabbet("convert", target, "cut.pb", "--outputs", "y")
    cut = {node.name: node for node in load_graph("cut.pb").node}
    for node in graph_def.node:
        if node.name not in ("x", "start"):
            assert cut[node.name] == node


def test_unknown_fields_are_kept():
    Path("model.pb").write_bytes(split_graph().SerializeToString() + b"\xa2\x06\x03new")
    rabbet("convert", "model.pb", "out.pb", "--outputs", "sine")
    assert Path("out.pb").read_bytes().endswith(b"\xa2\x06\x03new")


def test_a_cut_at_a_port_runs_in_tensorflow():
    rabbet("convert", save_graph(split_graph()), "cut.pb", "--inputs", "split:1", "--outputs", "product")
    assert names("inputs", "cut.pb") == ["split:1"]
    half = X[:, :2]
    assert_same(run_in_tensorflow("cut.pb", {"split_1": half}, ["product"])["product"], 2 * half)


def test_parts_join_by_the_names_of_ports():
    words = ["--exclude-ops", "Split", "--min-segment-size", "1", "-o", "parts"]
    rabbet("partition", save_graph(split_graph()), *words)
    parts = json.loads(Path("parts/model.conn.json").read_text())["parts"]
    assert [part["file"] for part in parts] == ["model.00001_portable.pb", "model.00002_cpu.pb"]
    assert sorted(parts[1]["inputs"]) == ["split", "split:1"]
    np.savez("in.npz", x=X)
    assert_outputs(outputs("parts/model.conn.json", "-i", "in.npz"), {"y": Y})


def test_parts_are_typed_around_an_unknown_op():
    path = save_text(
        PLACEHOLDER,
        'node { name: "odd" op: "Odd" input: "x" }',
        f'node {{ name: "y" op: "Relu" input: "odd" {FLOAT} }}',
    )
    rabbet("partition", path, "--exclude-ops", "Odd", "--min-segment-size", "1", "-o", "parts")
    assert_same(Program("parts/model.00002_cpu.pb").run({"odd": X})["y"], np.maximum(X, 0))


def test_a_loop_of_frames_is_kept_whole():
    with tf.Graph().as_default() as graph:
        x = tf.sin(v1.placeholder(tf.float32, [2, 6], "x"))
        v1.disable_control_flow_v2()
        try:
            _, last = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y)), [0, x])
        finally:
            v1.enable_control_flow_v2()
        tf.identity(last, name="y")
    path = save_graph(graph.as_graph_def())
    expected = expected_outputs(graph, {"x": X}, ["y"])
    assert names("outputs", path) == ["y"]
    check_model(path, {"x": X}, expected, "--outputs", "y")
    words = ["partition", path, "--min-segment-size", "1", "-o", "parts", "--only-ops"]
    rabbet(*words, "Sin")
    assert_outputs(outputs("parts/model.conn.json", "-i", "in.npz"), expected)
    assert "inside a condition or a loop" in refusal(*words, "Tanh")


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        ("dtype: DT_FLOAT float_val: [1, 2, 3]", np.float32([1, 2, 3])),
        ("dtype: DT_FLOAT float_val: [1, 2]", np.float32([1, 2, 2])),
        ("dtype: DT_DOUBLE", np.zeros(3)),
        ("dtype: DT_HALF half_val: 15360", np.ones(3, np.float16)),
        ("dtype: DT_INT8 int_val: [-1, 2]", np.int8([-1, 2, 2])),
        ("dtype: DT_INT64 int64_val: -5000000000", np.full(3, -5000000000)),
        ("dtype: DT_UINT64 uint64_val: 18446744073709551615", np.full(3, 2**64 - 1, np.uint64)),
        ("dtype: DT_BOOL bool_val: [false, True]", np.array([False, True, True])),
        (r'dtype: DT_UINT8 tensor_content: "\001\002\377"', np.uint8([1, 2, 255])),
        ('dtype: DT_FLOAT tensor_content: "abc"', "should have 12 bytes, but has 3"),
        ("dtype: DT_INT32 int_val: [1, 2, 3, 4]", "has 4 values"),
    ],
)
def test_constants_in_every_encoding(tensor, expected):
    value = f'attr {{ key: "value" value {{ tensor {{ {tensor} tensor_shape {{ dim {{ size: 3 }} }} }} }} }}'
    path = save_text(f'node {{ name: "c" op: "Const" {value} }}')
    if isinstance(expected, str):
        assert expected in refusal("inspect", path)
    else:
        assert_same(Program(path).run({})["c"], expected)


def function(name, callee, calls=1):
    nodes = "".join(f'node_def {{ name: "n{i}" op: "{callee}" input: "a" {FLOAT} }}' for i in range(calls))
    ends = 'input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT }'
    result = 'ret { key: "b" value: "n0:b:0" }'
    return f'function {{ signature {{ name: "{name}" {ends} }} {nodes} {result} }}'


def chain_of_calls(length, calls=1):
    functions = " ".join(function(f"f{i}", f"f{i + 1}", calls) for i in range(length))
    return f'node {{ name: "y" op: "f0" input: "x" }} library {{ {functions} }}'


HUGE = "tensor { dtype: DT_FLOAT tensor_shape { dim { size: 1000000000000 } } float_val: 1 }"
FAULTS = {
    "two nodes have the name 'x'": PLACEHOLDER,
    "no such node": 'node { name: "y" op: "Neg" input: "z" }',
    "has only one output": 'node { name: "y" op: "Neg" input: "x:1" }',
    "a port that no node has": 'node { name: "y" op: "Neg" input: "x:99999999999" }',
    "cycle": 'node { name: "y" op: "Neg" input: "x" input: "^z" } node { name: "z" op: "Neg" input: "y" }',
    "only a Merge may": 'node { name: "y" op: "Neg" input: "z" } '
    'node { name: "z" op: "NextIteration" input: "y" }',
    "repeat a value": f'node {{ name: "c" op: "Const" attr {{ key: "value" value {{ {HUGE} }} }} }}',
    "calls itself": f'node {{ name: "y" op: "f" input: "x" }} library {{ {function("f", "f")} }}',
    "nested more than 32 deep": chain_of_calls(40),
    "more than 1048576 nodes": chain_of_calls(25, calls=2),
}


@pytest.mark.parametrize("mention", FAULTS)
def test_faults_are_named(mention):
    assert mention in refusal("inspect", save_text(PLACEHOLDER, FAULTS[mention]))


def test_a_truncated_graph_is_told_so():
    Path("model.pb").write_bytes(split_graph().SerializeToString()[:100])
    assert "truncated" in refusal("inspect", "model.pb")


def test_other_formats_are_not_written_as_tensorflow():
    assert "only from a model that is already in it" in refusal("convert", chain_model(), "out.pb")


# ---- TensorFlow 1 ----


@pytest.mark.parametrize("use_resource", [False, True])
def test_partitioned_variables_from_a_meta_graph_or_a_saved_model(use_resource):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 6], "x")
        partitioner = v1.fixed_size_partitioner(3, axis=1)
        weights = v1.get_variable("w", [6, 200], partitioner=partitioner, use_resource=use_resource)
        y = tf.matmul(x, weights, name="y")
        session.run(v1.global_variables_initializer())
        expected = session.run(y, {x: X})
        v1.train.Saver().save(session, "./trained")
        v1.saved_model.simple_save(session, "saved", {"y": x}, {"x": y})
    check_model("trained.meta", {"x": X}, {"y": expected}, "--outputs", "y")
    assert names("outputs", "trained.meta") == ["y"]
    check_model("saved", {"y": X}, {"x": expected})
    assert "checkpoint" in refusal("inspect", "trained")
    assert "checkpoint" in refusal("inspect", "trained.index")

    # The same variable, whole, from the slices.
    with tf.Graph().as_default():
        whole = v1.get_variable("w", [6, 200], use_resource=use_resource)
        tf.matmul(v1.placeholder(tf.float32, [None, 6], "x"), whole, name="y")
        v1.train.Saver().export_meta_graph("trained.meta", as_text=True)
    check_model("trained.meta", {"x": X}, {"y": expected}, "--outputs", "y")


def test_an_init_op_gives_a_variable_its_value():
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 6], "x")
        saved = v1.Variable(2.0, use_resource=False)
        local = v1.Variable(0.0, trainable=False, collections=[], use_resource=False)
        y = x * saved + local
        session.run(saved.initializer)
        builder = v1.saved_model.Builder("saved")
        signatures = {"only": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(["serve"], signatures, main_op=v1.assign(local, 5.0).op)
        builder.save(as_text=True)
    check_model("saved", {"x": X}, {"y": 2 * X + 5})


# ---- TensorFlow 2 ----

ROWS = tf.TensorSpec([None, 6])


class Net(tf.Module):
    def __init__(self):
        self.first = tf.Variable(floats(6, 6), name="same")
        self.second = tf.Variable(floats(6), name="same")
        self.total = tf.Variable(np.zeros(6, np.float32))
        self.captured = tf.constant(floats(1, 6))

    @tf.function(autograph=False)
    def layer(self, x):
        return tf.tanh(x @ self.first + self.second)

    @tf.function(input_signature=[ROWS], autograph=False)
    def plain(self, x):
        values, indices = tf.math.top_k(self.layer(self.layer(x)) + self.captured, 2)
        return {"values": values, "indices": indices, "rows": tf.gather(self.first, indices)}

    @tf.function(input_signature=[ROWS], autograph=False)
    def looped(self, x):
        def step(i, y):
            y = tf.cond(i > 0, lambda: self.layer(y), lambda: y + self.second)
            return i + 1, y + tf.gather(self.first, i)

        return {"y": tf.while_loop(lambda i, _: i < 3, step, [0, x])[1]}

    @tf.function(input_signature=[ROWS], autograph=False)
    def counting(self, x):
        before = self.total + self.second
        self.total.assign_add(x[0])
        return {"before": before}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    net = Net()
    folder = tmp_path_factory.mktemp("net") / "saved"
    signatures = {"serving_default": net.plain, "looped": net.looped, "counting": net.counting}
    sharding = tf.train.experimental.MaxShardSizePolicy(100)
    tf.saved_model.save(
        net, folder, signatures, tf.saved_model.SaveOptions(experimental_sharding_callback=sharding)
    )
    return net, folder


def answers(function):
    return {name: value.numpy() for name, value in sorted(function(X).items())}


def test_a_saved_model_is_inlined_and_frozen(saved):
    net, folder = saved
    assert len(list(folder.glob("variables/*.data-*"))) > 1
    check_model(folder, {"x": X}, answers(net.plain))
    for path in f"{folder}/", folder / "saved_model.pb":
        assert names("outputs", path) == ["indices", "rows", "values"]
    assert not {"VarHandleOp", "StatefulPartitionedCall", "NoOp"} & set(report("inspect", folder)["ops"])
    nodes = load_graph("frozen.pb").node
    [inner] = [node.name for node in nodes if node.name.endswith("/StatefulPartitionedCall/Tanh")]
    assert_outputs(Program(folder, outputs=[inner]).run({"x": X}), {inner: net.layer(X).numpy()})


def test_variables_are_frozen_in_bodies(saved):
    net, folder = saved
    check_model(folder, {"x": X}, answers(net.looped), "--signature", "looped")
    assert "DT_RESOURCE" not in Path("frozen.pbtxt").read_text()


def test_an_assigned_variable_is_state(saved):
    net, folder = saved
    program = Program(folder, signature="counting")
    for _ in range(3):
        assert_outputs(program.run({"x": X}), answers(net.counting))
    assert "does more than read its variable" in refusal(
        "convert", folder, "out.pb", "--signature", "counting"
    )


def test_parts_are_named_after_the_folder(saved):
    net, folder = saved
    rabbet("partition", f"{folder}/", "--exclude-ops", "Tanh", "-o", "parts")
    np.savez("in.npz", x=X)
    assert_outputs(outputs("parts/saved.conn.json", "-i", "in.npz"), answers(net.plain))


def test_what_is_wrong_with_a_saved_model_is_named(saved):
    folder = Path(shutil.copytree(saved[1], "saved"))
    assert "'counting', 'looped' and 'serving_default'" in refusal("inspect", folder, "--signature", "other")
    assert "folder above" in refusal("inspect", folder / "variables")
    with pytest.raises(RabbetError, match="not from memory"):
        Program((folder / "saved_model.pb").read_bytes())
    for content, mention in (
        (b"version https://git-lfs.github.com/spec/v1", "LFS"),
        (b"", "truncated"),
        (bytes(999), "checksum"),
    ):
        for shard in folder.glob("variables/*.data-*"):
            shard.write_bytes(content)
        assert mention in refusal("inspect", folder)
    shutil.rmtree(folder / "variables")
    assert "variables/variables.index: No such file" in refusal("inspect", folder)
    (folder / "saved_model.pb").unlink()
    assert "holds no saved_model.pb" in refusal("inspect", folder)


def test_keras_exports():
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Input([6], name="x"), layers.Dense(4), layers.BatchNormalization()])
    model.export("saved", verbose=False)
    check_model("saved", {"x": X}, {"output_0": model(X).numpy()})
    model.save("model.keras")
    assert "model.export(FOLDER)" in refusal("inspect", "model.keras")


def test_a_load_that_copies_outlives_the_checkpoint():
    table = floats(100, 1000)
    module = tf.Module()
    module.table = tf.Variable(table)
    lookup = tf.function(lambda row: {"y": module.table[row]}, input_signature=[tf.TensorSpec([], tf.int32)])
    tf.saved_model.save(module, "saved", signatures=lookup)
    program = Program(Path("saved"), configure=lambda options: api.options_set_copy_files(options, True))
    for path in Path("saved/variables").iterdir():
        path.write_bytes(b"")
    assert_same(program.run({"row": np.int32(99)})["y"], table[99])
