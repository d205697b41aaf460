"""The package in the place of ONNX Runtime, and as an onnx.backend."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import helper, parser
from oracle import floats

import rabbet

MODEL = parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21], producer_name: "me", domain: "org.example", model_version: 300,
     doc_string: "Doubles.", metadata_props: ["names": "{0: 'café'}", "empty": ""]>
    g (float[N, 3] x) => (float[N, 3] y, double[N, 3] z) { y = Add(x, x) z = Cast<to = 11>(y) }""")
X = floats(2, 3)


def observe(runtime, source):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("N", 2)
    session = runtime.InferenceSession(source, sess_options=options, providers=[("CPUExecutionProvider", {})])
    about = session.get_modelmeta()
    return (
        [(value.name, value.type, value.shape) for value in session.get_inputs() + session.get_outputs()],
        [
            [(y.dtype, y.tolist()) for y in session.run(names, {"x": X})]
            for names in (None, [], ["z"], ["z", "y"])
        ],
        (about.producer_name, about.domain, about.description, about.version, about.custom_metadata_map),
        session.get_providers(),
    )


def test_one_script_sees_the_same_in_both(tmp_path):
    data = MODEL.SerializeToString()
    (tmp_path / "m.onnx").write_bytes(data)
    for source in (data, tmp_path / "m.onnx"):
        assert observe(rabbet.onnxruntime, source) == observe(onnxruntime, source)


def test_a_missing_provider_warns_and_an_unknown_output_is_refused():
    with pytest.warns(RuntimeWarning, match="CoreMLExecutionProvider is not available"):
        session = rabbet.InferenceSession(MODEL, onnxruntime.SessionOptions(), ["CoreMLExecutionProvider"])
    assert session.get_inputs()[0].shape == ["N", 3]
    with pytest.raises(rabbet.InvalidError, match="no output 'w'; it has 'y', 'z'"):
        session.run(["w"], {"x": X})


def test_the_onnx_backend():
    assert rabbet.backend.supports_device("CPU")
    assert rabbet.backend.is_compatible(MODEL)
    for inputs in ([X], X, {"x": X}):
        outputs = rabbet.backend.prepare(MODEL).run(inputs)
        assert_array_equal([outputs[0], outputs["z"]], [2 * X, 2 * X])
    assert_array_equal(rabbet.backend.run_model(MODEL, [X])[0], 2 * X)
    clip = helper.make_node("Clip", ["x", "", "max"], ["y"])
    assert_array_equal(rabbet.backend.run_node(clip, [X, np.float32(0)])[0], np.minimum(X, 0))
