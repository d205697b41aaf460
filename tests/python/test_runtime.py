"""Sessions, plans and memory."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from binding import BUILD, INVALID, Program, RabbetError, api, create, dims_of, read_tensor
from onnx.helper import make_node
from oracle import BACKENDS, assert_outputs, check_model, expected_outputs, floats, make_model


def self_attention():
    """An encoder layer as exporters write it, with its shapes computed from the input's."""
    nodes = [
        make_node("Shape", ["x"], ["lead"], end=2),
        make_node("Concat", ["lead", "heads"], ["split"], axis=0),
        make_node("Shape", ["x"], ["whole"]),
        make_node("MatMul", ["x", "w"], ["projected"]),
        make_node("Reshape", ["projected", "split"], ["by_head"]),
        make_node("Transpose", ["by_head"], ["q"], perm=[0, 2, 1, 3]),
        make_node("Transpose", ["by_head"], ["k"], perm=[0, 2, 3, 1]),
        make_node("MatMul", ["q", "k"], ["scores"]),
        make_node("Softmax", ["scores"], ["weights"]),
        make_node("MatMul", ["weights", "q"], ["mixed"]),
        make_node("Transpose", ["mixed"], ["joined"], perm=[0, 2, 1, 3]),
        make_node("Reshape", ["joined", "whole"], ["flat"]),
        make_node("Add", ["flat", "x"], ["sum"]),
        make_node("LayerNormalization", ["sum", "scale"], ["y"]),
    ]
    constants = {"heads": np.array([2, 8]), "w": floats(16, 16) / 4, "scale": floats(16)}
    model = make_model(nodes, {"x": floats(1, 1, 16)}, ["y"], constants, open_dims=True)
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 16
    return model


def shape_from_data():
    """The size of the output depends on the values of the input, so there are two stages."""
    nodes = [
        make_node("Relu", ["x"], ["positive"]),
        make_node("ArgMax", ["positive"], ["peak"]),
        make_node("Add", ["peak", "one"], ["end"]),
        make_node("Slice", ["positive", "zero", "end"], ["head"]),
        make_node("Neg", ["head"], ["y"]),
    ]
    return make_model(nodes, {"x": floats(40)}, ["y"], {"zero": np.array([0]), "one": np.array([1])})


def counter():
    return make_model(
        [make_node("Add", ["x", "one"], ["y"])], {"x": floats(3)}, ["y"], {"one": np.float32(1)}
    )


def count_allocations(model, backend, folder):
    onnx.save(model, folder / "model.onnx")
    command = [BUILD / "tests/allocation_probe", "count", folder / "model.onnx", backend]
    return [int(word) for word in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "make", [self_attention, shape_from_data, lambda: onnx.load(BUILD.parent / "examples/digits/digits.onnx")]
)
def test_a_second_run_allocates_nothing(make, backend, tmp_path):
    first_run, later_runs = count_allocations(make(), backend, tmp_path)
    assert first_run > 0
    assert later_runs == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_more_shapes_than_the_cache_holds(backend):
    model = self_attention()
    program = Program(model, backend)
    for length in [*range(1, 22), 3, 21, 1]:
        feeds = {"x": floats(1 + length % 2, length, 16)}
        assert_outputs(program.run(feeds), expected_outputs(model, feeds))


@pytest.mark.parametrize("backend", BACKENDS)
def test_computed_data_may_decide_a_shape(backend):
    program = Program(shape_from_data(), backend)
    for peak in [5, 30, 5, 0, 39]:
        x = np.abs(floats(40))
        x[peak] = 100
        np.testing.assert_array_equal(program.run({"x": x})["y"], -x[: peak + 1])


def test_arithmetic_on_shapes_does_not_run():
    timings = Program(self_attention(), "portable").profile({"x": floats(2, 5, 16)})
    assert timings
    assert not {"Shape", "Concat"} & {timing.kernel for timing in timings}


def test_an_op_in_place_spares_what_is_still_needed():
    nodes = [
        make_node("Neg", ["x"], ["a"]),
        make_node("Reshape", ["a", "shape"], ["view"]),
        make_node("Exp", ["a"], ["b"]),
        make_node("Abs", ["b"], ["c"]),
        make_node("Add", ["c", "view"], ["d"]),
        make_node("Sin", ["d"], ["y"]),
    ]
    feeds = {"x": floats(6)}
    check_model(make_model(nodes, feeds, ["y"], {"shape": np.array([1, 6])}), feeds)


def test_an_output_may_come_back_as_an_input():
    program = Program(counter())
    program.run({"x": np.zeros(3, np.float32)})
    for _ in range(5):
        api.session_set_input(program.session, b"x", api.session_output(program.session, 0))
        api.session_run(program.session)
    np.testing.assert_array_equal(program.run({})["y"], [6, 6, 6])


def test_an_output_may_go_to_the_callers_memory_even_over_the_input():
    program = Program(counter())
    state = np.zeros(3, np.float32)
    program.bind_dlpack("x", state)
    program.bind_dlpack("y", state, is_output=True)
    program.run({})
    program.run({})
    np.testing.assert_array_equal(state, [2, 2, 2])


def test_a_strided_dlpack_tensor_is_refused():
    with pytest.raises(RabbetError, match="contiguous"):
        Program(counter()).bind_dlpack("x", np.zeros(6, np.float32)[::2])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'x' has not been given"),
        ({"z": floats(3)}, "no input 'z'; it has 'x'"),
        ({"x": floats(4)}, r"input 'x': the shape must be \[3\], but is \[4\]"),
        ({"x": np.zeros(3, np.int64)}, "input 'x': the type must be float32, but is int64"),
    ],
)
def test_bad_inputs(feeds, message):
    with pytest.raises(RabbetError, match=message) as caught:
        Program(counter()).run(feeds)
    assert caught.value.status == INVALID


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_session_outlives_a_failed_run(backend):
    nodes = [make_node("Neg", ["x"], ["a"]), make_node("Gather", ["a", "index"], ["y"], name="pick")]
    program = Program(make_model(nodes, {"x": floats(3), "index": np.array(0)}, ["y"]), backend)
    for _ in range(3):
        with pytest.raises(RabbetError, match="node 'pick' .Gather."):
            program.run({"x": floats(3), "index": np.array(7)})
        assert not api.session_output(program.session, 0)
        assert program.run({"index": np.array(1)})["y"] == -floats(3)[1]


def test_sessions_on_many_threads_share_a_program():
    model = self_attention()
    program = Program(model, threads=2)

    def work(length):
        x = floats(4, length, 16)
        session = create(api.session_create, program.program)
        tensor = create(api.tensor_wrap, onnx.TensorProto.FLOAT, *dims_of(x.shape), x.ctypes.data)
        api.session_set_input(session, b"x", tensor)
        for _ in range(20):
            api.session_run(session)
        y = read_tensor(api.session_output(session, 0))
        api.tensor_free(tensor)
        api.session_free(session)
        assert_outputs({"y": y}, expected_outputs(model, {"x": x}))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(60, 68)))
