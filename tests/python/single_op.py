"""One node on the portable kernels, for the cases that ONNX Runtime cannot judge."""

import numpy as np
import pytest
from binding import Program, RabbetError
from onnx.reference import ReferenceEvaluator
from oracle import op_model


def run_op(op, *inputs, outputs=1, **attributes):
    model, feeds = op_model(op, *inputs, outputs=outputs, opset=24, **attributes)
    results = Program(model, backend="portable").run(feeds)
    return [results[output.name] for output in model.graph.output]


def check_reference(op, *inputs, outputs=1, tolerance=1e-5, **attributes):
    model, feeds = op_model(op, *inputs, outputs=outputs, opset=24, **attributes)
    expected = ReferenceEvaluator(model).run(None, feeds)
    for found, wanted in zip(run_op(op, *inputs, outputs=outputs, **attributes), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, strict=True)


def check_refused(mention, op, *inputs, **attributes):
    with pytest.raises(RabbetError, match=mention):
        run_op(op, *inputs, **attributes)
