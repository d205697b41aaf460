"""rabbet convert without lowering: copies, cuts, external data, and what a failure leaves behind."""

import os
import resource
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from command_line import assert_same, chain_model, declare, outputs, rabbet, refusal, save_model
from onnx import helper, numpy_helper

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

UNKNOWN_FIELDS = (
    b"\x98\x06\x2a" + b"\xa2\x06\x03\x00\xff\x22" + b"\xad\x06\x01\x00\x00\x00" + b"\xb1\x06" + bytes(8)
)


def elaborate_model():
    """It has all that a file can hold, and cannot be run."""
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([1.5]), "sparse"), numpy_helper.from_array(np.int64([2])), [4]
    )
    inner = helper.make_node("Add", ["x", "typed"], ["sum"])
    body = helper.make_graph([inner], "body", [], [declare("sum", shape=["batch", 2])])
    attributes = {
        "body": body,
        "zero": 0,
        "tiny": 1e-30,
        "bytes": b"\0\xff'\"\\",
        "reals": [0.1, -np.inf],
        "empty": "",
    }
    first = helper.make_node(
        "Odd", ["x", "", "sparse", "huge"], ["odd"], "é\n", "words", "com.example", **attributes
    )
    helper.set_metadata_props(first, {"module": "layers.0"})
    first.MergeFromString(UNKNOWN_FIELDS)
    nodes = [first, helper.make_node("Twice", ["odd"], ["y"], domain="local")]
    constants = [
        helper.make_tensor("typed", onnx.TensorProto.DOUBLE, [2], [0.1, -0.0]),
        helper.make_tensor("huge", onnx.TensorProto.UINT64, [1], [2**64 - 1]),
        helper.make_tensor("unread", onnx.TensorProto.INT8, [2], [-1, 7]),
    ]
    ends = [declare("x", shape=["batch", 2])], [declare("y", shape=["batch", 2])]
    graph = helper.make_graph(
        nodes, "main", *ends, constants, "about", [declare("odd", shape=["batch", 2])], [sparse]
    )
    opsets = [
        helper.make_opsetid("", 21),
        helper.make_opsetid("com.example", 1),
        helper.make_opsetid("local", 1),
    ]
    twice = helper.make_function(
        "local", "Twice", ["a"], ["b"], [helper.make_node("Add", ["a", "a"], ["b"])], opsets
    )
    model = helper.make_model(
        graph, opset_imports=opsets, functions=[twice], producer_name="me", model_version=0
    )
    helper.set_model_props(model, {"licence": "none"})
    model.MergeFromString(UNKNOWN_FIELDS)
    return model


def external_model(name="model.onnx", location="weights.bin"):
    onnx.save(onnx.load(chain_model()), name, save_as_external_data=True, location=location, size_threshold=0)
    return name


def doubles(path):
    np.savez("in.npz", a=np.float32([[1, 2, 3]]), b=np.zeros(3, np.float32))
    return outputs(path, "-i", "in.npz")["y"].tolist() == [[2, 4, 6]]


def converted(*words):
    rabbet("convert", words[0], "out.onnx", *words[1:])
    onnx.checker.check_model("out.onnx", full_check=True)
    return onnx.load("out.onnx")


def shapes(infos):
    dims = {info.name: info.type.tensor_type.shape.dim for info in infos}
    return {name: [dim.dim_param or dim.dim_value or None for dim in dims[name]] for name in dims}


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize("way", ["copy.onnx", "copy.textproto", "COPY.PROTOTXT"])
def test_nothing_is_lost(way):
    original = elaborate_model().SerializeToString()
    Path("model.onnx").write_bytes(original)
    rabbet("convert", "model.onnx", way)
    rabbet("convert", way, "back.onnx")
    assert Path("back.onnx").read_bytes() == original


def test_protobuf_reads_the_text_and_writes_what_is_read():
    model = elaborate_model()
    model.DiscardUnknownFields()
    onnx.save(model, "theirs.textproto")
    rabbet("convert", "theirs.textproto", "ours.textproto")
    assert onnx.load("ours.textproto") == model


def test_a_fixed_dimension_changes_nothing_else():
    model = elaborate_model()
    onnx.save(model, "model.onnx")
    rabbet("convert", "model.onnx", "out.onnx", "--dim", "batch=5")
    body = next(attribute.g for attribute in model.graph.node[0].attribute if attribute.name == "body")
    for info in [*model.graph.input, *model.graph.output, *model.graph.value_info, *body.output]:
        info.type.tensor_type.shape.dim[0].dim_value = 5
    assert onnx.load("out.onnx") == model


TYPED = """\ufeff# A model as a person types it.\r
ir_version: 0x8; opset_import < version: 17 >,\r
graph: {  # with a colon\r
  name: 'a' "\\x62\\143\\u00e9\\ud83d\\ude00"
  node [{input: ["x", 'w'] output: "y" op_type: "Mul"}]
  initializer {name: "w" dims: [3] data_type: FLOAT float_data: [1.5f, - 2, 1e1,]}
  input {name: "x" type {tensor_type {elem_type: 1 shape {dim {dim_value: 3}}}}}
  output {name: "y" type {tensor_type {elem_type: FLOAT shape {dim {dim_value: 3}}}}}
}"""


def test_text_as_it_is_typed():
    Path("typed").write_bytes(TYPED.encode())
    graph = converted("typed").graph
    assert graph.name == "abcé😀"
    np.save("x.npy", np.float32([1, 2, 3]))
    assert_same(outputs("typed", "-i", "x.npy")["y"], np.float32([1.5, -4, 30]))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("op_type", "optype", "line 5: NodeProto has no field 'optype'; the nearest is 'op_type'"),
        ('"Mul"', "Mul", "line 5: op_type: expected a string in quotes, but found 'Mul'"),
        (
            '"Mul"',
            "“Mul”",
            "line 5: op_type: expected a string in quotes, but found the byte 0xe2, as in a curly",
        ),
        ('"Mul"', '"Mul', "line 5: op_type: a string has no closing quote"),
        ("\\143", "\\q", "line 4: name: a string has an unknown escape"),
        (
            "dims: [3]",
            "dims: 9223372036854775808",
            "line 6: dims: expected a whole number that fits in 64 bits",
        ),
        ("FLOAT float", "REAL float", "line 6: data_type: expected a number, or a name such as FLOAT"),
        ('name: "w"', 'name: "w" name: "v"', "line 6: name is given twice in one TensorProto"),
        ("\n}", "\n", "line 9: expected a field, or '}' to close line 3, but the file ends"),
    ],
)
def test_errors_in_text_name_the_line(right, wrong, message):
    Path("typed").write_bytes(TYPED.replace(right, wrong).encode())
    assert message in refusal("inspect", "typed")


def test_other_texts_are_named():
    onnx.save(onnx.load(chain_model()), "model.json")
    Path("model.onnxtxt").write_text(onnx.printer.to_text(onnx.load("model.onnx")))
    Path("wide.textproto").write_text(TYPED[1:], encoding="utf-16")
    assert "other text syntax" in refusal("inspect", "model.onnxtxt")
    assert "UTF-16" in refusal("inspect", "wide.textproto")
    assert "other text syntax" in refusal("convert", "model.onnx", "out.onnxtxt", status=2)
    assert ".circle, .pb, .pbtxt, .onnx, .textproto" in refusal("convert", "model.onnx", "out.bin", status=2)
    assert "a file to write" in refusal("convert", "model.onnx", status=2)


def test_a_cut_has_typed_ends():
    graph = converted(chain_model(), "--inputs", "product", "--outputs", "positive").graph
    assert [node.name for node in graph.node] == ["clamp"]
    assert not graph.initializer
    assert shapes(graph.input) == {"product": [None, 3]}
    assert shapes(converted(chain_model(), "--outputs", "product").graph.output) == {"product": ["batch", 3]}


def test_a_cut_at_one_of_several_outputs():
    nodes = [
        helper.make_node("Split", ["x"], ["p", "q"], num_outputs=2),
        helper.make_node("Sub", ["p", "q"], ["y"]),
    ]
    converted(save_model(nodes, [declare("x", shape=[2])], [declare("y", shape=[1])]), "--inputs", "p")
    feeds = {"x": np.float32([1, 2]), "p": np.float32([7])}
    model = onnx.load("out.onnx")
    model.ir_version = 10
    assert onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0] == [5]


def test_a_new_shape_leaves_no_stale_ones():
    rabbet("convert", chain_model(), "fixed.onnx", "--dim", "batch=1")
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load("fixed.onnx")), "fixed.onnx")
    graph = converted("fixed.onnx", "--shape", "a=4x3").graph
    assert shapes(graph.output) == {"y": [4, 3]}
    assert shapes(graph.value_info) == {"product": [], "positive": []}
    assert "node 'multiply'" in refusal("convert", "fixed.onnx", "out.onnx", "--shape", "a=4x5")


def test_an_output_that_cannot_be_typed_gives_a_warning():
    nodes = [
        helper.make_node("Relu", ["x"], ["known"]),
        helper.make_node("Odd", ["known"], ["odd"], domain="com.example"),
        helper.make_node("Relu", ["odd"], ["y"]),
    ]
    model = save_model(nodes, [declare("x", shape=[2])], [declare("y")])
    assert (
        "output 'odd' is not known" in rabbet("convert", model, "out.onnx", "--outputs", "odd,known").stderr
    )
    assert shapes(onnx.load("out.onnx").graph.output) == {"odd": [], "known": [2]}


def test_external_data_comes_along():
    Path("elsewhere").mkdir()
    rabbet("convert", external_model(), "elsewhere/copy.onnx")
    Path("weights.bin").unlink()
    assert sorted(os.listdir("elsewhere")) == ["copy.onnx", "copy.onnx.data"]
    assert doubles("elsewhere/copy.onnx")
    assert_same(
        numpy_helper.to_array(onnx.load("elsewhere/copy.onnx").graph.initializer[0]), 2 * np.eye(3, dtype="f")
    )


def test_a_model_can_replace_itself():
    external_model(location="model.onnx.data")
    Path("model.onnx").chmod(0o600)
    rabbet("convert", "model.onnx", "model.onnx", "--dim", "batch=1")
    assert sorted(folder()) == ["model.onnx", "model.onnx.data"]
    assert Path("model.onnx").stat().st_mode & 0o777 == 0o600
    assert doubles("model.onnx")


def test_a_renamed_source_keeps_its_weights():
    external_model("old.onnx", location="new.onnx.data")
    rabbet("convert", "old.onnx", "new.onnx")
    assert "new.onnx.1.data" in folder()
    assert doubles("old.onnx")
    assert doubles("new.onnx")
    assert "holds the model's external data" in refusal(
        "convert", external_model(location="w.onnx"), "w.onnx"
    )


def test_a_failure_leaves_the_files_as_they_were():
    rabbet("convert", external_model(), "out.onnx")
    before = folder()

    def leave_room_for_the_weights_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    message = refusal("convert", "model.onnx", "out.onnx", preexec_fn=leave_room_for_the_weights_only)
    assert message == "rabbet: cannot write out.onnx: File too large"
    assert "its folder does not exist" in refusal("convert", "model.onnx", "missing/out.onnx")
    Path("other.onnx.data").mkdir()
    assert "it is a folder" in refusal("convert", "model.onnx", "other.onnx")
    assert folder() == before
