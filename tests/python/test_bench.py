"""The benchmark's verdicts: what counts as a right answer, and what the tables say of a wrong one."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from bench.cases import Case, folder_cases
from bench.compare import worst_error
from bench.engines import Sample
from bench.race import Heat, Result, Settings
from bench.report import as_json, as_markdown

SETTINGS = Settings(Path("rabbet"), threads=[1], rounds=1, seconds=1.0, check_portable=False)


def result(name, error=0.0, **rounds_ms):
    samples = {engine: [Sample(ms, 1, 1, 1) for ms in times] for engine, times in rounds_ms.items()}
    return Result(Case(name, name, Path(f"{name}.onnx"), Path(f"{name}.npz")), {1: Heat(samples)}, error)


def suite_speedup(*results):
    return json.loads(as_json(list(results), SETTINGS, {}))["suite_speedup"]["1"]


@pytest.mark.parametrize(
    ("got", "error"),
    [
        ([3, 4, -math.inf], 0),
        ([3, 5, -math.inf], 0.2),
        ([3, math.nan, -math.inf], math.inf),
        ([3, 4, 0], math.inf),
        ([[3, 4, -math.inf]], math.inf),
    ],
)
def test_the_worst_output_decides_the_error(got, error):
    expected = {"same": np.ones(2), "y": np.array([3, 4, -math.inf])}
    assert worst_error(expected | {"y": np.array(got)}, expected) == pytest.approx(error)


def test_the_mean_takes_the_faster_peer_on_each_model_of_the_suite():
    assert suite_speedup(
        result("resnet50", rabbet=[1, 2, 90], onnxruntime=[16], openvino=[20]),
        result("minilm", rabbet=[2], onnxruntime=[9], openvino=[4]),
        result("dlrm", rabbet=[1], onnxruntime=[100]),
    ) == pytest.approx(4)


def test_a_wrong_answer_has_no_ratio_and_leaves_no_mean():
    wrong = result("resnet50", error=2e-4, rabbet=[1], openvino=[2])
    assert not wrong.passed()
    assert "wrong answer" in as_markdown([wrong], SETTINGS, {})
    assert suite_speedup(wrong, result("minilm", rabbet=[1], openvino=[2])) is None


def test_a_folder_may_hold_both_layouts(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/model.onnx").touch()
    (tmp_path / "a.v2.onnx").touch()
    found = [(case.title, case.inputs) for case in folder_cases(tmp_path)]
    assert found == [("a.v2", tmp_path / "a.v2.npz"), ("b", tmp_path / "b/inputs.npz")]
