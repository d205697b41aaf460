"""The conformance suite. RABBET_BACKEND names the back end, and RABBET_PRECISIONS lists its precisions."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from binding import INVALID, Program, RabbetError
from conformance import CASES, TOLERANCES, assert_close, check_case, make

BACKEND = os.environ.get("RABBET_BACKEND", "cpu")
pytestmark = pytest.mark.parametrize("precision", os.environ.get("RABBET_PRECISIONS", "fp32").split(","))

# Rabbet's own back ends must take every node of a case, but for these. Any other takes what it likes.
PARTLY_TAKEN = {
    "cpu": {
        "activations",
        "mathematics",
        "logic_and_casts",
        "gathering",
        "padding_and_tiling",
        "reductions",
        "odd_products",
        "odd_convolutions",
    },
    "cuda": set(),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name, precision):
    backends = {timing.backend for timing in check_case(CASES[name], BACKEND, precision)}
    if BACKEND in PARTLY_TAKEN:
        assert len(backends - {"portable"}) == 1
        assert "portable" not in backends or name in PARTLY_TAKEN[BACKEND]


def test_something_is_taken(precision):
    timings = (timing for case in CASES.values() for timing in check_case(case, BACKEND, precision))
    assert any(timing.backend != "portable" for timing in timings)


def test_shapes_and_inputs_that_change(precision):
    model, _ = make(CASES["perceptron"])
    program, reference = Program(model, BACKEND, precision=precision), Program(model, "portable")
    for seed, batch in enumerate([2, 2, 0, 9, 2, 9, 9]):
        feeds = {"input0": np.random.default_rng(seed).standard_normal((batch, 19, 24), np.float32)}
        assert_close(program.run(feeds), reference.run(feeds), TOLERANCES[precision])


@pytest.mark.parametrize("index", [7, -8, 2**40])
def test_a_bad_index_is_an_error_and_no_more(index, precision):
    model, feeds = make(CASES["gathering"])
    program = Program(model, BACKEND, precision=precision)
    with pytest.raises(RabbetError, match="index") as caught:
        program.run(feeds | {"input0": np.full((2, 5), -index)})
    assert caught.value.status == INVALID
    assert_close(program.run(feeds), Program(model, "portable").run(feeds), TOLERANCES[precision])


def test_programs_on_several_threads(precision):
    with ThreadPoolExecutor(3) as threads:
        list(
            threads.map(lambda name: check_case(CASES[name], BACKEND, precision), ["perceptron", "views"] * 2)
        )
