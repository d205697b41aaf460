"""Drives the rabbet command, on small models that the tests make in the current folder."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

RABBET = Path(__file__).parents[2] / os.environ.get("RABBET_BUILD", "build") / "rabbet"


def rabbet(*words, status=0, **options):
    done = subprocess.run([RABBET, *words], capture_output=True, encoding="utf-8", timeout=60, **options)
    assert done.returncode == status, done.stderr
    return done


def refusal(*words, status=1, **options):
    """The one line with which the command refuses."""
    done = rabbet(*words, status=status, **options)
    assert done.stdout == ""
    [message] = done.stderr.splitlines()
    assert message.startswith("rabbet: ")
    return message


def report(*words):
    return json.loads(rabbet(*words, "--json").stdout)


def outputs(*words):
    rabbet("run", *words, "-o", "out.npz")
    with np.load("out.npz") as archive:
        return dict(archive)


def declare(name, dtype="float32", shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def save_model(nodes, inputs, results, constants=None):
    initializers = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, results, initializers)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.example", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), "model.onnx")
    return "model.onnx"


def echo_model(dtype="float32", shape=None, source="x", result="y"):
    node = helper.make_node("Identity", [source], [result])
    return save_model([node], [declare(source, dtype, shape)], [declare(result, dtype, shape)])


def chain_model():
    """y = relu(a @ weights) + b, by way of `product` and `positive`. The weights double."""
    nodes = [
        helper.make_node("MatMul", ["a", "weights"], ["product"], name="multiply"),
        helper.make_node("Relu", ["product"], ["positive"], name="clamp"),
        helper.make_node("Add", ["positive", "b"], ["y"], name="offset"),
    ]
    inputs = [declare("a", shape=["batch", 3]), declare("b", shape=[3])]
    weights = 2 * np.eye(3, dtype=np.float32)
    return save_model(nodes, inputs, [declare("y", shape=["batch", 3])], {"weights": weights})


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)
