"""A pytest plug-in that keeps the small files that the tests make, as the fuzzers' seeds."""

import hashlib
import os
from pathlib import Path

import onnx
import pytest

CORPORA = Path(os.environ["RABBET_CORPORA"])
MOST_BYTES = 32 << 10
MODELS_PER_TEST = 6
BY_SUFFIX = {
    ".onnx": "onnx",
    ".pb": "graphdef",
    ".textproto": "text",
    ".pbtxt": "text",
    ".tflite": "flatbuffers",
    ".circle": "flatbuffers",
    ".rabbet": "engine",
    ".npy": "npy",
    ".npz": "npy",
    ".part": "partition",
    ".json": "partition",
}
SAVED_MODEL = ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]


def keep(target, content):
    if len(content) <= MOST_BYTES:
        (CORPORA / target / hashlib.sha1(content).hexdigest()).write_bytes(content)


def keep_file(path):
    if path.suffix in BY_SUFFIX and path.is_file() and path.stat().st_size <= MOST_BYTES:
        keep(BY_SUFFIX[path.suffix], path.read_bytes())


def keep_saved_model(folder):
    """As the first fields of a protobuf. Lengths take three bytes, which a varint may."""
    contents = [(folder / name).read_bytes() if (folder / name).is_file() else b"" for name in SAVED_MODEL]
    fields = (
        bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14 & 127]) + content
        for number, content in enumerate(contents, 1)
        for size in [len(content)]
    )
    keep("checkpoint", b"".join(fields))


def keep_model(model):
    if isinstance(model, onnx.ModelProto):
        keep("onnx", model.SerializeToString())
    elif isinstance(model, bytes):
        is_flat = model[4:8] in (b"TFL3", b"CIR0")
        keep("flatbuffers" if is_flat else "onnx" if model.startswith(b"\x08") else "graphdef", model)


@pytest.fixture(autouse=True)
def watch_models(monkeypatch):
    from binding import Program

    compile_model = Program.compile
    models = []

    def compile_and_note(program, model, options):
        models.append(model)
        compile_model(program, model, options)

    monkeypatch.setattr(Program, "compile", compile_and_note)
    yield
    for model in models[:: 1 + len(models) // MODELS_PER_TEST]:
        keep_model(model)


@pytest.fixture(autouse=True, scope="session")
def watch_files(tmp_path_factory):
    yield
    for path in tmp_path_factory.getbasetemp().rglob("*"):
        if path.name == SAVED_MODEL[0]:
            keep_saved_model(path.parent)
        else:
            keep_file(path)
