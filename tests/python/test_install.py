"""What `make install` leaves, used from outside the checkout."""

import os
import subprocess

import pytest
from binding import BUILD

EXAMPLES = BUILD.parent / "examples"
MODEL = EXAMPLES / "digits/digits.onnx"

pytestmark = pytest.mark.skipif("sanitize" in BUILD.name, reason="only the release build is installed")


def call(*words, **environment):
    done = subprocess.run(words, capture_output=True, text=True, env={**os.environ, **environment})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    call("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture(scope="module")
def libraries(prefix):
    [archive] = prefix.glob("lib*/**/librabbet.a")
    return archive.parent


def test_the_command_finds_its_library(prefix):
    assert "scores" in call(prefix / "bin/rabbet", "run", MODEL)


def test_the_man_page_has_the_commands_and_their_options(prefix):
    page = (prefix / "share/man/man1/rabbet.1").read_text()
    assert ".SS partition" in page and r"\-\-min\-segment\-size" in page


def test_the_example_builds_with_pkg_config(libraries, tmp_path):
    flags = call("pkg-config", "--cflags", "--libs", "rabbet", PKG_CONFIG_PATH=f"{libraries}/pkgconfig")
    call("cc", "-std=c11", EXAMPLES / "classify.c", *flags.split(), "-o", tmp_path / "classify")
    assert "It is a 7" in call(tmp_path / "classify", MODEL, LD_LIBRARY_PATH=str(libraries))


def test_the_example_builds_with_cmake_against_either_library(prefix, tmp_path):
    lines = ["cmake_minimum_required(VERSION 3.22)", "project(user C)", "find_package(rabbet 0.1 REQUIRED)"]
    for name in "rabbet", "static":
        lines += [
            f"add_executable({name} {EXAMPLES}/classify.c)",
            f"target_link_libraries({name} rabbet::{name})",
        ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    call("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path / "build")
    assert "It is a 7" in call(tmp_path / "build/rabbet", MODEL)
    assert "It is a 7" in call(tmp_path / "build/static", MODEL)
    assert "librabbet" not in call("ldd", tmp_path / "build/static")


@pytest.mark.parametrize("words", [("--dynamic", "librabbet.so"), ("--extern-only", "librabbet.a")])
def test_only_the_public_names_are_exported(libraries, words):
    names = call("nm", "--defined-only", "--just-symbols", words[0], libraries / words[1]).split()
    assert "rabbet_session_run" in names
    assert [name for name in names if not name.startswith("rabbet")] == []


def test_the_stripped_library_is_under_3_mb(libraries, tmp_path):
    call("strip", "-o", tmp_path / "stripped", libraries / "librabbet.so")
    assert (tmp_path / "stripped").stat().st_size < 3_000_000
