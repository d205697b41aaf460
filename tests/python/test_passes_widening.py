"""float16 models run on the CPU back end's float32 engines."""

import numpy as np
from binding import Program
from onnx import TensorProto
from onnx.helper import make_node
from oracle import expected_outputs, floats, make_model

NODES = [
    make_node("Conv", ["x", "w", "b"], ["sums"], pads=[1] * 4),
    make_node("Relu", ["sums"], ["active"]),
    make_node("MaxPool", ["active"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
    make_node("Concat", ["pooled", "pooled"], ["y"], axis=1),
]


def test_casts_remain_only_at_the_edges():
    halves = {"x": floats(1, 40, 10, 12), "w": floats(48, 40, 3, 3) / 19, "b": floats(48)}
    halves = {name: values.astype(np.float16) for name, values in halves.items()}
    wide = {name: values.astype(np.float32) for name, values in halves.items()}
    feeds, wide_feeds = {"x": halves.pop("x")}, {"x": wide.pop("x")}
    model = make_model(NODES, feeds, ["y"], halves)
    program = Program(model)
    y = program.run(feeds)["y"]
    expected = expected_outputs(make_model(NODES, wide_feeds, ["y"], wide), wide_feeds)["y"]
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, expected, rtol=2**-11, atol=3e-5)
    assert program.ops().count("Cast") == 2
    assert {timing.backend for timing in program.profile(feeds)} == {"cpu"}
    assert "Cast" not in Program(model, "portable").ops()


def test_a_rounding_that_the_model_asks_for_stays():
    nodes = [
        make_node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
        make_node("MatMul", ["half", "w"], ["product"]),
        make_node("Cast", ["product"], ["y"], to=TensorProto.FLOAT),
    ]
    feeds = {"x": floats(3, 4)}
    model = make_model(nodes, feeds, ["y"], {"w": np.eye(4, dtype=np.float16)})
    np.testing.assert_array_equal(Program(model).run(feeds)["y"], feeds["x"].astype(np.float16))
