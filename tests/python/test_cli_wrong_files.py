"""A file that is given by mistake is called what it is, wherever it is given."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import chain_model, declare, echo_model, rabbet, refusal, save_model

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def checkpoint():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", b"")
    return file.getvalue()


STAND_INS = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "HTML page": b"\n\n<!DOCTYPE html>\n<html>" + b"<p>Sign in</p>" * 100,
    "server's error page": b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>',
}
WRONG_FILES = STAND_INS | {
    "PyTorch checkpoint": checkpoint(),
    "pickle": pickle.dumps([1.0]),
    "WAV recording": b"RIFF\x24\0\0\0WAVEfmt ",
    "text that begins '404: Not Found'": b"404: Not Found",
    "empty": b"",
    "begins with zeros": bytes(1000),
    "only 3 bytes": b"\x1c\0\0",
}


@pytest.mark.parametrize("mention", WRONG_FILES)
def test_as_a_model_an_input_or_a_sample(mention):
    product = onnx.helper.make_node("MatMul", ["x", "w"], ["y"])
    model = save_model([product], [declare("x", shape=[1, 8])], [declare("y")], {"w": np.eye(8, dtype="f")})
    Path("folder").mkdir()
    for name in ["a.onnx", "a.conn.json", "a.npy", "a.pb", "folder/saved_model.pb"]:
        Path(name).write_bytes(WRONG_FILES[mention])
    for name, words in [
        ("a.onnx", "inspect a.onnx"),
        ("a.conn.json", "run a.conn.json"),
        ("folder: saved_model.pb", "run folder"),
        ("a.npy", f"run {model} -i a.npy"),
        ("a.pb", f"run {model} -i a.pb"),
        ("a.npy", f"quantize {model} -o int8.onnx --calibration a.npy"),
        ("folder/saved_model.pb", f"quantize {model} -o int8.onnx --calibration folder"),
    ]:
        message = refusal(*words.split())
        assert message.startswith(f"rabbet: {name}: ")
        assert mention in message


@pytest.mark.parametrize("mention", STAND_INS)
def test_as_external_data(mention):
    """Each is long enough to pass for the weights."""
    model = onnx.load(chain_model())
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("weights").write_bytes(STAND_INS[mention])
    assert mention in refusal("run", "model.onnx")


@pytest.mark.parametrize("kind", ["onnx", "tflite", "circle", "rabbet"])
def test_a_model_as_an_input(kind):
    model = echo_model(shape=[3])
    rabbet("convert", model, f"other.{kind}")
    assert f"this is a model ({kind}), not a tensor" in refusal("run", model, "-i", f"other.{kind}")


@pytest.mark.parametrize("shape", [(), (1, 1, 8, 8), (3, 4)])
def test_a_tensor_as_a_model(shape):
    onnx.save_tensor(onnx.numpy_helper.from_array(np.ones(shape, np.float32), "x"), "input_0.pb")
    assert "an ONNX tensor, not a model" in refusal("run", "input_0.pb")


@pytest.mark.parametrize("extension", ["onnx", "textproto", "tflite", "rabbet"])
def test_a_half_copied_model(extension):
    copy = Path(f"copy.{extension}")
    rabbet("convert", chain_model(), copy)
    whole = copy.read_bytes()
    for size in range(40, len(whole) // 2, len(whole) // 9):
        copy.write_bytes(whole[:size])
        assert "truncated" in refusal("inspect", copy)
    copy.write_bytes(whole[:40] + bytes(10_000))
    assert "zeros, as an unfinished download may" in refusal("inspect", copy)


@pytest.mark.parametrize(
    ("files", "mention"),
    [
        (["notes.txt"], "holds no saved_model.pb"),
        (["b.onnx", "a.onnx", "._a.onnx", "model.safetensors"], "such as 'a.onnx'"),
        (["m.00001_cpu.onnx", "m.conn.json"], "such as 'm.conn.json'"),
        (["1/saved_model.pb"], "such as '1'"),
        (["config.json", "model.safetensors"], "weights but no graph"),
        (["pytorch_model.bin"], "PyTorch checkpoint"),
    ],
)
def test_a_folder_that_is_no_saved_model(files, mention):
    for name in files:
        Path("folder", name).parent.mkdir(parents=True, exist_ok=True)
        Path("folder", name).touch()
    assert mention in refusal("inspect", "folder")
