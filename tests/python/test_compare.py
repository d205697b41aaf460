"""rabbet compare: outputs, the pairing of two models' ends, and the ranking of layers."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from command_line import chain_model, declare, rabbet, refusal, report, save_model
from onnx import helper, numpy_helper
from onnxruntime import quantization

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

CONVOLUTIONS = ["conv0", "conv1", "conv2", "conv3"]


def compared(*words, status=0):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(rabbet("compare", *words, "--json", status=status).stdout, parse_constant=refuse)


def saved(path, *parts):
    os.rename(save_model(*parts), path)
    return path


def constant_model(path, **arrays):
    nodes = [
        helper.make_node("Constant", [], [k], value=numpy_helper.from_array(v)) for k, v in arrays.items()
    ]
    return saved(path, nodes, [], [declare(name, array.dtype) for name, array in arrays.items()])


def network(path="float.onnx", spoiled=None, factor=-3, prefix=""):
    """Four convolutions, a shortcut around the middle two, and a classifier."""
    random = np.random.default_rng(1)
    nodes, weights, value = [], {}, "x"

    def add(op, name, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"{prefix}{name}_out"], name=prefix + name, **attributes))
        return nodes[-1].output[0]

    for index, name in enumerate(CONVOLUTIONS):
        weights[f"w{index}"] = random.normal(0, 0.2, (8, 8 if index else 3, 3, 3)).astype(np.float32)
        if name == spoiled:
            weights[f"w{index}"][:5] *= factor
        value = add("Conv", name, value, f"w{index}", pads=[1] * 4)
        if index == 2:
            value = add("Add", "shortcut", value, f"{prefix}relu0_out")
        value = add("Relu", f"relu{index}", value)
    weights["classes"] = random.normal(0, 1, (8, 5)).astype(np.float32)
    value = add("Flatten", "flatten", add("GlobalAveragePool", "pool", value))
    value = add("MatMul", "classify", value, "classes")
    return saved(path, nodes, [declare("x", shape=[1, 3, 8, 8])], [declare(value, shape=[1, 5])], weights)


def quantized(**options):
    samples = iter({"x": x} for x in np.random.default_rng(2).random((16, 1, 3, 8, 8), np.float32))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    quantization.quantize_static(network(), "int8.onnx", Reader(), **options)
    return "int8.onnx"


def scale_initializer(path, name, factor):
    model = onnx.load(path)
    [tensor] = [each for each in model.graph.initializer if each.name == name]
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), name))
    onnx.save(model, path)


def test_the_figures_are_those_of_the_definitions():
    a, b = np.random.default_rng(0).normal(size=(2, 50)).astype(np.float32)
    models = constant_model("a.onnx", y=a), constant_model("b.onnx", y=b)
    result = compared(*models, status=1)
    [output] = result["outputs"]
    assert (result["match"], output["name"], result["layers"]) == (False, "y", [])
    assert output["max_abs_error"] == pytest.approx(np.abs(a - b).max())
    assert output["relative_error"] == pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(a))
    assert output["cosine"] == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-6)
    assert compared(*models, "--max-error", "2")["match"]
    done = rabbet("compare", *models, status=1)
    assert "y: too far" in done.stdout and "1 of 1 output failed to match" in done.stderr


@pytest.mark.parametrize(
    ("a", "b", "error", "problem"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], 0, None),
        ([], [], 0, None),
        ([0, 0], [0, 0], 0, None),
        ([0, 0], [3, 4], 5, None),
        ([1e300, 0], [2e300, 0], 1, None),
        ([1, 2], [1, np.nan], None, "NaN or infinity makes 1 value differ"),
        ([np.inf, np.nan], [-np.inf, 1], None, "NaN or infinity makes 2 values differ"),
        ([1, 2], [[1, 2]], None, "the shapes differ: [2] and [1, 2]"),
    ],
)
def test_awkward_outputs(a, b, error, problem):
    models = constant_model("a.onnx", y=np.array(a, float)), constant_model("b.onnx", y=np.array(b, float))
    [output] = compared(*models, "--layers", status=int(error != 0))["outputs"]
    assert (output["relative_error"], output["problem"]) == (error, problem)


def test_outputs_pair_by_name_and_then_in_order():
    one, two, three = np.eye(3)
    whole = constant_model("a.onnx", p=one, q=two, r=three)
    result = compared(whole, constant_model("b.onnx", **{"r:0": three, "first": one, "q": two}))
    assert [output["other_name"] for output in result["outputs"]] == ["first", "q", "r:0"]
    result = compared(whole, constant_model("b.onnx", q=two), status=1)
    assert [output["match"] for output in result["outputs"]] == [False, True, False]


def test_inputs_pair_by_name_and_none_may_be_missing():
    def subtraction(path, names):
        inputs = [declare(name, shape=["batch"]) for name in names]
        return saved(path, [helper.make_node("Sub", ["a", "b"], ["y"])], inputs, [declare("y")])

    assert compared(subtraction("ab.onnx", "ab"), subtraction("ba.onnx", "ba"), "--dim", "batch=4")["match"]
    message = refusal("compare", constant_model("none.onnx", y=np.ones(1)), "ab.onnx")
    assert message == "rabbet: ab.onnx: the reference has no input to match 'a'"


def test_lists_are_compared_item_by_item():
    def listing(path, *items):
        result = helper.make_tensor_sequence_value_info("y", onnx.TensorProto.FLOAT, None)
        nodes = [helper.make_node("Neg", ["x"], ["z"]), helper.make_node("SequenceConstruct", items, ["y"])]
        return saved(path, nodes, [declare("x", shape=[3])], [result])

    [output] = compared(listing("a.onnx", "x", "x"), listing("b.onnx", "x", "z"), status=1)["outputs"]
    assert output["relative_error"] == pytest.approx(2**0.5)
    [output] = compared("a.onnx", listing("b.onnx", "x"), status=1)["outputs"]
    assert output["problem"] == "the lengths differ: 2 and 1"


def test_integer_ends_go_through_their_scales():
    ends = [declare("x", shape=[64])], [declare("y", shape=[64])]
    real = saved("real.onnx", [helper.make_node("Neg", ["x"], ["y"])], *ends)
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "scale", "low"], ["a"]),
        helper.make_node("Neg", ["a"], ["b"]),
        helper.make_node("QuantizeLinear", ["b", "scale", "high"], ["c"]),
        helper.make_node("Identity", ["c"], ["y"]),
    ]
    constants = {"scale": np.float32(1 / 255), "low": np.int8(-128), "high": np.uint8(255)}
    whole = saved("int.onnx", nodes, [declare("x", "int8", [64])], [declare("y", "uint8", [64])], constants)
    assert 0 < compared(real, whole)["outputs"][0]["max_abs_error"] <= 0.5 / 255
    assert compared(whole, real)["outputs"][0]["max_abs_error"] < 1e-6


@pytest.mark.parametrize("output", ["relu3_out", "classify_out"])
def test_a_twin_with_channels_last(output):
    rabbet("convert", network(), "twin.tflite", "--channels-last", "--outputs", output)
    for pair in [("float.onnx", "twin.tflite"), ("twin.tflite", "float.onnx")]:
        layers = compared(*pair, "--outputs", output, "--layers")["layers"]
        assert len(layers) >= 4 and layers[0]["local_error"] < 1e-5


@pytest.mark.parametrize("spoiled", ["conv0", "conv2"])
@pytest.mark.parametrize(
    ("path", "prefix"), [("b.onnx", ""), ("b.onnx", "_"), ("b.tflite", ""), ("b.circle", "_")]
)
def test_a_spoiled_layer_comes_first_and_alone(spoiled, path, prefix):
    rabbet("convert", network("spoiled.onnx", spoiled, prefix=prefix), path)
    first, second, *rest = compared(network(), path, "--layers", status=1)["layers"]
    assert (first["node"], first["op"], first["saturated"]) == (spoiled, "Conv", None)
    assert first["local_error"] == pytest.approx(first["cumulative_error"], rel=1e-4)
    assert second["local_error"] < 1e-5 < 0.1 < max(layer["cumulative_error"] for layer in [second, *rest])


def test_the_layer_that_makes_nan_comes_first():
    first, second, *_ = compared(network(), network("b.onnx", "conv1", np.nan), "--layers", status=1)[
        "layers"
    ]
    assert (first["node"], first["local_error"], second["local_error"]) == ("conv1", None, 0)


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("scale", "factor"), [("w2_scale", 2), ("conv2_out_scale", 40), ("conv2_out_scale", 0.1)]
)
def test_a_spoiled_scale_comes_first(form, scale, factor):
    path = quantized(quant_format=form)
    result = compared("float.onnx", path, "--layers")
    assert result["max_error"] == 0.05 and 0 < result["layers"][0]["local_error"] < 0.03
    assert set(CONVOLUTIONS) < {layer["node"] for layer in result["layers"]}
    scale_initializer(path, scale, factor)
    first, second, *_ = compared("float.onnx", path, "--layers", "--max-error", "9")["layers"]
    assert first["node"] == "conv2" and first["local_error"] > 4 * second["local_error"]
    assert (first["saturated"] > 0.1) == (factor < 1)


def test_one_model_on_two_back_ends_and_precisions():
    result = compared(network(), "--layers")
    assert result["max_error"] == 1e-4 and result["random_inputs"]
    assert {layer["node"] for layer in result["layers"]} == {
        node.name for node in onnx.load("float.onnx").graph.node
    }
    assert compared("float.onnx", "--backend", "portable", "--max-error", "0")["match"]
    assert compared("float.onnx", "--precision", "bf16", "--layers")["max_error"] == 0.05


def test_an_engine_file_against_its_source():
    rabbet("build", network("b.onnx", "conv2"), "-o", "b.rabbet")
    assert compared(network(), "b.rabbet", "--layers", status=1)["layers"][0]["node"] == "conv2"
    assert compared("b.rabbet", "--layers")["match"]


def test_given_inputs_and_cuts():
    np.savez("in.npz", product=np.ones((2, 3), np.float32))
    result = report("compare", chain_model(), "-i", "in.npz", "--outputs", "positive", "--layers")
    assert not result["random_inputs"] and [layer["node"] for layer in result["layers"]] == ["clamp"]


def test_the_chart_and_the_table_keep_names_as_text():
    prefix = "<b>&'\x1b\u00e9\uffff"
    models = network(prefix=prefix), network("b.onnx", "conv1", prefix=prefix)
    table = rabbet("compare", *models, "--layers", "--draw", "chart.svg", status=1).stdout
    assert "\x1b" not in table and table.splitlines()[2].endswith("conv1 (Conv)")
    [worst] = ElementTree.parse("chart.svg").findall("{*}g[@font-weight]/{*}title")
    assert worst.text.startswith("<b>&'\\x1b\u00e9") and worst.text.endswith("conv1 (Conv)")


@pytest.mark.parametrize(
    ("words", "mention"),
    [
        (["b.onnx", "c.onnx"], "takes one model or two"),
        (["--max-error", "-1"], "a number from 0 up"),
        (["--max-error", "nan"], "a number from 0 up"),
        (["--draw", "chart.png"], "ends in .svg"),
    ],
)
def test_wrong_calls(words, mention):
    assert mention in refusal("compare", chain_model(), *words, status=2)
    assert list(Path().iterdir()) == [Path("model.onnx")]
