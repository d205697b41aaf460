"""rabbet convert by way of the core: --optimize, --passes and --opset."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from binding import Program, RabbetError
from command_line import declare, rabbet, refusal, save_model
from ml_dtypes import int4
from onnx import helper, numpy_helper
from oracle import assert_outputs, expected_outputs, floats, make_model

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

# RABBET_CASE_STRIDE=1 takes all of ONNX's backend test data.
STRIDE = int(os.environ.get("RABBET_CASE_STRIDE", "31"))
CASES = sorted((Path(onnx.__file__).parent / "backend/test/data").glob("[nps]*/test_*"))[::STRIDE]
node = helper.make_node


def convert(model, *options):
    onnx.save(model, "model.onnx")
    warnings = rabbet("convert", "model.onnx", "out.onnx", *options).stderr
    onnx.checker.check_model("out.onnx", full_check=True)
    return onnx.load("out.onnx"), warnings


def check(model, feeds, *options):
    """The result gives the same answers in ONNX Runtime, and has the same inputs and outputs."""
    result, warnings = convert(model, *options)
    assert warnings == ""
    assert_outputs(expected_outputs(result, feeds), expected_outputs(model, feeds))
    assert result.graph.input == model.graph.input
    return result


def typed_model(nodes, inputs, results, constants=None, **options):
    model = make_model(nodes, inputs, results, constants or {}, **options)
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def ops(model):
    return [each.op_type for each in model.graph.node]


def read_case(folder):
    model = onnx.load(folder / "model.onnx")
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    if not all(value.type.HasField("tensor_type") for value in [*inputs, *model.graph.output]):
        pytest.skip("it has lists among its inputs or outputs")
    tensors = [onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb") for i in range(len(inputs))]
    return {value.name: numpy_helper.to_array(tensor) for value, tensor in zip(inputs, tensors, strict=True)}


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_backend_cases_keep_their_answers(folder):
    feeds = read_case(folder)
    try:
        expected = Program(folder / "model.onnx", "portable").run(feeds)
    except (RabbetError, KeyError, TypeError) as error:
        pytest.skip(f"it does not run: {error}")
    for options in (["--optimize"], ["--opset=13"], ["--opset=17", "--optimize"], ["--opset=21"]):
        try:
            rabbet("convert", folder / "model.onnx", "out.onnx", *options)
        except AssertionError:
            assert options != ["--optimize"]
            assert "(from opset " in refusal("convert", folder / "model.onnx", "out.onnx", *options)
            continue
        onnx.checker.check_model("out.onnx", full_check=True)
        if not any(word in folder.name for word in ("bernoulli", "training_dropout")):
            rtol = 1e-2 if any(array.dtype == np.float16 for array in expected.values()) else 1e-3
            assert_outputs(Program("out.onnx", "portable").run(feeds), expected, rtol, context=options)


@pytest.mark.parametrize("opset", [7, 9, 11, 13, 21])
def test_simplifying_keeps_the_opset_names_and_metadata(opset):
    nodes = [
        node("Conv", ["x", "w"], ["conv"], "convolve"),
        node("BatchNormalization", ["conv", "s", "s", "s", "s"], ["normal"]),
        node("Identity", ["normal"], ["same"]),
        node("Relu", ["same"], ["positive"], "clamp"),
        node("Softmax", ["positive"], ["y"], "weigh", axis=1),
        node("Neg", ["x"], ["dead"]),
    ]
    feeds = {"x": floats(1, 2, 4, 4)}
    model = typed_model(
        nodes, feeds, ["y"], {"w": floats(3, 2, 1, 1), "s": np.float32([1, 2, 3])}, opset=opset
    )
    helper.set_model_props(model, {"licence": "none"})
    result = check(model, feeds, "--optimize")
    assert ops(result) == ["Conv", "Relu", "Softmax"]
    assert [(each.name, each.output[0]) for each in result.graph.node[1:]] == [
        ("clamp", "positive"),
        ("weigh", "y"),
    ]
    assert result.opset_import[0].version == opset
    assert result.metadata_props == model.metadata_props
    assert result.graph.output == model.graph.output
    assert ops(check(model, feeds, "--passes", "no-ops")) == ["Conv", "BatchNormalization", "Relu", "Softmax"]


@pytest.mark.parametrize("open_dims", [False, True])
def test_new_ops_expand_at_13(open_dims):
    nodes = [
        node("LayerNormalization", ["x", "last", "last"], ["a"]),
        node("RMSNormalization", ["a", "last"], ["b"]),
        node("GroupNormalization", ["b", "channels", "channels"], ["c"], num_groups=2),
        node("Gelu", ["c"], ["d"], approximate="tanh"),
        node("HardSwish", ["d"], ["e"]),
        node("Attention", ["e", "x", "x"], ["f"], is_causal=1),
        node("Trilu", ["f"], ["y"]),
    ]
    feeds = {"x": floats(2, 4, 3, 5)}
    constants = {"last": floats(5), "channels": floats(4)}
    check(typed_model(nodes, feeds, ["y"], constants, opset=23, open_dims=open_dims), feeds, "--opset", "13")


@pytest.mark.parametrize(("shape", "target"), [((0, 3, 4), [3, 4, 0]), ((2, 3, 4), [4, 3, 2])])
def test_a_zero_in_a_reshape_stays_a_size(shape, target):
    inputs = [declare("x", shape=["n", 3, 4]), declare("target", "int64", [3])]
    save_model(
        [node("Reshape", ["x", "target"], ["y"], allowzero=1)], inputs, [declare("y", shape=[None] * 3)]
    )
    check(onnx.load("model.onnx"), {"x": floats(*shape), "target": np.int64(target)}, "--opset", "13")


@pytest.mark.parametrize("op", ["ConvInteger", "MatMulInteger"])
def test_an_integer_op_keeps_the_cast_after_it(op):
    nodes = [node(op, ["x", "w"], ["sums"]), node("Cast", ["sums"], ["y"], to=onnx.TensorProto.FLOAT)]
    feeds = {"x": np.arange(18, dtype=np.uint8).reshape(1, 2, 3, 3)}
    model = typed_model(nodes, feeds, ["y"], {"w": feeds["x"]})
    assert ops(check(model, feeds, "--optimize")) == [op, "Cast"]


def test_causal_queries_end_a_padded_cache():
    nodes = [node("Attention", ["q", "k", "k", "", "", "", "counts"], ["y"], is_causal=1)]
    feeds = {"q": floats(2, 2, 2, 4), "k": floats(2, 2, 6, 4), "counts": np.int64([3, 5])}
    model = typed_model(nodes, feeds, ["y"], opset=24)
    assert_outputs(expected_outputs(convert(model, "--opset=17")[0], feeds), Program(model).run(feeds))


@pytest.mark.parametrize(("op", "answer"), [("ReduceMax", False), ("ReduceMin", True)])
def test_any_and_all_of_nothing(op, answer):
    feeds = {"x": np.zeros(0, bool)}
    model = typed_model([node(op, ["x"], ["y"])], feeds, ["y"], open_dims=True)
    assert Program(convert(model, "--opset=17")[0]).run(feeds)["y"].tolist() == [answer]


def test_nibbles_are_gathered_as_bytes():
    attributes = {"domain": "com.microsoft", "block_size": 16, "gather_axis": 1, "quantize_axis": 1}
    nodes = [node("GatherBlockQuantized", ["table", "x", "scales"], ["y"], **attributes)]
    constants = {"table": (floats(3, 32) * 3).astype(np.int8).astype(int4), "scales": floats(3, 2)}
    feeds = {"x": np.int64([30, 1])}
    check(make_model(nodes, feeds, ["y"], constants), feeds, "--optimize")


def test_a_split_takes_its_sizes_as_int64():
    nodes = [node("SplitToSequence", ["x", "sizes"], ["parts"]), node("SequenceAt", ["parts", "one"], ["y"])]
    feeds = {"x": floats(3, 2), "sizes": np.int32([1, 2])}
    check(make_model(nodes, feeds, ["y"], {"one": np.int64(1)}), feeds, "--optimize")


def test_half_a_spectrum_is_inferred_as_such():
    feeds = {"x": floats(1, 64, 1)}
    nodes = [node("STFT", ["x", "step", "window"], ["y"], onesided=1)]
    check(typed_model(nodes, feeds, ["y"], {"step": np.int64(8), "window": floats(16)}), feeds, "--optimize")


def test_branches_share_a_weight_and_may_fail():
    def branch(name, *nodes):
        return helper.make_graph(nodes, name, [], [declare(nodes[-1].output[0], shape=[1, 32])])

    product = branch("product", node("MatMul", ["x", "w"], ["p"]))
    other = branch("other", node("Neg", ["x"], ["n"]), node("MatMul", ["n", "w"], ["q"]))
    invalid = branch("invalid", node("Reshape", ["x", "five"], ["r"]))
    nodes = [
        node("If", ["c"], ["y"], then_branch=product, else_branch=other),
        node("If", ["c"], ["z"], then_branch=product, else_branch=invalid),
    ]
    inputs = [declare("x", shape=[1, 32]), declare("c", "bool", [])]
    results = [declare(name, shape=[None, None]) for name in "yz"]
    model = onnx.load(save_model(nodes, inputs, results, {"w": floats(32, 32), "five": np.int64([1, 5])}))
    feeds = {"x": floats(1, 32), "c": np.array(True)}
    result = check(model, feeds, "--optimize")
    assert result.ByteSize() < model.ByteSize() + 1000
    with pytest.raises(RabbetError):
        Program(result).run(feeds | {"c": np.array(False)})


def test_folding_does_not_make_the_file_larger():
    nodes = [
        node("Cast", ["half"], ["w"], to=onnx.TensorProto.FLOAT),
        node("Transpose", ["tied"], ["turned"]),
        node("Sum", ["x", "w", "turned", "tied"], ["y"]),
    ]
    feeds = {"x": floats(128, 128)}
    model = typed_model(
        nodes, feeds, ["y"], {"half": floats(128, 128).astype(np.float16), "tied": floats(128, 128)}
    )
    result = check(model, feeds, "--optimize")
    assert ops(result) == ops(model)
    assert result.ByteSize() <= model.ByteSize()


def test_an_unknown_op_stays_if_its_type_is_declared():
    nodes = [node("Identity", ["x"], ["same"]), node("Odd", ["same"], ["y"], domain="com.example", size=3)]
    model = onnx.load(save_model(nodes, [declare("x", shape=[2])], [declare("y", shape=[2])]))
    result, _ = convert(model, "--optimize")
    assert list(result.graph.node) == [node("Odd", ["x"], ["y"], domain="com.example", size=3)]


def test_a_very_old_opset_moves_with_a_warning():
    result, warnings = convert(
        typed_model([node("Relu", ["x"], ["y"])], {"x": floats(2)}, ["y"], opset=6), "--optimize"
    )
    assert "moves to opset 13" in warnings
    assert result.opset_import[0].version == 13


def test_what_the_opset_lacks_is_refused_at_once():
    nodes = [node("BitwiseAnd", ["x", "x"], ["a"]), node("ReduceMax", ["a", "x"], ["y"])]
    model = save_model(nodes, [declare("x", "int64", [1])], [declare("y", "int64", [1])])
    message = refusal("convert", model, "out.onnx", "--opset", "13")
    assert "BitwiseAnd (from opset 18) and ReduceMax with computed axes (from opset 18)" in message
    assert os.listdir() == [model]
    assert "from 13 to" in refusal("convert", model, "out.onnx", "--opset", "12", status=2)
    assert "the passes are dead-code, " in refusal(
        "convert", model, "out.onnx", "--passes", "fold,x", status=2
    )
