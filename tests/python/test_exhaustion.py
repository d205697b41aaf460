"""Memory that runs out, a full disk and an interrupt: no crash, no leak, and nothing half written."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from binding import BUILD
from command_line import chain_model, declare, rabbet, save_model
from flow import Flow
from onnx.helper import make_node
from oracle import floats
from tensorflow_oracle import tf
from test_control_flow import busy_loop
from test_runtime import self_attention

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def folder():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


# ---- Memory ----


def looping_model():
    """With a layer to pack, a loop and a shape that depends on data."""
    f = Flow()
    x = f.Relu(f.Conv(f.input(1, 2, 4, 4), f.weights(3, 2, 3, 3)))
    y = f.loop(np.int64(2), None, [x], lambda _, y: [f.Identity(np.bool_(True)), y + x])
    onnx.save(f.model(f.NonZero(y)), "model.onnx")
    return "model.onnx"


def saved_model():
    module = tf.Module()
    module.weights = tf.Variable(floats(3, 3))
    function = tf.function(lambda x: tf.nn.relu(x @ module.weights), autograph=False)
    tf.saved_model.save(module, "saved", function.get_concrete_function(tf.TensorSpec([None, 3])))
    return "saved"


def converted(make, path):
    rabbet("convert", make(), path)
    return path


def fail_each_allocation(*words):
    """The sanitized build finds the leaks."""
    probe = BUILD.parent / "build-sanitize/tests/allocation_probe"
    done = subprocess.run([probe, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 50


FILES = [
    (chain_model, "out.onnx"),
    (chain_model, "out.textproto"),
    (chain_model, "out.tflite"),
    (chain_model, "out.circle"),
    (chain_model, "out.rabbet"),
    (saved_model, "out.pb"),
]


@pytest.mark.parametrize("make", [looping_model, saved_model])
def test_each_allocation_may_fail(make):
    fail_each_allocation("fail", make(), "cpu")


@pytest.mark.parametrize("make", [busy_loop, self_attention])
def test_each_allocation_may_fail_with_lists_and_open_shapes(make):
    onnx.save(make(), "model.onnx")
    fail_each_allocation("fail", "model.onnx", "cpu")


@pytest.mark.parametrize(("make", "path"), FILES)
def test_each_allocation_may_fail_in_each_format(make, path):
    fail_each_allocation("fail", converted(make, path), "cpu")


@pytest.mark.parametrize(("make", "path"), FILES)
def test_each_allocation_may_fail_while_saving(make, path):
    source = path if make is saved_model else "model.onnx"
    converted(make, path)
    before = folder()
    fail_each_allocation("save", source, path)
    assert folder() == before


# ---- Files ----

INTERRUPTER = BUILD.parent / "build/tests/libinterrupter.so"
WRITERS = [
    ("convert", "model.onnx", "out.onnx"),
    ("convert", "model.onnx", "out.textproto"),
    ("convert", "model.onnx", "out.tflite"),
    ("build", "model.onnx", "-o", "out.rabbet"),
    ("quantize", "model.onnx", "--mode", "weights", "-o", "out.onnx"),
    ("run", "model.onnx", "-o", "out.npz"),
    ("partition", "model.onnx", "-o", "parts"),
    ("inspect", "model.onnx", "--draw", "out.dot"),
    ("bench", "model.onnx", "--runs", "3", "--trace", "out.json"),
]


def product_model(size):
    nodes = [make_node("MatMul", ["x", "weights"], ["y"])]
    save_model(nodes, [declare("x", shape=[1, size])], [declare("y")], {"weights": floats(size, size)})


def write_once(words):
    """Returns the files, which are then unlike what the command would write again."""
    product_model(64)
    rabbet(*words)
    product_model(65)
    return folder()


@pytest.mark.parametrize("words", WRITERS, ids=" ".join)
def test_a_full_disk_leaves_the_files_as_they_were(words):
    before = write_once(words)
    done = rabbet(*words, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)))
    assert "File too large" in done.stderr
    assert folder() == before


@pytest.mark.parametrize("words", WRITERS, ids=" ".join)
def test_an_interrupt_leaves_the_files_as_they_were(words):
    """The interrupt comes as the first draft is closed."""
    before = write_once(words)
    preloaded = os.environ | {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {INTERRUPTER}"}
    rabbet(
        *words,
        status=-signal.SIGINT,
        env=preloaded,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert folder() == before
