"""Series of layers that the CPU back end runs in bands of rows."""

import numpy as np
import pytest
from binding import Program
from cpu_cases import check_nodes
from onnx.helper import make_node
from oracle import floats, make_model


class Network:
    def __init__(self, x):
        self.feeds, self.nodes, self.constants = {"x": x}, [], {}

    def add(self, op, *inputs, **attributes):
        self.nodes.append(make_node(op, list(inputs), [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, *shape):
        name = f"c{len(self.constants)}"
        values = floats(*shape, seed=len(self.constants)) / np.sqrt(np.prod(shape[1:]))
        self.constants[name] = values.astype(np.float32)
        return name

    def convolve(self, x, channels, filters, kernel=1, group=1, **attributes):
        attributes.setdefault("pads", [kernel // 2] * 4)
        w = self.constant(filters, channels // group, kernel, kernel)
        return self.add("Conv", x, w, self.constant(filters), group=group, **attributes)

    def check(self, output):
        """Returns the kernels of a run on one thread."""
        check_nodes(self.nodes, self.feeds, None, self.constants, [output], atol=3e-5)
        model = make_model(self.nodes, self.feeds, [output], self.constants)
        kernels = [timing.kernel for timing in Program(model, threads=1).profile(self.feeds)]
        return [kernel for kernel in kernels if kernel not in ("transpose", "view")]


@pytest.mark.parametrize(
    "window",
    [
        {"kernel": 3, "strides": [2, 2]},
        {"kernel": 5},
        {"kernel": 3, "dilations": [3, 2]},
        {"kernel": 2, "strides": [3, 1]},
        {"kernel": 3, "pads": [7, 0, 6, 1]},
    ],
)
def test_inverted_block(window):
    net = Network(floats(2, 6, 75, 41))
    wide = net.add("HardSwish", net.convolve("x", 6, 90))
    wide = net.add("Relu", net.convolve(wide, 90, 90, group=90, **window))
    assert net.check(net.convolve(wide, 90, 20))[0] == "bands"


def test_a_block_that_narrows_to_a_column():
    net = Network(floats(1, 6, 3000, 3))
    column = net.convolve("x", 6, 90, 3, pads=[0] * 4)
    column = net.add("Conv", column, net.constant(90, 1, 3, 1), group=90)
    net.check(net.add("MaxPool", net.convolve(column, 90, 64), kernel_shape=[2, 1], strides=[2, 1]))


def test_residuals_inside_and_after_a_block():
    net = Network(floats(1, 40, 100, 50))
    x = net.add("Abs", "x")
    y = net.add("Add", net.convolve(x, 40, 40), x)
    y = net.add("Add", net.add("Relu", net.convolve(y, 40, 40, 3, group=10)), x)
    assert "bands" in net.check(net.add("Add", net.convolve(y, 40, 40), x))


@pytest.mark.parametrize(
    ("pool", "kernel", "dilation"),
    [("MaxPool", 3, 1), ("MaxPool", 3, 2), ("AveragePool", 3, 1), ("MaxPool", 8, 1)],
)
def test_first_layer_and_its_pool(pool, kernel, dilation):
    net = Network(floats(2, 3, 171, 166))
    y = net.add("Relu", net.convolve("x", 3, 24, 7, strides=[2, 2]))
    window = {"kernel_shape": [kernel] * 2, "strides": [2, 2], "pads": [1] * 4, "dilations": [dilation] * 2}
    assert net.check(net.add(pool, y, ceil_mode=1, **window)) == ["bands"]


def test_depthwise_multiplier():
    net = Network(floats(1, 20, 90, 40))
    assert net.check(net.convolve(net.convolve("x", 20, 60, 3, group=20), 60, 9)) == ["bands"]


@pytest.mark.parametrize("size", [(5, 6), (70, 45)])
def test_squeeze_and_excite(size):
    net = Network(floats(2, 8, *size))
    wide = net.add("Relu", net.convolve(net.convolve("x", 8, 52), 52, 52, 3, group=52))
    squeezed = net.add("Relu", net.convolve(net.add("GlobalAveragePool", wide), 52, 4))
    gate = net.add("Sigmoid", net.convolve(squeezed, 4, 52))
    kernels = net.check(net.convolve(net.add("Mul", gate, wide), 52, 17))
    assert "average pool" not in kernels
    assert size == (5, 6) or kernels == ["bands", "pointwise", "pointwise", "bands"]


@pytest.mark.parametrize("activates_first", [False, True])
def test_the_tail_of_a_transposed_convolution(activates_first):
    net = Network(floats(2, 12, 20, 17))
    skip = net.add("ConvTranspose", "x", net.constant(12, 40, 2, 2), strides=[2, 2])
    y = net.add("ConvTranspose", "x", net.constant(12, 40, 4, 4), strides=[2, 2], pads=[1] * 4)
    y = (
        net.add("Add", net.add("Elu", y), skip)
        if activates_first
        else net.add("Elu", net.add("Add", y, skip))
    )
    assert net.check(y)[:2] == ["transposed convolution"] * 2
