"""`rabbet quantize`: its files in the formats' own runtimes, its choice of layers, and its data."""

import contextlib
import os
import pty
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from binding import Program
from command_line import RABBET, declare, echo_model, rabbet, refusal, report, save_model
from litert import LiteRT, parse
from onnx.helper import make_graph, make_node
from onnx.numpy_helper import to_array
from oracle import expected_outputs, floats

import rabbet as package

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

DIGITS = Path(__file__).parents[2] / "examples/digits"
OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
IMAGES = floats(32, 3, 8, 8, seed=1)
TOKENS = np.random.default_rng(0).integers(0, 64, (16, 6))


def weights(*shape, seed=0):
    return floats(*shape, seed=seed) / np.float32(np.sqrt(np.prod(shape[1:])))


def node(op, inputs, name, **attributes):
    return make_node(op, inputs.split(), [name], name=name, **attributes)


def vision_model(**changes):
    nodes = [
        node("Conv", "x w1 b1", "stem", pads=[1] * 4),
        node("Relu", "stem", "active"),
        node("Conv", "active w2 b1", "depthwise", pads=[1] * 4, group=8),
        node("Clip", "depthwise zero six", "clipped"),
        node("Conv", "clipped w3", "pointwise"),
        node("Add", "pointwise active", "residual"),
        node("Sigmoid", "residual", "gate"),
        node("Mul", "gate active", "gated"),
        node("Concat", "gated residual", "joined", axis=1),
        node("MaxPool", "joined", "pooled", kernel_shape=[2, 2], strides=[2, 2]),
        node("ConvTranspose", "pooled w4 b1", "grown", strides=[2, 2]),
        node("AveragePool", "grown", "mean", kernel_shape=[4, 4], strides=[4, 4]),
        node("Flatten", "mean", "flat"),
        node("Gemm", "flat w5 b1", "y", transB=1),
    ]
    constants = {
        "w1": weights(8, 3, 3, 3),
        "w2": weights(8, 1, 3, 3),
        "w3": weights(8, 8, 1, 1),
        "w4": weights(16, 8, 2, 2),
        "w5": weights(8, 32),
        "b1": weights(8) / 4,
        "zero": np.float32(0),
        "six": np.float32(6),
    }
    np.savez("data.npz", x=IMAGES)
    inputs = [declare("x", shape=["batch", 3, 8, 8])]
    return save_model(nodes, inputs, [declare("y", shape=["batch", 8])], constants | changes)


def transformer_model():
    nodes = [
        node("Gather", "table x", "embedded"),
        node("MatMul", "embedded w1", "product"),
        node("Add", "product bias", "queries"),
        node("MatMul", "embedded w2", "keys"),
        node("Transpose", "keys", "turned", perm=[0, 2, 1]),
        node("MatMul", "queries turned", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "shares"),
        node("MatMul", "shares embedded", "mixed"),
        node("Add", "mixed embedded", "residual"),
        node("LayerNormalization", "residual gain", "normal"),
        node("MatMul", "normal w3", "y"),
    ]
    constants = {
        "table": floats(64, 48),
        "w1": weights(48, 8) / 8,
        "w2": weights(48, 8, seed=1) / 8,
        "w3": weights(48, 16),
        "bias": weights(8),
        "gain": np.ones(48, np.float32),
        "mask": np.triu(np.full((6, 6), -1e9, np.float32), 1),
    }
    np.savez("data.npz", x=TOKENS)
    inputs = [declare("x", "int64", ["batch", 6])]
    return save_model(nodes, inputs, [declare("y", shape=["batch", 6, 16])], constants)


def quantize(path, *words, data="data.npz"):
    return report("quantize", "model.onnx", "-o", path, "--calibration", data, "--threads", "1", *words)


def refuse(*words, data="data.npz", status=1):
    message = refusal("quantize", "model.onnx", "-o", "q.onnx", "--calibration", data, *words, status=status)
    assert not Path("q.onnx").exists()
    return message


def run(path, x, **feeds):
    return Program(Path(path), threads=1).run({"x": x, **feeds})["y"]


def distance(got, expected):
    return np.linalg.norm(got.astype(np.float64) - expected) / np.linalg.norm(expected.astype(np.float64))


def run_elsewhere(path, x):
    """In the format's own runtime, plainly and with all its optimizations."""
    content = Path(path).read_bytes()
    if path.endswith(".onnx"):
        onnx.checker.check_model(content, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        optimized = onnxruntime.InferenceSession(content, options)
        return [expected_outputs(content, {"x": x})["y"], optimized.run(None, {"x": x})[0]]
    delegated = LiteRT(content)
    delegated.interpreter = Interpreter(model_content=content)
    return [runtime.run({"x": x})["y"] for runtime in (LiteRT(content, reference=False), delegated)]


def count_ops(path):
    if path.endswith(".onnx"):
        return Counter(node.op_type for node in onnx.load(path).graph.node)
    model = parse(Path(path).read_bytes())
    return Counter(
        OP_NAMES[model.operatorCodes[op.opcodeIndex].builtinCode] for op in model.subgraphs[0].operators
    )


def dequantized_inputs(graph):
    """For each node, whether each of its inputs comes from a DequantizeLinear."""
    given = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    return {node.name: [name in given for name in node.input] for node in graph.node}


def scale_of_input(path):
    graph = onnx.load(path).graph
    [first] = [node for node in graph.node if node.input[0] == "x"]
    return next(to_array(tensor) for tensor in graph.initializer if tensor.name == first.input[1])


@pytest.mark.parametrize("path", ["q.onnx", "q.tflite"])
@pytest.mark.parametrize(("make", "x"), [(vision_model, IMAGES), (transformer_model, TOKENS)])
@pytest.mark.parametrize(
    ("words", "bound"),
    [
        ("", 0.03),
        ("--activations int8 --per-tensor --method entropy", 0.04),
        ("--activations uint8 --method percentile", 0.04),
        ("--activations int16 --method minmax", 0.015),
        ("--mode dynamic", 0.02),
        ("--mode dynamic --per-tensor", 0.025),
        ("--mode weights", 0.015),
        ("--mode weights --weights int4", 0.15),
    ],
)
def test_the_formats_own_runtimes_agree(path, make, x, words, bound):
    expected = run(make(), x)
    quantize(path, *words.split())
    ours = run(path, x)
    assert 0 < distance(ours, expected) < bound
    for theirs in run_elsewhere(path, x):
        assert distance(theirs, ours) < 0.02


@pytest.mark.parametrize("mode", ["static", "dynamic", "weights"])
@pytest.mark.parametrize(("make", "x"), [(vision_model, IMAGES), (transformer_model, TOKENS)])
def test_an_empty_batch_gives_an_empty_result(make, x, mode):
    make()
    quantize("q.onnx", "--mode", mode)
    assert run("q.onnx", x[:0]).shape == (0, *run("model.onnx", x[:1]).shape[1:])


def test_values_stay_integer_between_layers():
    vision_model()
    quantize("q.tflite")
    assert count_ops("q.tflite")["DEQUANTIZE"] == 1
    quantize("q.circle")
    np.testing.assert_array_equal(run("q.circle", IMAGES), run("q.tflite", IMAGES))
    quantize("q.onnx")
    inputs = dequantized_inputs(onnx.load("q.onnx").graph)
    assert all(all(inputs[name]) for name in ("stem", "depthwise", "residual", "joined", "pooled", "y"))
    assert inputs["active"] == [False]


def test_masks_softmax_and_normalization_stay_in_float():
    transformer_model()
    quantize("q.onnx")
    inputs = dequantized_inputs(onnx.load("q.onnx").graph)
    assert all(inputs["product"] + inputs["keys"] + inputs["y"])
    assert not any(inputs["masked"] + inputs["shares"] + inputs["residual"] + inputs["normal"])


def test_dynamic_models_multiply_integers():
    transformer_model()
    for path in ("q.onnx", "q.tflite"):
        assert report("quantize", "model.onnx", "-o", path, "--mode", "dynamic")["relative_error"] is None
    ops = count_ops("q.onnx")
    assert (ops["DynamicQuantizeLinear"], ops["MatMulInteger"]) == (2, 3)
    assert count_ops("q.tflite")["DEQUANTIZE"] == 0


@pytest.mark.parametrize("path", ["q.onnx", "q.tflite"])
def test_integer_inputs_and_outputs(path):
    expected = run(vision_model(), IMAGES[:16])
    done = quantize(path, "--integer-inputs", "--integer-outputs", "--activations", "int8")
    first, last = done["integer_ends"]
    x = np.clip(np.rint(IMAGES[:16] / np.float32(first["scale"])) + first["zero_point"], -128, 127).astype(
        np.int8
    )
    errors = []
    for y in (run(path, x), *run_elsewhere(path, x)):
        assert y.dtype == np.int8
        errors.append(distance((y.astype(int) - last["zero_point"]) * last["scale"], expected))
    assert max(errors) < 0.03
    assert errors[0] == pytest.approx(done["relative_error"], rel=0.05)


def test_the_selection_keeps_nodes_in_float():
    vision_model()
    quantize("q.onnx", "--exclude-nodes", "depth*", "--exclude-ops", "Gemm")
    inputs = dequantized_inputs(onnx.load("q.onnx").graph)
    assert [inputs[name][1] for name in ("stem", "depthwise", "y")] == [True, False, False]
    assert quantize("only.onnx", "--only-ops", "Conv")["quantized_layers"] == 3
    os.remove("q.onnx")
    assert "nothing to quantize" in refuse("--only-ops", "Relu")
    assert "the nearest is 'stem'" in refuse("--exclude-nodes", "stme")


@pytest.mark.parametrize("path", ["q.onnx", "q.tflite"])
def test_dead_channels_and_large_biases(path):
    dead = weights(8, 3, 3, 3)
    dead[0] = 0
    dead[1] *= 1e-12
    expected = run(vision_model(w1=dead, w5=weights(8, 32) * np.float32(1e-7)), IMAGES)
    quantize(path)
    for y in (run(path, IMAGES), *run_elsewhere(path, IMAGES)):
        assert distance(y, expected) < 0.01


def test_layers_in_a_loop_and_in_branches():
    def branch(name):
        return make_graph([node("MatMul", "h w", name)], name, [], [declare(name, shape=[1, 8])])

    choice = node("If", "flag", "next", then_branch=branch("taken"), else_branch=branch("missed"))
    results = [declare("on", "bool", []), declare("next", shape=[1, 8])]
    body = make_graph(
        [choice], "body", [declare("i", "int64", []), results[0], declare("h", shape=[1, 8])], results
    )
    loop = make_node("Loop", ["trips", "", "x"], ["y"], body=body)
    inputs = [declare("x", shape=[1, 8]), declare("flag", "bool", [])]
    save_model([loop], inputs, [declare("y", shape=[1, 8])], {"w": weights(8, 8), "trips": np.int64(3)})
    x, flag = floats(8, 8), np.array(True)
    np.savez("data.npz", x=x, flag=flag)
    done = rabbet("quantize", "model.onnx", "-o", "q.onnx", "--calibration", "data.npz")
    assert "no sample reaches them: 'missed'" in done.stderr
    theirs = expected_outputs(Path("q.onnx").read_bytes(), {"x": x[:1], "flag": flag})["y"]
    assert 0 < distance(theirs, run("model.onnx", x[:1], flag=flag)) < 0.1
    assert distance(run("q.onnx", x[:1], flag=flag), theirs) < 0.01


def spoiled_model():
    """One channel between `loud` and `quiet` is so large that it swamps the others."""
    gain = np.ones(16, np.float32)
    gain[0] = 300
    names = ["x", "first", "second", "loud", "quiet", "y"]
    nodes = [node("MatMul", f"{names[i]} w{i}", names[i + 1]) for i in range(5)]
    constants = {f"w{i}": np.linalg.qr(floats(16, 16, seed=i))[0] for i in range(5)}
    constants["w2"] *= gain
    constants["w3"] /= gain[:, None]
    np.savez("data.npz", x=floats(64, 16, seed=9))
    return save_model(nodes, [declare("x", shape=["n", 16])], [declare("y", shape=["n", 16])], constants)


@pytest.mark.parametrize(("path", "kept"), [("q.onnx", {"quiet"}), ("q.tflite", {"loud", "quiet"})])
def test_max_error_keeps_the_harmful_layers_in_float(path, kept):
    held_out = floats(64, 16, seed=9)[1::4]
    expected = run(spoiled_model(), held_out)
    assert quantize(path)["relative_error"] > 0.3
    done = quantize(path, "--max-error", "0.1")
    assert {layer["node"] for layer in done["float_layers"]} == kept
    assert done["size_bytes"] == os.path.getsize(path)
    assert done["relative_error"] <= 0.1
    assert done["relative_error"] == pytest.approx(distance(run(path, held_out), expected), rel=1e-3)


def test_an_error_that_cannot_be_met():
    spoiled_model()
    assert "an error of 1e-05 cannot be met" in refuse("--max-error", "1e-5")


def test_held_out_samples_set_no_range():
    vision_model()
    images = IMAGES.copy()
    images[1::4] *= 1.5
    np.savez("data.npz", x=images)
    quantize("q.onnx", "--method", "minmax", "--max-error", "1")
    assert scale_of_input("q.onnx") == pytest.approx(np.ptp(np.delete(images, np.s_[1::4], 0)) / 255)


def test_each_method_takes_its_range():
    vision_model()
    images = np.abs(IMAGES)
    images[3, 0, 0, 0] = 40
    np.savez("data.npz", x=images)
    ends = {}
    for method in ("minmax", "average", "percentile:90", "entropy"):
        assert quantize("q.onnx", "--method", method)["method"] == method
        ends[method] = scale_of_input("q.onnx") * 255
    assert ends["minmax"] == pytest.approx(40)
    assert ends["average"] == pytest.approx(images.max(axis=(1, 2, 3)).mean())
    assert ends["percentile:90"] == pytest.approx(np.percentile(images, 90), abs=0.03)
    assert np.percentile(images, 99) < ends["entropy"] < 20


def test_every_way_of_saving_samples_gives_the_same_file():
    vision_model()
    np.savez_compressed("packed.npz", x=IMAGES.astype(">f8"), labels=np.arange(32))
    np.savez("fortran.npz", np.asfortranarray(IMAGES))
    np.save("nested.npy", IMAGES[:, None])
    os.mkdir("folder")
    Path("folder/.hidden.npy").touch()
    Path("folder/labels.txt").touch()
    for index, image in enumerate(IMAGES):
        (np.save if index % 2 else np.savez)(f"folder/{index}", image if index % 3 else image[None])
    files = set()
    for data in ("data.npz", "packed.npz", "fortran.npz", "nested.npy", "folder"):
        quantize("q.onnx", data=data)
        files.add(Path("q.onnx").read_bytes())
    assert len(files) == 1


def test_samples_may_differ_in_shape():
    vision_model()
    os.mkdir("folder")
    for count in (1, 5, 2):
        np.save(f"folder/{count}", IMAGES[:count])
    assert quantize("q.onnx", data="folder")["measured_samples"] == 3


def test_images_with_a_progress_bar():
    os.mkdir("folder")
    for name in ("a.png", "b.PNG"):
        os.symlink(DIGITS / "seven.png", f"folder/{name}")
    words = ["quantize", DIGITS / "digits.onnx", "-o", "q.onnx", "--calibration", "folder"]
    assert rabbet(*words).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([RABBET, *words], stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=60)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as stream:
        while chunk := stream.read(4096):
            shown += chunk
    assert b"#] 2/2" in shown


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((1, 3, 8, 8), np.nan), "input 'x' holds NaN"),
        (np.full((1, 3, 8, 8), -np.inf), "input 'x' holds infinity"),
        (np.zeros((1, 8, 8, 3)), "the shape must be"),
        (np.zeros((0, 3, 8, 8)), "is empty"),
    ],
)
def test_bad_samples_are_refused_by_name(array, cause):
    vision_model()
    os.mkdir("folder")
    np.save("folder/a.npy", IMAGES)
    np.savez("folder/b.npz", x=array)
    for data in ("folder", "folder/b.npz"):
        message = refuse(data=data)
        assert message.startswith("rabbet: folder/b.npz: ")
        assert cause in message


def test_bad_data_is_refused_by_name():
    vision_model()
    os.mkdir("empty")
    Path("nothing.npz").touch()
    np.savez("others.npz", a=IMAGES, b=IMAGES)
    np.savez("none.npz")
    Path("cut.npz").write_bytes(Path("data.npz").read_bytes()[:999])
    damaged = bytearray(Path("data.npz").read_bytes())
    damaged[9999] ^= 1
    Path("damaged.npz").write_bytes(damaged)
    for data in ("empty", "missing", "nothing.npz", "others.npz", "none.npz", "cut.npz", "damaged.npz"):
        assert refuse(data=data).startswith(f"rabbet: {data}: ")


def test_models_that_cannot_be_quantized():
    vision_model()
    quantize("int8.onnx")
    os.replace("int8.onnx", "model.onnx")
    assert "already quantized" in refuse()
    echo_model()
    assert "nothing to quantize" in refuse()


@pytest.mark.parametrize(
    "words",
    [
        "--mode fast",
        "--method percentile:101",
        "--method best",
        "--max-error 0",
        "--weights int4",
        "--activations int4",
        "--mode dynamic --integer-inputs",
    ],
)
def test_wrong_calls(words):
    vision_model()
    refuse(*words.split(), status=2)


def test_from_python():
    spoiled_model()
    quantize("command.onnx", "--max-error", "0.1")
    samples = floats(64, 16, seed=9)[:, None]
    done = package.quantize("model.onnx", "q.onnx", samples, max_error=0.1, threads=1)
    assert [name for name, _ in done.float_layers] == ["quiet"]
    assert Path("q.onnx").read_bytes() == Path("command.onnx").read_bytes()
    package.quantize("model.onnx", "q.onnx", mode="weights", opset=22)
    assert onnx.load("q.onnx").opset_import[0].version == 22
    with pytest.raises(TypeError, match="a list of arrays"):
        package.quantize("model.onnx", "q.onnx", "samples/")
    assert package.quantize("model.onnx", "q.tflite", mode="weights").relative_error is None
    with pytest.raises(package.InvalidError, match="sample 1: there is no array for input 'x'"):
        package.quantize("model.onnx", "q.onnx", [{"x": samples[0]}, {}])
    with pytest.raises(package.InvalidError, match="needs samples"):
        package.quantize("model.onnx", "q.onnx")


def test_no_pair_of_products_saturates_16_bits():
    vision_model()
    quantize("q.onnx")
    [stored] = [
        to_array(tensor) for tensor in onnx.load("q.onnx").graph.initializer if tensor.name == "w3_quantized"
    ]
    assert 120 < np.abs(stored.reshape(8, 4, 2).sum(axis=2)).max() <= 128


@pytest.mark.parametrize("path", ["q.onnx", "q.tflite"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_an_outlying_channel_is_scaled_into_the_weights(path, is_transposed):
    x = floats(64, 256, seed=2)
    x[:, 7] *= 100
    w = weights(16, 256).T.copy()
    w[7] /= 100
    np.savez("data.npz", x=x)
    nodes = [node("Abs", "x", "size"), node("Gemm", "size w b", "y", transB=int(is_transposed))]
    constants = {"w": w.T.copy() if is_transposed else w, "b": weights(16)}
    ends = [declare("x", shape=["batch", 256])], [declare("y", shape=["batch", 16])]
    expected = run(save_model(nodes, *ends, constants), x)
    quantize(path)
    for got in [run(path, x), *run_elsewhere(path, x)]:
        assert distance(got, expected) < 0.05


def test_rearranged_tensors_are_named_after_their_sources():
    vision_model()
    quantize("q.tflite")
    model = parse(Path("q.tflite").read_bytes())
    [graph] = model.subgraphs
    names = [tensor.name.decode() for tensor in graph.tensors]
    [depthwise] = [
        op
        for op in graph.operators
        if OP_NAMES[model.operatorCodes[op.opcodeIndex].builtinCode] == "DEPTHWISE_CONV_2D"
    ]
    assert names[depthwise.inputs[1]].startswith("w2_")
    assert names[depthwise.outputs[0]].startswith("depthwise_")
    assert not any(names[op.outputs[0]].startswith("_") for op in graph.operators)
