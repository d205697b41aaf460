"""TensorLists in TFLite files. LiteRT has no kernels for Flex ops, so the answers are NumPy's."""

import numpy as np
import onnx
import onnxruntime
import pytest
from binding import Program, RabbetError
from command_line import rabbet
from flatbuffers import flexbuffers
from litert import Net, Subgraph, Tensor, check_net, fed, fixed, ints, options
from oracle import floats

X = floats(4, 2, 3)
LIST = Tensor("VARIANT")
INTEGER = Tensor(np.int32)


def scalar(number):
    return fixed(number, np.int32)


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def flex(graph, name, *operands, results=LIST, resizes=False):
    """The NodeDef says that the items are float32."""
    attributes = {b"element_dtype": b"\x30\x01", b"resize_if_index_out_of_bounds": bytes([0x28, resizes])}
    node = field(2, name.encode()) + b"".join(
        field(5, field(1, k) + field(2, v)) for k, v in attributes.items()
    )
    custom = flexbuffers.Dumps([name, node.decode()])
    return graph.op(f"Flex{name}", *operands, results=results, custom=bytes(custom))


def stack(graph, items, shape=None):
    return flex(graph, "TensorListStack", items, shape or scalar(-1), results=Tensor())


@pytest.mark.parametrize("shape", [scalar(-1), ints(-1, 3), ints(2, 3)])
def test_items_that_were_never_set_are_zeros(shape):
    net = Net()
    main = net.main
    empty = flex(main, "TensorListReserve", shape, np.int32(3))
    items = flex(main, "TensorListSetItem", empty, np.int32(1), X[0])
    longer = flex(main, "TensorListSetItem", items, np.int32(4), X[1], resizes=True)
    unset = flex(main, "TensorListGetItem", empty, scalar(2), ints(2, 3), results=Tensor())
    main.give(stack(main, items, shape), stack(main, longer), unset, stack(main, empty, ints(2, 3)))
    zeros = np.zeros_like(X[0])
    expected = np.stack([zeros, X[0], zeros, zeros, X[1]])
    check_net(net, expected=[expected[:3], expected, zeros, np.stack([zeros] * 3)])


def test_reading():
    net = Net()
    main = net.main
    items = flex(main, "TensorListFromTensor", X, ints(2, 3))
    main.give(
        flex(main, "TensorListGetItem", items, np.int32(2), ints(-1, 3), results=Tensor()),
        flex(main, "TensorListGather", items, np.int32([3, 0]), ints(2, 3), results=Tensor()),
        flex(main, "TensorListLength", items, results=INTEGER),
        flex(main, "TensorListElementShape", items, results=INTEGER),
        *flex(main, "TensorListConcat", items, results=[Tensor(), Tensor(np.int64)]),
    )
    check_net(
        net,
        expected=[
            X[2],
            X[[3, 0]],
            np.array(4, np.int32),
            np.int32([2, 3]),
            X.reshape(8, 3),
            np.int64([2] * 4),
        ],
    )


def test_changing():
    net = Net()
    main = net.main
    items = flex(main, "EmptyTensorList", scalar(-1), scalar(-1))
    for item in X:
        items = flex(main, "TensorListPushBack", items, item)
    rest, last = flex(main, "TensorListPopBack", items, scalar(-1), results=[LIST, Tensor()])
    lists = [
        rest,
        flex(main, "TensorListResize", items, np.int32(2)),
        flex(main, "TensorListScatterV2", X, np.int32([3, 2, 1, 0]), scalar(-1), scalar(5)),
        flex(main, "TensorListScatterIntoExistingList", rest, X[:2], np.int32([3, 0])),
        flex(main, "TensorListSplit", X, scalar(-1), np.int64([2, 2])),
    ]
    main.give(last, *(stack(main, each) for each in lists))
    scattered = np.concatenate([X[::-1], X[:1] * 0])
    check_net(net, expected=[X[3], X[:3], X[:2], scattered, X[[1, 1, 2, 0]], X.reshape(2, 2, 2, 3)])


def test_litert_names_the_type_in_one_byte():
    net = Net()
    op = net.main.op
    items = op("TensorListReserve", scalar(-1), scalar(1), results=LIST, custom=b"\x02")
    items = op("TensorListSetItem", items, scalar(1), np.int32(7), results=LIST, custom=b"")
    net.main.give(op("TensorListStack", items, scalar(-1), results=INTEGER, custom=b""))
    check_net(net, expected=[np.int32([0, 7])])


def test_the_other_ops_of_litert():
    net = Net()

    def op(name, *operands, results=LIST):
        return net.main.op(f"TensorList{name}", *operands, results=results, custom=b"")

    items = op("PushBack", op("FromTensor", X[:3], ints(2, 3)), X[3])
    rest, last = op("PopBack", items, scalar(-1), results=[LIST, Tensor()])
    item = op("GetItem", rest, np.int32(1), scalar(-1), results=Tensor())
    net.main.give(last, item, op("Length", rest, results=INTEGER), op("ElementShape", rest, results=INTEGER))
    check_net(net, expected=[X[3], X[1], np.array(3, np.int32), np.int32([2, 3])])


def test_scattering_and_joining():
    net = Net()
    items = flex(net.main, "TensorListScatter", X, np.int32([3, 2, 1, 0]), ints(-1, 3))
    operands = items, ints(-1, 3), fixed([], np.int64)
    net.main.give(*flex(net.main, "TensorListConcatV2", *operands, results=[Tensor(), Tensor(np.int64)]))
    check_net(net, expected=[X[::-1].reshape(8, 3), np.int64([2] * 4)])


def test_items_of_different_shapes_are_refused():
    net = Net()
    items = flex(net.main, "TensorListFromTensor", X, scalar(-1))
    net.main.give(stack(net.main, flex(net.main, "TensorListPushBack", items, X[0, :1])))
    with pytest.raises(RabbetError, match="TensorListPushBack"):
        Program(net.serialize()).run(net.main.feeds)


def carried(graph):
    types = [(np.int32, ()), (np.int32, ()), (np.float32, (2, 3)), ("VARIANT", ()), ("VARIANT", ())]
    return [graph.tensor(Tensor(dtype, shape, np.zeros(0))) for dtype, shape in types]


def running_sums(shape, trips, first=0, style="set", length=4):
    """A WHILE that writes the running sums of X into a list, as a recurrent layer writes its results."""
    net = Net()
    main, condition, body = net.main, Subgraph(net), Subgraph(net)
    step, limit, *_ = carried(condition)
    condition.give(condition.op("LESS", step, limit, results=Tensor(np.bool_)))
    step, limit, total, inputs, sums = carried(body)
    if style == "read back":
        previous = body.op("SUB", step, scalar(1), results=INTEGER)
        total = flex(body, "TensorListGetItem", sums, previous, ints(2, 3), results=Tensor())
    total = body.op("ADD", total, flex(body, "TensorListGetItem", inputs, step, shape, results=Tensor()))
    if style == "push":
        sums = flex(body, "TensorListPushBack", sums, total)
    else:
        sums = flex(body, "TensorListSetItem", sums, step, total, resizes=style == "grow")
    body.give(body.op("ADD", step, scalar(1), results=INTEGER), limit, total, inputs, sums)
    inputs = flex(main, "TensorListFromTensor", fed(X, extras={"shapeSignature": [-1, -1, 3]}), shape)
    sums = flex(main, "TensorListReserve", shape, scalar(length))
    table = options("While", cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    operands = scalar(first), np.int32(trips), X[0] * 0, inputs, sums
    results = main.op("WHILE", *operands, results=[INTEGER, INTEGER, Tensor(), LIST, LIST], table=table)
    main.give(stack(main, results[4], ints(2, 3) if trips == 0 else shape))
    return net


def check_loop(net, expected, is_stacked, folder):
    """Also as ONNX, where it shows whether the body still copies the list on every trip."""
    check_net(net, expected=[expected])
    source, target = folder / "loop.tflite", folder / "loop.onnx"
    source.write_bytes(net.serialize())
    rabbet("convert", source, target, "--optimize")
    [loop] = [node for node in onnx.load(target).graph.node if node.op_type == "Loop"]
    body = loop.attribute[0].g
    results = {output.name for output in body.output}
    last_ops = {node.op_type for node in body.node if node.output[0] in results}
    assert last_ops.isdisjoint({"Concat", "ScatterND"}) == is_stacked
    [answer] = onnxruntime.InferenceSession(target).run(
        None, {k: np.asarray(v) for k, v in net.main.feeds.items()}
    )
    np.testing.assert_allclose(answer, expected, rtol=1e-6, strict=True)


SHAPES = [scalar(-1), ints(-1, 3), ints(2, 3)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("trips", "first", "style"),
    [(4, 0, "set"), (2, 0, "set"), (0, 0, "set"), (4, 1, "set"), (4, 1, "read back"), (2, 0, "grow")],
)
def test_a_loop_fills_a_list(shape, trips, first, style, tmp_path):
    expected = np.zeros_like(X)
    expected[first:trips] = np.cumsum(X[first:trips], 0)
    check_loop(running_sums(shape, trips, first, style), expected, first == 0, tmp_path)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("style", "length"), [("grow", 0), ("grow", 1), ("push", 0), ("push", 1)])
def test_a_loop_lengthens_a_list(shape, style, length, tmp_path):
    unset = np.zeros_like(X[: length if style == "push" else 0])
    expected = np.concatenate([unset, np.cumsum(X, 0)])
    check_loop(running_sums(shape, 4, 0, style, length), expected, True, tmp_path)


def test_a_list_of_one_is_its_item():
    net = Net()
    items = flex(net.main, "TensorListReserve", ints(-1, 3), scalar(1))
    net.main.give(stack(net.main, flex(net.main, "TensorListSetItem", items, scalar(0), X[0])))
    assert len(check_net(net, expected=[X[:1]]).ops()) == 1
