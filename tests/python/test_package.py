"""The Python package, as the development build leaves it in build/python."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, parser
from oracle import floats, make_model

import rabbet


def parse(graph):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')


DOUBLE = parse("g (float[N, 3] x) => (float[N, 3] y, float[N, 3] z) { y = Add(x, x) z = Neg(y) }")
TOTAL = parse("g (float[2] x, float[2] total) => (float[2] next) { next = Add(x, total) }")
COUNT = parse("""g (int64 n) => (float total) <float zero = {0}, float one = {1}> {
    total = Loop(n, , zero) <body = b (int64 i, bool go, float sum) => (bool again, float next) {
        again = Identity(go)
        next = Add(sum, one)
    }> }""")
FOREVER = {"n": 2**62}
X = floats(2, 3)


def identity(array):
    return rabbet.compile(
        make_model([helper.make_node("Identity", ["x"], ["y"])], {"x": array}, ["y"], opset=25)
    )


def dense_layer():
    weights = floats(256, 256)
    x = floats(64, 256)
    return (
        make_model([helper.make_node("MatMul", ["x", "w"], ["y"])], {"x": x}, ["y"], {"w": weights}),
        x,
        x @ weights,
    )


class Exporter:
    """Has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_model_comes_from_a_path_bytes_or_a_message(tmp_path):
    path, data = tmp_path / "m.onnx", DOUBLE.SerializeToString()
    path.write_bytes(data)
    for source in (path, str(path), data, bytearray(data), memoryview(data), DOUBLE):
        assert_array_equal(rabbet.compile(source).run(MappingProxyType({"x": X}))["z"], -2 * X)
    program = rabbet.compile(path, copy=True)
    path.write_bytes(b"")
    assert_array_equal(program.run({"x": X})["y"], 2 * X)


def test_options_cut_and_fix_the_model():
    assert rabbet.compile(DOUBLE).inputs == (rabbet.Value("x", np.dtype("float32"), ("N", 3)),)
    assert rabbet.compile(DOUBLE, dims={"N": 5}).outputs[0].shape == (5, 3)
    assert rabbet.compile(DOUBLE, shapes={"x": [4, None]}).inputs[0].shape == (4, None)
    program = rabbet.compile(
        DOUBLE, inputs="y", outputs=["z"], threads=3, backend="cpu,portable", only_ops="Neg"
    )
    assert program.threads == 3
    assert_array_equal(program.run({"y": X})["z"], -X)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: rabbet.compile("absent.onnx"), FileNotFoundError, "absent.onnx"),
        (lambda: rabbet.compile(b"junk"), rabbet.InvalidError, "."),
        (lambda: rabbet.compile(3), TypeError, "a model is a path"),
        (lambda: rabbet.compile(DOUBLE, thread=2), TypeError, "no option 'thread'"),
        (lambda: rabbet.compile(DOUBLE, threads=-1), ValueError, "threads cannot be negative"),
        (lambda: rabbet.compile(DOUBLE, precision="int8"), ValueError, "'int8'"),
        (lambda: rabbet.compile(DOUBLE, exclude_nodes="nobody"), ValueError, "nobody"),
        (
            lambda: rabbet.compile(parse("g (string x) => (string y) { y = StringConcat(x, x) }")),
            NotImplementedError,
            ".",
        ),
        (
            lambda: rabbet.compile(DOUBLE, memory_limit=2**20).run({"x": floats(2**17, 3)}),
            MemoryError,
            "limit",
        ),
    ],
)
def test_errors(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize(
    ("inputs", "out", "message"),
    [
        ({}, None, "input 'x' has not been given"),
        ({"w": X}, None, "no input 'w'; it has 'x'"),
        ({"x": None}, None, "input 'x'"),
        ({"x": floats(2, 4)}, None, r"input 'x'.*\[2, 4\]"),
        ({"x": X.astype(np.int64)}, None, "expected float32, found int64"),
        ({"x": "text"}, None, "must hold numbers"),
        ({"x": [[1], [2, 3]]}, None, "input 'x'"),
        ({"x": X}, {"w": X}, "no output 'w'"),
        ({"x": X}, {"y": floats(1, 3)}, "output 'y'"),
        ({"x": X}, {"y": np.empty((2, 3))}, "output 'y'"),
        ({"x": X}, {"y": floats(3, 2).T}, "C-contiguous"),
    ],
)
def test_a_bad_run_is_refused_and_the_next_one_works(inputs, out, message):
    program = rabbet.compile(DOUBLE)
    program.run({"x": X})
    with pytest.raises(rabbet.InvalidError, match=message):
        program.run(inputs, out=out)
    assert_array_equal(program.run({"x": X})["y"], 2 * X)


def test_warnings_blame_the_caller_and_may_become_errors():
    with pytest.warns(RuntimeWarning, match="Conv") as caught:
        rabbet.compile(DOUBLE, exclude_ops=["Conv"])
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        rabbet.compile(DOUBLE, exclude_ops=["Conv"])


def test_inputs_are_converted():
    program = rabbet.compile(DOUBLE)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3)
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for value in (
        X.astype(float),
        X.astype(">f4"),
        X.astype(">f8"),
        np.asfortranarray(X),
        X.tolist(),
        unaligned,
        strided,
        Exporter(strided),
    ):
        assert_array_equal(program.run({"x": value})["y"], 2 * X)
    assert program.run({"x": X[:0]})["y"].shape == (0, 3)
    small = identity(np.zeros(1, np.int8))
    for value in (7, 7.0, [7], np.array([7])):
        assert small.run({"x": value})["y"].tolist() == [7]
    for value in (300, 1.5, np.array([-129])):
        with pytest.raises(rabbet.InvalidError, match="int8, which cannot hold the value"):
            small.run({"x": value})


@pytest.mark.parametrize("wrap", [np.asarray, Exporter, memoryview])
def test_dense_inputs_are_not_copied(wrap):
    x = X.copy()
    session = rabbet.compile(DOUBLE).session()
    first = session.run({"x": wrap(x)})
    x += 1
    assert_array_equal(session.run({})["y"], 2 * x)
    assert_array_equal(first["y"], 2 * X)


def test_a_program_lets_go_of_its_inputs():
    program, x = rabbet.compile(DOUBLE), X.copy()
    program.run({"x": x}, out={"y": (y := np.empty_like(x))})
    references = [weakref.ref(x), weakref.ref(y)]
    del x, y
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("wrap", [np.asarray, Exporter])
def test_outputs_go_to_the_callers_arrays_for_one_run(wrap):
    program, y = rabbet.compile(DOUBLE), np.empty_like(X)
    given = wrap(y)
    outputs = program.run({"x": X}, out={"y": given})
    program.run({"x": X + 1})
    assert outputs["y"] is given
    assert_array_equal([y, outputs["z"]], [2 * X, -2 * X])


@pytest.mark.parametrize("name", ["bool", "float16", "uint64", "bfloat16", "float8_e5m2", "int4", "uint2"])
@pytest.mark.parametrize("shape", [(), (0,), (3, 3)])
def test_types(name, shape):
    x = np.resize([1, 0, 3, 2], shape).astype(getattr(ml_dtypes, name, name))
    y = identity(x).run({"x": x})["y"]
    assert (y.dtype, y.shape, y.tolist(), y.flags.writeable) == (x.dtype, shape, x.tolist(), True)


def test_narrow_types_hold_the_values_that_the_engine_sees():
    program = rabbet.compile(parse("g (int4[3] x) => (float[3] y) { y = Cast<to = 1>(x) }"))
    assert program.run({"x": np.array([-8, 7, -1], ml_dtypes.int4)})["y"].tolist() == [-8, 7, -1]


def test_sequences_and_optionals():
    program = rabbet.compile(
        parse("""g (seq(float[N]) items, optional(float[1]) maybe) => (seq(float[N]) rest, bool has) {
            rest = SequenceErase(items)
            has = OptionalHasElement(maybe) }""")
    )
    items = [floats(2), floats(5), floats(1)]
    outputs = program.run({"items": items, "maybe": floats(1)})
    assert [item.tolist() for item in outputs["rest"]] == [item.tolist() for item in items[:2]]
    assert outputs["has"]
    assert not program.run({"items": items})["has"]
    assert not program.run({"items": items, "maybe": None})["has"]


def test_a_session_carries_outputs_and_outlives_its_program():
    session = rabbet.compile(TOTAL).session(carry={"next": "total"})
    gc.collect()
    totals = [session.run({"x": [1, 2]})["next"] for _ in range(3)]
    assert_array_equal(totals, [[1, 2], [2, 4], [3, 6]])
    assert session.run({"total": [10, 10]})["next"].tolist() == [11, 12]
    session.reset()
    assert session.run({})["next"].tolist() == [1, 2]


def test_an_input_that_is_carried_unchanged_does_not_follow_the_callers_array():
    delay = parse(
        "g (float[2] x, float[2] last) => (float[2] y, float[2] next) { y = Neg(last) next = Identity(x) }"
    )
    session, x = rabbet.compile(delay).session(carry={"next": "last"}), np.ones(2, np.float32)
    session.run({"x": x})
    x += 1
    assert session.run({"x": x})["y"].tolist() == [-1, -1]


def test_threads_share_a_program():
    program = rabbet.compile(COUNT)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: program.run({"n": n})["total"], range(200))) == list(range(200))


@contextmanager
def interrupts(handler):
    """Python code on another thread sends them, which it could not do if a run held the GIL."""
    stop = threading.Event()

    def send():
        while not stop.wait(0.02):
            os.kill(os.getpid(), signal.SIGINT)

    former, sender = (
        signal.signal(signal.SIGINT, lambda *_: stop.is_set() or handler(stop)),
        threading.Thread(target=send),
    )
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()
        signal.signal(signal.SIGINT, former)


def test_ctrl_c_stops_a_run_unless_the_handler_lets_it_go_on():
    session = rabbet.compile(COUNT).session()
    refusals = []

    def handler(stop):
        try:
            session.reset()
        except rabbet.InvalidError as error:
            refusals.append(str(error))
        if len(refusals) == 2:
            stop.set()
            raise KeyboardInterrupt

    with interrupts(handler), pytest.raises(KeyboardInterrupt):
        session.run(FOREVER)
    assert "is in a run" in refusals[0]
    assert session.run({"n": 3})["total"] == 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_program_whose_threads_have_started_survives_a_fork():
    model, x, expected = dense_layer()
    program = rabbet.compile(model, threads=2)
    program.run({"x": x})
    if (child := os.fork()) == 0:
        is_right = False
        try:
            is_right = np.allclose(program.run({"x": x})["y"], expected, atol=1e-3)
        finally:
            os._exit(not is_right)
    assert os.waitpid(child, 0)[1] == 0


def test_a_pickle_needs_none_of_the_models_files(tmp_path):
    model, x, expected = dense_layer()
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True)
    data = pickle.dumps(rabbet.compile(tmp_path / "m.onnx", threads=3, exclude_ops="MatMul"))
    for path in tmp_path.iterdir():
        path.unlink()
    program = pickle.loads(pickle.dumps(pickle.loads(data)))
    assert program.threads == 3
    assert_allclose(program.run({"x": x})["y"], expected, atol=1e-3)


def test_convert_and_build(tmp_path):
    rabbet.convert(DOUBLE, tmp_path / "m.onnx", optimize=True, opset=18, outputs="y")
    assert onnx.load(tmp_path / "m.onnx").opset_import[0].version == 18
    rabbet.build(tmp_path / "m.onnx", tmp_path / "m.engine", portable=True)
    assert not (tmp_path / "m.engine").read_bytes().startswith(b"\x08")
    assert_array_equal(list(rabbet.compile(tmp_path / "m.engine").run({"x": X}).values()), [2 * X])


def test_convert_with_the_channels_last(tmp_path):
    rabbet.convert(
        Path(__file__).parents[2] / "examples/digits/digits.onnx", tmp_path / "m.tflite", channels_last=True
    )
    assert rabbet.compile(tmp_path / "m.tflite").inputs[0].shape[1:] == (8, 8, 1)


def test_a_size_is_a_number():
    with pytest.raises(TypeError, match="memory_limit is a number"):
        rabbet.compile(DOUBLE, memory_limit="512M")


def test_it_needs_only_numpy():
    script = """if True:
        import sys
        sys.modules.update(onnx=None, ml_dtypes=None, ray=None)
        import rabbet
        rabbet.compile(sys.stdin.buffer.read()).run({"x": 1})"""
    model = parse("g (float x) => (bfloat16 y) { y = Cast<to = 16>(x) }").SerializeToString()
    environment = os.environ | {"PYTHONPATH": str(Path(rabbet.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", script], input=model, env=environment, capture_output=True)
    assert b"UnsupportedError: NumPy has no type bfloat16; `pip install ml_dtypes`" in done.stderr
