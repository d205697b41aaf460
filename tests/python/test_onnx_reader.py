"""The ways in which an ONNX file stores its tensors and graph, and files that are damaged or no model."""

import gzip
import io
import pickle
import random
import struct
import zipfile

import numpy as np
import onnx
import pytest
from binding import Program, RabbetError
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)


def graph_model(nodes, initializers=(), inputs=(), sparse=(), opset=25):
    """A model whose one output is y."""
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in inputs]
    outputs = [helper.make_empty_tensor_value_info("y")]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, initializers, sparse_initializer=sparse)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def weight_model(*initializers, sparse=()):
    """A model that gives its weight w as float64."""
    return graph_model([make_node("Cast", ["w"], ["y"], to=TensorProto.DOUBLE)], initializers, sparse=sparse)


def result(model, **feeds):
    return Program(model, backend="portable").run(feeds)["y"]


def assert_refused(model, mention):
    with pytest.raises(RabbetError, match=mention):
        Program(model, backend="portable")


# ---- Tensors ----

NOT_REAL = {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("name", sorted(set(TensorProto.DataType.keys()) - NOT_REAL))
def test_every_type_in_both_storages(name, raw):
    dtype = TensorProto.DataType.Value(name)
    numbers = [1, 2, 1, 2, 2] if name.startswith(("UINT", "FLOAT8E8M0")) else [1, -2, 0, -1, 1]
    array = np.array(numbers).astype(helper.tensor_dtype_to_np_dtype(dtype))
    tensor = numpy_helper.from_array(array, "w") if raw else helper.make_tensor("w", dtype, [5], array)
    assert tensor.HasField("raw_data") == raw
    np.testing.assert_array_equal(result(weight_model(tensor)), array.astype(np.float64))


@pytest.mark.parametrize(
    ("dtype", "number"), [(TensorProto.INT64, -(2**63) + 1), (TensorProto.UINT64, 2**64 - 1)]
)
def test_wide_integers_stay_exact(dtype, number):
    model = graph_model([make_node("Identity", ["w"], ["y"])], [helper.make_tensor("w", dtype, [], [number])])
    assert result(model).item() == number


def test_any_byte_but_zero_is_true():
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\0\xff\2")
    np.testing.assert_array_equal(result(weight_model(tensor)), [0, 1, 1])


def test_an_empty_tensor_needs_no_data():
    assert result(weight_model(TensorProto(name="w", data_type=1, dims=[2, 0]))).shape == (2, 0)


@pytest.mark.parametrize(
    ("fields", "mention"),
    [
        ({"data_type": 1, "dims": [2], "raw_data": b"1234"}, "'w'.*needs 8 bytes of data, but has 4"),
        ({"data_type": 1, "dims": [1], "float_data": [1, 2]}, "needs 4 bytes of data, but has 8"),
        ({"data_type": 7, "dims": [1], "int64_data": [1, 2]}, "should be 1 numbers"),
        ({"data_type": 7, "dims": [2**40], "int64_data": [1]}, "there are fewer"),
        ({"data_type": 1, "dims": [-1]}, "negative"),
        ({"data_type": 1, "dims": [2**40, 2**40]}, "'w'"),
        ({"dims": [0]}, "no element type"),
        ({"data_type": 63, "dims": [0]}, "cannot compute"),
        ({"data_type": 8, "string_data": [b"a"]}, "string"),
        ({"data_type": 14, "float_data": [1, 2]}, "complex64"),
    ],
)
def test_unusable_tensors(fields, mention):
    assert_refused(weight_model(TensorProto(name="w", **fields)), mention)


def sparse_weight(indices, dims=(2, 3)):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), dims)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    sparse = sparse_weight(indices)
    constant = graph_model([make_node("Constant", [], ["y"], sparse_value=sparse)])
    for model in (weight_model(sparse=[sparse]), constant):
        np.testing.assert_array_equal(result(model), [[0, 5, 0], [0, 0, 7]])


@pytest.mark.parametrize(
    ("sparse", "mention"),
    [
        (sparse_weight([1, 6]), "outside"),
        (sparse_weight([[0, 3], [1, 0]]), "outside"),
        (sparse_weight([-1, 0]), "outside"),
        (sparse_weight([1]), "indices of shape"),
        (sparse_weight([1, 2], dims=[2**40]), "cannot be made dense"),
    ],
)
def test_bad_sparse_tensors(sparse, mention):
    assert_refused(weight_model(sparse=[sparse]), mention)


# ---- Graphs ----


def small_model():
    nodes = [
        make_node("Reshape", ["sum", "shape"], ["y"]),
        make_node("Add", ["clipped", "w"], ["sum"], domain="ai.onnx"),
        make_node("Clip", ["x", "", "top"], ["clipped"]),
        make_node("Constant", [], ["top"], value_float=2.0),
    ]
    shape = helper.make_tensor("shape", TensorProto.INT64, [1], [-1])
    return graph_model(nodes, [numpy_helper.from_array(WEIGHTS, "w"), shape], inputs=["x", "w"])


def test_unsorted_nodes_omitted_inputs_and_weights_listed_as_inputs():
    np.testing.assert_array_equal(result(small_model(), x=WEIGHTS), [0, 2, 4, 5, 6, 7])


@pytest.mark.parametrize(
    ("edges", "mention"),
    [
        ([("ghost", "y")], r"node 'y' \(Neg\).*'ghost'"),
        ([("x", "y"), ("x", "y")], "'y' is defined twice"),
        ([("x", "y"), ("y", "x")], "'x' is defined twice"),
        ([("x", "z")], "nothing defines the output 'y'"),
        ([("z", "y"), ("y", "z")], "cycle"),
    ],
)
def test_bad_graphs(edges, mention):
    assert_refused(graph_model([make_node("Neg", [a], [b]) for a, b in edges], inputs=["x"]), mention)


def test_a_future_opset_is_named():
    assert_refused(graph_model([make_node("Neg", ["x"], ["y"])], inputs=["x"], opset=99), "opset 99")


def test_every_cut_is_called_truncation():
    whole = small_model().SerializeToString()
    for size in range(1, len(whole)):
        assert_refused(whole[:size], "truncated")


def test_mutated_models_compile_or_are_refused():
    whole = small_model().SerializeToString()
    generator = random.Random(1)
    rounds, refused = 2000, 0
    for _ in range(rounds):
        mutated = bytearray(whole)
        mutated[generator.randrange(len(whole))] = generator.randrange(128)
        try:
            Program(bytes(mutated), backend="portable")
        except RabbetError as error:
            assert error.status in (1, 2), error  # invalid or unsupported
            refused += 1
    assert 0 < refused < rounds


# ---- External data ----


def external_weight(name="w", **entries):
    tensor = TensorProto(name=name, data_type=1, dims=WEIGHTS.shape, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.SerializeToString() if isinstance(content, onnx.ModelProto) else content)
    return path


def test_external_data_in_many_files_and_at_odd_offsets(tmp_path, monkeypatch):
    write(tmp_path / "both..bin", b"?" + WEIGHTS.tobytes() + (10 * WEIGHTS).tobytes())
    write(tmp_path / "more weights" / "c", (100 * WEIGHTS).tobytes())
    weights = [
        external_weight("a", location="both..bin", offset=1, length=24),
        external_weight("b", location="./both..bin", offset=25),
        external_weight("c", location="more weights/c"),
    ]
    write(tmp_path / "model.onnx", graph_model([make_node("Sum", ["a", "b", "c"], ["y"])], weights))
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(result("model.onnx"), 111 * WEIGHTS)


def test_external_data_beyond_four_gigabytes(tmp_path):
    offset = 5 << 30
    with (tmp_path / "data").open("wb") as file:
        file.seek(offset)
        file.write(WEIGHTS.tobytes())
    path = write(tmp_path / "model.onnx", weight_model(external_weight(location="data", offset=offset)))
    np.testing.assert_array_equal(result(path), WEIGHTS)


def test_a_cache_that_links_the_model_and_its_data(tmp_path):
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    write(tmp_path / "blobs" / "1", weight_model(external_weight(location="data")))
    write(tmp_path / "blobs" / "2", WEIGHTS.tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/1")
    (snapshot / "data").symlink_to("../../blobs/2")
    np.testing.assert_array_equal(result(snapshot / "model.onnx"), WEIGHTS)


@pytest.mark.parametrize("location", ["../model-other/data", "{outside}", "link", "folder/data"])
def test_external_data_stays_in_the_folder(tmp_path, location):
    outside = write(tmp_path / "model-other" / "data", WEIGHTS.tobytes())
    model = weight_model(external_weight(location=location.format(outside=outside)))
    path = write(tmp_path / "model" / "model.onnx", model)
    (path.parent / "link").symlink_to(outside)
    (path.parent / "folder").symlink_to(outside.parent)
    assert_refused(path, "must stay inside")


@pytest.mark.parametrize(
    ("entries", "mention"),
    [
        ({"location": "gone.bin"}, "'gone.bin': No such file"),
        ({"location": "data", "offset": 1}, "truncated"),
        ({"location": "data", "offset": 2**63 - 1}, "truncated"),
        ({"location": "data", "offset": 2**64}, "offset is not a number"),
        ({"location": "data", "offset": -1}, "offset is not a number"),
        ({"location": "data", "length": 20}, "needs 24 bytes"),
        ({"location": "pointer"}, "'pointer'.*LFS"),
        ({"location": "data\0x"}, "no valid location"),
        ({}, "no valid location"),
    ],
)
def test_bad_external_data(tmp_path, entries, mention):
    write(tmp_path / "data", WEIGHTS.tobytes())
    write(tmp_path / "pointer", b"version https://git-lfs.github.com/spec/v1\n")
    assert_refused(write(tmp_path / "model.onnx", weight_model(external_weight(**entries))), mention)


def test_external_data_needs_a_path():
    assert_refused(weight_model(external_weight(location="data")), "by its path")


# ---- Files that are no models ----


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def save_checkpoint(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", b"")


FOREIGN_FILES = {
    "empty": b"",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "HTML page": b"\xef\xbb\xbf\r\n<!DOCTYPE HTML><html></html>",
    "JSON": b'{"error": "not found"}',
    "PyTorch checkpoint": saved(save_checkpoint),
    "npz": saved(lambda file: np.savez(file, x=WEIGHTS)),
    "NumPy array": saved(lambda file: np.save(file, WEIGHTS)),
    "pickle": pickle.dumps({"weights": [1.0]}),
    "safetensors": struct.pack("<Q", 8) + b"{}      ",
    "GGUF": b"GGUF\3\0\0\0",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "gzip": gzip.compress(b"model"),
    "PNG": b"\x89PNG\r\n\x1a\n",
    "zeros": bytes(100),
    "not a model": numpy_helper.from_array(WEIGHTS).SerializeToString(),
}


@pytest.mark.parametrize("mention", FOREIGN_FILES)
def test_a_foreign_file_is_called_what_it_is(tmp_path, mention):
    assert_refused(write(tmp_path / "model.onnx", FOREIGN_FILES[mention]), f": .*{mention}")
