"""Reading, writing and cutting TFLite and Circle files."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from binding import Program
from circle_schema.v0_10.circle import Model as circle
from command_line import assert_same, outputs, rabbet, refusal, report
from flatbuffers import flexbuffers
from litert import LiteRT, Net, Subgraph, Tensor, check_net, fed, fixed, ints, op_net, options, parse, schema
from oracle import floats

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
X = floats(2, 4)


def save(net):
    Path("model.tflite").write_bytes(net.serialize())
    return "model.tflite"


def read(path):
    return Path(path).read_bytes()


def table(kind, **fields):
    result = getattr(schema, f"{kind}T")()
    vars(result).update(fields)
    return result


def tree(item):
    if isinstance(item, list | np.ndarray):
        return [tree(member) for member in item]
    return {name: tree(value) for name, value in vars(item).items()} if hasattr(item, "__dict__") else item


def like_x(name=None):
    return Tensor(shape=X.shape, name=name)


def sign(net, key, subgraph):
    inputs = [table("TensorMap", name="question", tensorIndex=subgraph.table.inputs[0])]
    results = [table("TensorMap", name="answer", tensorIndex=subgraph.table.outputs[0])]
    signature = table(
        "SignatureDef", signatureKey=key, subgraphIndex=subgraph.index, inputs=inputs, outputs=results
    )
    net.model.signatureDefs = [*(net.model.signatureDefs or []), signature]


def unary_subgraph(net, op):
    subgraph = Subgraph(net)
    subgraph.give(subgraph.op(op, X, results=like_x()))
    return subgraph


def rich_net():
    """Has control flow, quantization, two signatures and metadata."""
    net = Net()
    main = net.main
    sign_of = unary_subgraph(net, "NEG")
    branches = options("If", then_subgraph_index=unary_subgraph(net, "ABS").index, else_subgraph_index=1)
    small = main.op(
        "QUANTIZE", fed(X, name="x"), results=Tensor(np.int8, X.shape, scale=0.02, zero_point=3, name="q")
    )
    real = main.op("DEQUANTIZE", small, results=like_x("real"))
    dense = main.op("FULLY_CONNECTED", real, fixed(floats(4, 4)), None, results=like_x("dense"))
    main.give(main.op("IF", fixed([True]), dense, results=like_x("y"), table=branches))
    sign(net, "negate", sign_of)
    sign(net, "serving_default", main)
    net.model.metadata = [
        table("Metadata", name=name, buffer=net.add_buffer(b"1.5")) for name in ("note", "TFLITE_METADATA")
    ]
    return net


def counter_net():
    """y = |x| + what y was before, beginning with ones."""
    net = Net()
    name = options("VarHandle", shared_name="total")
    start = Subgraph(net)
    handle = start.op("VAR_HANDLE", results=Tensor("RESOURCE"), table=name)
    start.op("ASSIGN_VARIABLE", handle, fixed(np.ones_like(X)), results=[])
    main = net.main
    main.op("CALL_ONCE", results=[], table=options("CallOnce", init_subgraph_index=1))
    handle = main.op("VAR_HANDLE", results=Tensor("RESOURCE"), table=name)
    size = main.op("ABS", fed(X, name="x"), results=like_x())
    total = main.op("ADD", size, main.op("READ_VARIABLE", handle, results=like_x()), results=like_x("y"))
    main.op("ASSIGN_VARIABLE", handle, total, results=[])
    main.give(total)
    return net


def round_trip(net):
    rabbet("convert", save(net), "model.circle")
    rabbet("convert", "model.circle", "back.tflite")
    assert tree(parse(read("back.tflite"))) == tree(parse(read("model.tflite")))


def test_a_trip_through_circle_loses_nothing():
    round_trip(rich_net())
    assert_same(
        LiteRT(read("back.tflite")).run({"x": X})["y"], LiteRT(read("model.tflite")).run({"x": X})["y"]
    )
    assert circle.Model.ModelBufferHasIdentifier(read("model.circle"), 0)
    model = circle.ModelT.InitFromPackedBuf(read("model.circle"), 0)
    assert [tensor.name for tensor in model.subgraphs[0].tensors[:2]] == [b"x", b"q"]
    assert (model.version, len(model.subgraphs), len(model.signatureDefs)) == (0, 3, 2)


def test_custom_ops_and_an_appended_archive_are_kept():
    round_trip(op_net("Mine", X, custom=b"\1\2\3"))
    with zipfile.ZipFile("model.tflite", "a") as archive:
        archive.writestr("labels.txt", "cat")
    rabbet("convert", "model.tflite", "copy.tflite")
    with zipfile.ZipFile("copy.tflite") as archive:
        assert archive.read("labels.txt") == b"cat"
    assert "Mine" in rabbet("inspect", "copy.tflite", "--nodes").stdout


def test_unknown_ops_and_options_are_kept_but_do_not_go_to_circle():
    net = op_net("SQUEEZE", X, table=options("Squeeze", squeeze_dims=[7, 8]))
    net.model.operatorCodes[0].builtinCode = 900
    net.main.table.operators[0].builtinOptionsType = 200
    rabbet("convert", save(net), "copy.tflite")
    operator = schema.Model.GetRootAs(read("copy.tflite")).Subgraphs(0).Operators(0)
    kept = schema.SqueezeOptions()
    kept.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
    assert (operator.BuiltinOptionsType(), list(kept.SqueezeDimsAsNumpy())) == (200, [7, 8])
    assert "OP_900" in refusal("convert", "model.tflite", "model.circle")
    assert not Path("model.circle").exists()


def test_a_signature_picks_the_subgraph_and_names_its_ends():
    np.save("x.npy", X)
    [result] = outputs(save(rich_net()), "--signature", "negate", "-i", "question=x.npy").values()
    assert_same(result, -X)
    assert "'negate' and 'serving_default'" in refusal("inspect", "model.tflite", "--signature", "other")


def test_a_cut_keeps_what_still_holds():
    rabbet("convert", save(rich_net()), "cut.tflite", "--inputs", "q")
    assert [entry.name for entry in parse(read("cut.tflite")).metadata] == [b"note"]
    small = np.clip(np.round(X / np.float32(0.02)) + 3, -128, 127).astype(np.int8)
    runner = Interpreter(model_content=read("cut.tflite")).get_signature_runner()
    np.testing.assert_allclose(
        runner(q=small)["answer"], LiteRT(read("model.tflite")).run({"x": X})["y"], atol=1e-5
    )


def test_a_new_shape_is_written():
    rabbet("convert", save(rich_net()), "tall.tflite", "--outputs", "dense", "--shape", "x=5x4")
    assert LiteRT(read("tall.tflite")).run({"x": floats(5, 4)})["dense"].shape == (5, 4)
    assert parse(read("tall.tflite")).subgraphs[0].tensors[1].shape.tolist() == [5, 4]


def test_an_unused_output_is_numbered_once():
    net = Net()
    halves = [Tensor(shape=(1, 4), name=name) for name in ("unused", "second")]
    _, second = net.main.op(
        "SPLIT", fixed(0, np.int32), fed(X, name="x"), results=halves, table=options("Split", num_splits=2)
    )
    net.main.give(net.main.op("NEG", second))
    rabbet("convert", save(net), "cut.tflite", "--outputs", "second")
    assert len(parse(read("cut.tflite")).subgraphs[0].tensors) == 4
    assert_same(LiteRT(read("cut.tflite")).run({"x": X})["second"], X[1:])


def test_parts_run_as_the_whole_does():
    rabbet("convert", save(rich_net()), "model.circle")
    rabbet(
        "partition", "model.circle", "--only-ops", "FULLY_CONNECTED", "--min-segment-size", "1", "-o", "parts"
    )
    assert len(list(Path("parts").glob("*.circle"))) == 3
    np.save("x.npy", X)
    [whole] = outputs("model.circle", "-i", "x=x.npy").values()
    [joined] = outputs("parts/model.conn.json", "-i", "question=x.npy").values()
    np.testing.assert_allclose(joined, whole, atol=1e-6)


def test_a_part_keeps_its_state_and_state_is_never_split():
    rabbet("partition", save(counter_net()), "--only-ops", "ABS", "--min-segment-size", "1", "-o", "parts")
    interpreter = LiteRT(read("parts/model.00002_portable.tflite"))
    [name] = [details["name"] for details in interpreter.interpreter.get_input_details()]
    assert_same(interpreter.run({name: X})["y"], X + 1)
    assert_same(interpreter.run({name: X})["y"], X + (X + 1))
    message = refusal(
        "partition", "model.tflite", "--only-ops", "ADD", "--min-segment-size", "1", "-o", "split"
    )
    assert "'total'" in message
    assert not list(Path("split").iterdir())


def test_operators_out_of_order_and_names_that_clash():
    net = Net()
    inner = net.main.op("NEG", fed(X, name="x"), results=like_x("y"))
    net.main.give(net.main.op("ABS", inner, results=Tensor(shape=(9,), name="y")))
    net.main.table.operators.reverse()
    assert_same(Program(net.serialize()).run({"x": X})["y"], np.abs(X))
    round_trip(net)


def sparse_weights(dtype=np.float32, **keywords):
    """Two rows, each with one of its two pairs."""

    def indices(*values):
        return table("Uint8Vector", values=list(values))

    rows = table("DimensionMetadata", format=1, arraySegmentsType=3, arrayIndicesType=3)
    rows.arraySegments, rows.arrayIndices = indices(0, 1, 2), indices(1, 0)
    pair = table("DimensionMetadata", denseSize=2)
    sparsity = table(
        "SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=[pair, rows, pair]
    )
    return fixed([1, 2, 3, 4], dtype, extras={"sparsity": sparsity, "shape": [2, 4]}, **keywords)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, None), (np.float16, None), (np.int8, 0.5)])
def test_weights_that_an_op_makes_dense(dtype, scale):
    net = Net()
    dense = Tensor(dtype, (2, 4), scale=scale)
    weights = net.main.op("DENSIFY", sparse_weights(dtype, scale=scale), results=dense)
    if dtype != np.float32:
        weights = net.main.op("DEQUANTIZE", weights, results=like_x())
    net.main.give(net.main.op("ADD", X, weights))
    check_net(net)


def test_a_subgraph_is_called_twice():
    """LiteRT has no kernel for CALL."""
    net = Net()
    call = options("Call", subgraph=unary_subgraph(net, "SIN").index)
    net.main.give(net.main.op("CALL", net.main.op("CALL", X, table=call), table=call))
    check_net(net, expected=[np.sin(np.sin(X))])


def test_sparse_blocks_and_buffers_outside():
    net = op_net("ADD", fed(X, name="x"), sparse_weights(), results=like_x("y"))
    stored, net.model.buffers[1] = net.model.buffers[1].data, table("Buffer", offset=4096, size=16)
    Path("model.tflite").write_bytes(net.serialize().ljust(4096, b"\0") + stored.tobytes())
    rabbet("convert", "model.tflite", "cut.tflite", "--outputs", "y")
    assert parse(read("cut.tflite")).buffers[1].data.tobytes() == stored.tobytes()
    for path in ("model.tflite", "cut.tflite"):
        assert_same(Program(read(path)).run({"x": X})["y"], X + np.float32([[0, 0, 1, 2], [3, 4, 0, 0]]))


def chain_of_branches(length, has_shared_branches):
    net = Net()
    subgraphs = [net.main, *(Subgraph(net) for _ in range(length))]
    for index, subgraph in enumerate(subgraphs[:-1]):
        other = index + 1 if has_shared_branches else length
        branches = options("If", then_subgraph_index=index + 1, else_subgraph_index=other)
        subgraph.give(subgraph.op("IF", fixed([True]), X, table=branches))
    subgraphs[-1].give(subgraphs[-1].tensor(X))
    return net


def test_damaged_files_are_refused_with_the_cause():
    assert "nested" in refusal("inspect", save(chain_of_branches(40, False)))
    assert "come to more than" in refusal("inspect", save(chain_of_branches(25, True)))
    assert "calls itself" in refusal("inspect", save(op_net("WHILE", X, table=options("While"))))
    short = fixed([1], np.int32, extras={"shape": [2]})
    assert "needs 8 bytes" in refusal("inspect", save(op_net("ADD", ints(1), short)))
    Path("model.tflite").write_bytes(rich_net().serialize()[:-200])
    assert "truncated" in refusal("inspect", "model.tflite")


def test_inspect_reports_and_draws():
    assert report("inspect", save(rich_net()))["format"] == "tflite"
    rabbet("inspect", "model.tflite", "--draw", "graph.dot")
    assert "FULLY_CONNECTED" in Path("graph.dot").read_text()


def test_a_wrong_declared_shape_does_not_reach_onnx():
    rabbet("convert", save(op_net("ABS", X, results=Tensor(shape=(3,)))), "model.onnx")
    assert report("inspect", "model.onnx")["outputs"][0]["shape"] == [2, 4]


def test_a_conversion_says_that_it_keeps_one_signature():
    assert "only the default is kept" in rabbet("convert", save(rich_net()), "model.onnx").stderr
    assert rabbet("convert", "model.tflite", "model.onnx", "--signature", "negate").stderr == ""


def test_a_composite_runs_its_decomposition():
    net = Net()
    inner = Subgraph(net)
    inner.give(inner.op("NEG", X, results=Tensor(shape=X.shape)))
    composite = options("StableHLOComposite", name="example.negate", decomposition_subgraph_index=inner.index)
    composite.compositeAttributes = list(flexbuffers.Dumps({}))
    net.main.give(net.main.op("STABLEHLO_COMPOSITE", X, results=Tensor(shape=X.shape), table=composite))
    check_net(net, reference=False)
