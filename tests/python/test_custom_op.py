"""The example of a user's own op."""

import subprocess

import numpy as np
import onnx
from binding import BUILD
from onnx.helper import make_node
from oracle import floats, make_model


def row_range(source, result, **attributes):
    return make_node("RowRange", [source], [result], name=result, domain="com.example", **attributes)


def run_example(nodes, folder):
    model = make_model(nodes, {"x": floats(2, 3)}, ["y"], {"half": np.float32(0.5)}, open_dims=True)
    onnx.save(model, folder / "model.onnx")
    return subprocess.run([BUILD / "tests/custom_op", folder / "model.onnx"], capture_output=True, text=True)


def test_it_runs_between_engines_with_each_nodes_own_attributes(tmp_path):
    nodes = [
        make_node("Add", ["x", "half"], ["shifted"]),
        row_range("shifted", "once"),
        row_range("shifted", "tenfold", scale=10.0),
        make_node("Add", ["once", "tenfold"], ["y"]),
    ]
    assert run_example(nodes, tmp_path).stdout.split() == ["44", "77"]


def test_its_complaint_names_the_node(tmp_path):
    done = run_example([row_range("x", "list"), row_range("list", "y")], tmp_path)
    assert done.returncode == 1
    assert "node 'y' (RowRange): RowRange takes a float32 matrix" in done.stderr
