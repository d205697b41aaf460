"""The CUDA back end without a GPU: its own planner and kernels, on the device of tests/cuda."""

import ctypes.util

import numpy as np
import pytest
from binding import BUILD, DEVICE_FAILED, Program, RabbetError
from conformance import CASES, check_case, inner, make

HOST = BUILD / "tests/cuda/libcuda_on_host.so"
pytestmark = pytest.mark.skipif(not HOST.exists(), reason="the CUDA toolkit was not found")

# The kernels that each case launches. The host's device always chooses the first method that works.
LAUNCHES = {
    "perceptron": "copy, cublas product, cublas product, cublas product, cublas product",
}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, worker_id, monkeypatch):
    """One for the whole run, so that each kernel is compiled once."""
    folder = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder if worker_id == "master" else folder.parent))


def launches(build, precision="fp16", **options):
    timings = check_case(build, HOST, precision, **options)
    assert {timing.backend for timing in timings} == {"cuda"}
    return [timing.kernel for timing in timings if timing.nodes]


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    print(launches(CASES[name]))
