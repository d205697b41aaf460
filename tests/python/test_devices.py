"""Back ends from outside, with memory of their own, and what happens when they fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from binding import BUILD, Program, RabbetError
from onnx.helper import make_node
from oracle import assert_outputs, expected_outputs, floats, make_model

TOY = BUILD / "tests/libtoy_device.so"
FEEDS = {"x": floats(5, 7)}


def three_nodes(source, other, result):
    return [
        make_node("Add", [source, other], [f"{result}_sum"]),
        make_node("Relu", [f"{result}_sum"], [f"{result}_positive"]),
        make_node("Mul", [f"{result}_positive", source], [result]),
    ]


MODEL = make_model(
    [*three_nodes("x", "x", "a"), make_node("Sin", ["a"], ["b"]), *three_nodes("b", "a", "y")],
    FEEDS,
    ["y", "a", "b"],
    open_dims=True,
)


def check(program, feeds=FEEDS):
    assert_outputs(program.run(feeds), expected_outputs(MODEL, feeds))
    return [timing.kernel for timing in program.profile(feeds) if timing.backend == "toy"]


def test_values_are_copied_to_and_from_the_device():
    program = Program(MODEL, f"{TOY},cpu")
    assert check(program) == ["copy", "engine", "copy", "copy", "engine"]
    for shape in [(300, 9), (0, 4), (5, 7)]:
        check(program, {"x": floats(*shape)})
    assert program.warnings == []


def test_a_back_end_without_convolutions_leaves_the_layout_to_the_next():
    feeds = {"x": floats(1, 4, 5, 5)}
    nodes = [make_node("Conv", ["x", "w"], ["a"]), *three_nodes("a", "a", "y")]
    model = make_model(nodes, feeds, ["y"], {"w": floats(4, 4, 3, 3)})
    program = Program(model, f"{TOY},cpu")
    assert_outputs(program.run(feeds), expected_outputs(model, feeds))
    assert {timing.backend for timing in program.profile(feeds)} == {"cpu", "toy"}


def test_the_example_passes_the_conformance_suite():
    suite = [sys.executable, "-m", "pytest", "--quiet", Path(__file__).with_name("test_conformance.py")]
    subprocess.run(suite, env=os.environ | {"RABBET_BACKEND": str(BUILD / "tests/libtoy.so")}, check=True)


def test_a_segment_too_small_for_a_device_stays_on_the_host():
    model = make_model([make_node("Relu", ["x"], ["y"])], FEEDS, ["y"])
    assert [timing.backend for timing in Program(model, TOY).profile(FEEDS)] == ["portable"]


def test_a_segment_that_fails_to_compile_goes_to_the_next(monkeypatch):
    monkeypatch.setenv("TOY_FAIL", "compile")
    program = Program(MODEL, TOY)
    assert check(program) == []
    assert len(program.warnings) == 2
    assert "compile was asked to fail" in program.warnings[0]


@pytest.mark.parametrize("call", ["open", "upload", "allocate", "run"])
def test_a_failing_device_gives_one_warning_or_else_an_error(call, monkeypatch):
    monkeypatch.setenv("TOY_FAIL", call)
    program = Program(MODEL, f"{TOY},cpu")
    assert check(program) == []
    assert len(program.warnings) == 1
    assert f"{call} was asked to fail" in program.warnings[0]
    with pytest.raises(RabbetError, match=f"{call} was asked to fail"):
        Program(MODEL, TOY).run(FEEDS)


def test_the_workspace_limit_holds():
    large = {"x": floats(100, 100)}
    program = Program(MODEL, f"{TOY},cpu", workspace_limit=20000)
    assert "engine" in check(program)
    assert check(program, large) == []
    assert len(program.warnings) == 1
    with pytest.raises(RabbetError, match="the limit is 20000"):
        Program(MODEL, TOY, workspace_limit=20000).run(large)


def test_a_precision_that_nothing_has_is_a_warning():
    assert Program(MODEL, "portable", precision="fp16").warnings == [
        "no back end in use has fp16, so the model runs in fp32"
    ]


def test_what_is_no_back_end_is_refused(tmp_path):
    with pytest.raises(RabbetError, match="no back end 'gpu'"):
        Program(MODEL, "gpu,cpu")
    with pytest.raises(RabbetError, match="No such file"):
        Program(MODEL, tmp_path / "missing.so")
    with pytest.raises(RabbetError, match="no rabbet_backend_entry"):
        Program(MODEL, shutil.copy(BUILD / "librabbet.so", tmp_path / "other.so"))
