"""The CUDA back end's planner and kernels. They run on the host's stand-in for a device (see tests/cuda),
unless RABBET_BACKEND is cuda."""

import ctypes
import os

import numpy as np
import pytest
from binding import BUILD, DEVICE_FAILED, Program, RabbetError, api
from conformance import CASES, assert_close, check_case, convolve, dense, inner, make
from onnx import TensorProto

ON_GPU = os.environ.get("RABBET_BACKEND") == "cuda"
BACKEND = "cuda" if ON_GPU else BUILD / "tests/cuda/libcuda_on_host.so"
pytestmark = pytest.mark.skipif(not (ON_GPU or BACKEND.exists()), reason="the CUDA toolkit was not found")
only_on_host = pytest.mark.skipif(ON_GPU, reason="it needs the stand-in")

PRODUCT, CONVOLUTION = "cublas product", "cudnn convolution"
# What the fusions leave in fp16, besides copies and chains that only convert.
LAUNCHES = {
    "broadcasting": ["elementwise"],
    "gathering": ["elementwise", "gather", "gather"],
    "layer_norms": ["elementwise", "normalize", "normalize"],
    "perceptron": [PRODUCT, "elementwise", PRODUCT, PRODUCT],
    "residual_block": ["unfold", PRODUCT, "pool", CONVOLUTION, CONVOLUTION, "reduce"],
    "inverted_block": [PRODUCT, "depthwise by 1", "depthwise by 1"],
    "self_attention": [PRODUCT, "cudnn attention"],
}


@pytest.fixture(autouse=True)
def environment(tmp_path_factory, worker_id, monkeypatch):
    """The libraries are preferred, and there is one cache for the whole run, so that less is compiled."""
    folder = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder if worker_id == "master" else folder.parent))
    monkeypatch.setenv("RABBET_CUDA_METHOD", "cu")


def launches(build, precision="fp16", **options):
    timings = check_case(build, BACKEND, precision, **options)
    assert {timing.backend for timing in timings} == {"cuda"}
    return [timing.kernel for timing in timings if timing.nodes and timing.kernel != "copy"]


def chain(f):
    return [f.Relu(inner(f, "batch", 8) * f.weights(8))]


def layers(f):
    """Ragged against every tile, and deeper than the ring of stages."""
    x = f.Clip(convolve(f, f.input(1, 48, 7, 5), 48, 40, 3, 3, pads=[1, 2, 1, 0], strides=[2, 1]), 0.0, 2.0)
    return [f.Gelu(convolve(f, x, 40, 40, 1, 1)) + x]


# ---- What is launched ----


@pytest.mark.parametrize("name", CASES)
def test_cases_in_fp16(name):
    kernels = launches(CASES[name])
    assert kernels == LAUNCHES.get(name, kernels)


@pytest.mark.parametrize("name", ["residual_block", "inverted_block", "masked_attention", "causal_attention"])
def test_cases_in_fp32(name):
    assert not any("tiled" in kernel for kernel in launches(CASES[name], "fp32"))


def test_a_mask_stays_finite_in_bf16():
    assert "tiled attention" in launches(CASES["masked_attention"], "bf16")


def test_a_model_of_float16():
    assert launches(lambda f: [f.Relu(dense(f, f.input(3, 8), 8, 8))], dtype=np.float16) == [PRODUCT]


@pytest.mark.parametrize("tile", ["128x64", "128x32", "64x64", "32x32", "16x32"])
def test_each_tiling(tile, monkeypatch):
    monkeypatch.setenv("RABBET_CUDA_METHOD", f"tiled {tile}")
    assert launches(layers, "bf16" if tile == "64x64" else "fp16") == [f"tiled {tile}"] * 2


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("inverted_block", "depthwise by 4"),
        ("self_attention", "tiled attention"),
        ("batched_products", "direct"),
    ],
)
def test_other_methods(name, method, monkeypatch):
    monkeypatch.setenv("RABBET_CUDA_METHOD", method)
    assert method in launches(CASES[name])


@only_on_host
def test_what_the_libraries_refuse_runs_directly(monkeypatch, tmp_path):
    monkeypatch.setenv("HOST_DEVICE_FAILS", "library")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert launches(lambda f: [f.Relu(convolve(f, f.input(1, 8, 5, 4), 8, 6, 2, 3, group=2))], "fp32") == [
        "direct"
    ]


def test_the_lowest_float_survives_being_held_narrow():
    def build(f):
        scores = dense(f, f.input(2, 8), 8, 8) + np.array([[0], [-3.4e38]], np.float32)
        return [f.Softmax(scores), f.Sign(scores * 0.0)]

    model, feeds = make(build)
    assert all(np.isfinite(y).all() for y in Program(model, BACKEND, precision="fp16").run(feeds).values())


def test_what_it_does_not_take_runs_on_the_host():
    def build(f):
        sums = f.CumSum(chain(f)[0], np.int64(1))
        wide = f.Sqrt(f.Cast(f.Relu(f.Neg(sums) * f.weights(8)), to=TensorProto.DOUBLE))
        return [wide]

    steps = [(step.backend, step.kernel) for step in check_case(build, BACKEND) if step.nodes]
    gpu = ("cuda", "elementwise")
    assert steps == [gpu, ("portable", "CumSum"), gpu, ("portable", "Cast"), ("portable", "Sqrt")]


# ---- Memory ----


class OnDevice:
    """An array that DLPack says is on a GPU, which the stand-in can believe."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int32), ctypes.py_object, ctypes.c_char_p)
        open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")[2] = 2
        return capsule


def test_device_tensors_that_move_and_are_not_aligned():
    model, _ = make(chain)
    program, reference = Program(model, BACKEND), Program(model, "portable")
    numbers = np.random.default_rng(0).standard_normal(200, np.float32)
    if ON_GPU:
        torch = pytest.importorskip("torch")
        memory, export = torch.from_numpy(numbers).cuda(), lambda tensor: tensor
    else:
        memory, export = numbers, OnDevice
    for start in [0, 4, 0, 4, 4, 1, 2, *range(8, 60, 4), 0, 0]:
        program.bind_dlpack("input0", export(memory[start : start + 16].reshape(2, 8)))
        program.bind_dlpack(model.graph.output[0].name, export(memory[181:197].reshape(2, 8)), is_output=True)
        api.session_run(program.session)
        (expected,) = reference.run({"input0": numbers[start : start + 16].reshape(2, 8)}).values()
        np.testing.assert_array_equal(memory[181:197].tolist(), expected.ravel())


def test_copies_longer_than_the_staging_buffer():
    check_case(lambda f: [f.Relu(inner(f, 90001, 8) * f.weights(8))], BACKEND)


def test_the_workspace_limit_holds():
    model, feeds = make(CASES["perceptron"])
    assert launches(CASES["perceptron"], workspace_limit=1 << 20) == LAUNCHES["perceptron"]
    with pytest.raises(RabbetError, match="the limit is 2000"):
        Program(model, BACKEND, precision="fp16", workspace_limit=2000).run(feeds)
    program = Program(model, f"{BACKEND},cpu", precision="fp16", workspace_limit=2000)
    assert_close(program.run(feeds), Program(model, "portable").run(feeds), 1e-4)
    assert len(program.warnings) == 1


# ---- Failures ----


@only_on_host
@pytest.mark.parametrize("call", ["allocate", "compile", "launch"])
def test_a_failing_device_gives_one_warning_or_else_an_error(call, monkeypatch, tmp_path):
    monkeypatch.setenv("HOST_DEVICE_FAILS", call)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, feeds = make(chain)
    program = Program(model, f"{BACKEND},cpu")
    assert_close(program.run(feeds), Program(model, "portable").run(feeds), 1e-4)
    assert [f"{call} was asked to fail" in warning for warning in program.warnings] == [True]
    with pytest.raises(RabbetError, match=f"{call} was asked to fail"):
        Program(model, BACKEND).run(feeds)


@pytest.mark.parametrize("index", [7, -8])
def test_a_bad_index_is_named(index):
    model, feeds = make(CASES["gathering"])
    with pytest.raises(RabbetError, match=f"index {index} is out of range for an axis of length 7"):
        Program(model, BACKEND, precision="fp16").run(feeds | {"input0": np.full((2, 5), -index)})


@only_on_host
def test_the_cache_is_used_unless_it_is_damaged(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    check_case(chain, BACKEND)
    monkeypatch.setenv("HOST_DEVICE_FAILS", "compile")
    check_case(chain, BACKEND)
    (entry,) = (tmp_path / "rabbet/cuda").iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    with pytest.raises(RabbetError, match="compile was asked to fail"):
        check_case(chain, BACKEND)


@pytest.mark.skipif(ON_GPU or os.path.exists("/dev/nvidiactl"), reason="there is a driver")
def test_the_real_module_explains_that_there_is_no_driver():
    model, _ = make(chain)
    assert Program(model, "cuda,cpu").warnings == [
        "cannot use the back end 'cuda': no NVIDIA driver is installed"
    ]
    with pytest.raises(RabbetError, match="no NVIDIA driver") as caught:
        Program(model, "cuda")
    assert caught.value.status == DEVICE_FAILED
