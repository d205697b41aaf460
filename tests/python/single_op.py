"""One node on the portable kernels, for the cases that ONNX Runtime cannot judge."""

import numpy as np
import pytest
from binding import Program, RabbetError
from onnx import helper
from onnx.reference import ReferenceEvaluator
from oracle import make_model


def single_node(op, inputs, outputs, attributes):
    names = ["" if array is None else f"x{slot}" for slot, array in enumerate(inputs)]
    feeds = {name: array for name, array in zip(names, inputs, strict=True) if name}
    results = [f"y{port}" for port in range(outputs)]
    return make_model([helper.make_node(op, names, results, **attributes)], feeds, results, opset=24), feeds


def run_op(op, *inputs, outputs=1, **attributes):
    model, feeds = single_node(op, inputs, outputs, attributes)
    results = Program(model, backend="portable").run(feeds)
    return [results[output.name] for output in model.graph.output]


def check_reference(op, *inputs, outputs=1, tolerance=1e-5, **attributes):
    model, feeds = single_node(op, inputs, outputs, attributes)
    expected = ReferenceEvaluator(model).run(None, feeds)
    for found, wanted in zip(run_op(op, *inputs, outputs=outputs, **attributes), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, strict=True)


def check_refused(mention, op, *inputs, **attributes):
    with pytest.raises(RabbetError, match=mention):
        run_op(op, *inputs, **attributes)
