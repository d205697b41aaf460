"""Checks that the CPU back end takes a model, and gets it right on each instruction set."""

import os
from unittest import mock

from binding import Program
from oracle import assert_outputs, expected_outputs, make_model, op_model

# The best that the machine has comes first. Three threads make uneven shares.
SETTINGS = [({}, 3), ({"RABBET_ISA": "avx2"}, 2), ({"RABBET_ISA": "scalar"}, 1)]


def check_cpu(build, feeds, kernels=None, expected=None, atol=1e-5):
    """`build(open_dims)` makes the model. With static shapes, it must run as just these kernels."""
    expected = expected or expected_outputs(build(False), feeds)
    for open_dims in (True, False):
        model = build(open_dims)
        for environment, threads in SETTINGS:
            with mock.patch.dict(os.environ, environment):
                program = Program(model, "cpu", threads)
            assert_outputs(program.run(feeds), expected, atol=atol, context=f"{environment} {open_dims=}")
            assert program.warnings == []
    if kernels is not None:
        steps = [(timing.backend, timing.kernel) for timing in program.profile(feeds)]
        assert steps == [("cpu", kernel) for kernel in kernels]


def check_nodes(nodes, feeds, kernels=None, constants=None, outputs=("y",), opset=23, **keywords):
    def build(open_dims):
        return make_model(nodes, feeds, list(outputs), constants, opset, open_dims)

    check_cpu(build, feeds, kernels, **keywords)


def check_node(kernel, op, *operands, oracle="onnxruntime", atol=1e-5, opset=23, **keywords):
    """The portable kernels are the oracle for what ONNX Runtime refuses."""

    def build(open_dims):
        return op_model(op, *operands, open_dims=open_dims, opset=opset, **keywords)[0]

    model, feeds = op_model(op, *operands, opset=opset, **keywords)
    expected = Program(model, "portable").run(feeds) if oracle == "portable" else None
    check_cpu(build, feeds, kernel and [kernel], expected, atol)
