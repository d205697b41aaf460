"""Builds small ONNX models, and checks Rabbet's answers against ONNX Runtime's."""

import zlib
from dataclasses import dataclass

import numpy as np
import onnxruntime
from binding import Program
from onnx import helper, numpy_helper

onnxruntime.disable_telemetry_events()

BACKENDS = ("portable", "cpu")
IR_VERSION = 11


def floats(*shape, seed=0, dtype=np.float32):
    """Normally distributed, and the same for the same shape and seed."""
    generator = np.random.default_rng([seed, zlib.crc32(repr(tuple(map(int, shape))).encode())])
    return np.asarray(generator.standard_normal(shape)).astype(dtype)


def declare(name, array, open_dims=False):
    array = np.asarray(array)
    shape = [f"{name}_{axis}" for axis in range(array.ndim)] if open_dims else array.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def make_model(nodes, inputs, outputs, constants=None, opset=21, open_dims=False):
    """`inputs` and `constants` map names to arrays, and `outputs` are names."""
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, array, open_dims) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()],
    )
    domains = sorted({node.domain for node in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def expected_outputs(model, feeds, threads=1):
    # With its optimizations on, ONNX Runtime gets some valid models wrong.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    serialized = model if isinstance(model, bytes) else model.SerializeToString()
    session = onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
    given = {name: value for name, value in feeds.items() if value is not None}
    results = session.run(
        None, {name: v if isinstance(v, list) else np.asarray(v) for name, v in given.items()}
    )
    return {output.name: result for output, result in zip(session.get_outputs(), results, strict=True)}


def assert_value(have, want, rtol, atol, where):
    if have is None or want is None:
        assert have is want, where
    elif isinstance(have, list):
        assert isinstance(want, list), where
        for have_item, want_item in zip(have, want, strict=True):
            assert_value(have_item, want_item, rtol, atol, where)
    else:
        want = np.asarray(want)
        assert (have.dtype, have.shape) == (want.dtype, want.shape), where
        if want.dtype.kind in "iub":
            np.testing.assert_array_equal(have, want, err_msg=where)
        else:
            np.testing.assert_allclose(have.astype(float), want.astype(float), rtol, atol, err_msg=where)


def assert_outputs(got, expected, rtol=1e-4, atol=1e-5, context=""):
    assert list(got) == list(expected), context
    for name, want in expected.items():
        assert_value(got[name], want, rtol, atol, f"{context} output {name}")


def check_model(model, feeds, expected=None, rtol=1e-4, atol=1e-5, backends=BACKENDS):
    """Returns the last back end's program. `expected` replaces ONNX Runtime's answers."""
    expected = expected or expected_outputs(model, feeds)
    for backend in backends:
        program = Program(model, backend)
        assert_outputs(program.run(feeds), expected, rtol, atol, backend)
        assert program.warnings == []
    return program


@dataclass
class Constant:
    array: np.ndarray


def constant(array, dtype=None):
    """Marks an operand of check_op as an initializer."""
    return Constant(np.asarray(array, dtype))


def op_model(op, *operands, outputs=1, opset=21, domain="", open_dims=False, **attributes):
    """A model of one node, and its feeds. An operand is an array, a constant(), or None to omit it."""
    names = ["" if operand is None else f"x{slot}" for slot, operand in enumerate(operands)]
    named = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    constants = {name: operand.array for name, operand in named.items() if isinstance(operand, Constant)}
    feeds = {name: np.asarray(operand) for name, operand in named.items() if name not in constants}
    results = [f"y{port}" for port in range(outputs)]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    return make_model([node], feeds, results, constants, opset, open_dims), feeds


def check_op(op, *operands, expected=None, rtol=1e-4, atol=1e-5, **keywords):
    """Checks one node with static and with open dimensions. `expected` is an array or a list of them."""
    model, feeds = op_model(op, *operands, **keywords)
    if expected is None:
        expected = expected_outputs(model, feeds)
    else:
        results = expected if isinstance(expected, list) else [expected]
        expected = {f"y{port}": result for port, result in enumerate(results)}
    check_model(op_model(op, *operands, open_dims=True, **keywords)[0], feeds, expected, rtol, atol)
    return check_model(model, feeds, expected, rtol, atol)
