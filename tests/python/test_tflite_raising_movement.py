"""Ops that move, index, reduce and search, converted from ONNX and run in LiteRT with XNNPACK."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from binding import Program
from command_line import rabbet, refusal
from onnx import helper, numpy_helper
from oracle import assert_outputs, constant, expected_outputs, floats, make_model, op_model

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

# RABBET_CASE_STRIDE=1 takes all of ONNX's node cases.
STRIDE = int(os.environ.get("RABBET_CASE_STRIDE", "31"))
NODE_CASES = sorted((Path(onnx.__file__).parent / "backend/test/data/node").glob("test_*"))[::STRIDE]
END = np.iinfo(np.int64).max


def ints(*values):
    return np.array(values, np.int64)


def fixed(*values):
    return constant(ints(*values))


def whole(*shape, low=-4, high=4, dtype=np.int64):
    return np.random.default_rng(len(shape)).integers(low, high, shape).astype(dtype)


def run_litert(feeds):
    interpreter = Interpreter("out.tflite")
    for details in interpreter.get_input_details():
        interpreter.resize_tensor_input(details["index"], feeds[details["name"]].shape)
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], feeds[details["name"]])
    interpreter.invoke()
    # The interpreter will not hand out a tensor that has no memory.
    return {
        o["name"]: np.empty(o["shape"], o["dtype"]) if 0 in o["shape"] else interpreter.get_tensor(o["index"])
        for o in interpreter.get_output_details()
    }


def check(model, feeds, expected):
    onnx.save(model, "model.onnx")
    rabbet("convert", "model.onnx", "out.tflite")
    assert_outputs(run_litert(feeds), expected)


def case(op, *operands, **keywords):
    return pytest.param(op, operands, keywords, id=op)


X = floats(2, 3, 4)
CASES = [
    case("Reshape", X, fixed(0, -1, 0, 1)),
    case("Reshape", X, ints(0, 0, 2, 2)),
    case("Flatten", X, axis=-1),
    case("Squeeze", floats(2, 1, 3), fixed(-2)),
    case("Squeeze", floats(2, 1, 3, 1), ints(-1, 1)),
    case("Unsqueeze", X, ints(-1, 1)),
    case("Size", X),
    case("Shape", X, start=-2),
    case("ConstantOfShape", ints(2, 3), value=numpy_helper.from_array(np.uint8([7]))),
    case("Range", np.int64(5), np.int64(2), np.int64(1)),
    case("Range", np.int16(5), np.int16(-2), np.int16(-3)),
    case("Transpose", floats(2, 3, 2, 2, 3, 2, 2), perm=[6, 0, 1, 4, 5, 3, 2]),
    case("Concat", whole(2, 3, dtype=np.uint8), whole(2, 1, dtype=np.uint8), axis=-1),
    case("Concat", floats(2, 0), floats(2, 3), axis=1),
    case("Split", whole(7, 2), outputs=3, num_outputs=3),
    case("Split", X > 0, fixed(2, 2), outputs=2, axis=-1),
    case("Split", X, fixed(0, 3), outputs=2, axis=1),
    case("Expand", floats(3, 1), fixed(2, 1, 4)),
    case("Tile", whole(2, 3, dtype=np.int8), fixed(2, 2)),
    case("Slice", X, fixed(1, -3), fixed(END, -1), fixed(1, -1)),
    case("Slice", X, fixed(-100), fixed(100), fixed(2)),
    case("Slice", X, fixed(1), fixed(100), fixed(2)),
    case("Slice", X, fixed(0), fixed(0), fixed(1)),
    case("Slice", X, fixed(3), fixed(1), fixed(2)),
    case("Slice", X, fixed(-1), fixed(-END), fixed(2), fixed(-2)),
    case("Slice", X, fixed(3), fixed(2**31), fixed(2), fixed(-1)),
    case("Slice", X, ints(-2), ints(END), ints(2), ints(-1)),
    case("Slice", X, ints(1), ints(END), ints(-1), ints(END)),
    case("Slice", floats(2, 2, 3, 2, 2, 4), fixed(1, 3), fixed(END, 0), fixed(2, 5), fixed(1, -2)),
    *[case("Pad", X, fixed(0, 2, -1, 1, -1, 2), mode=mode) for mode in ("constant", "edge", "wrap")],
    case("Pad", X, fixed(0, 9, -6, 0, -7, 8)),
    case("Pad", X, fixed(0, 2, 1, 1, 0, 3), mode="reflect"),
    case("Pad", whole(2, 3, dtype=np.int8), fixed(1, 2), constant(np.int8(5)), fixed(-1)),
    case("Pad", X > 0, fixed(0, 0, 1, 0, 0, 1)),
    case("Gather", X, whole(2, 5), axis=-1),
    case("Gather", X > 0, constant(np.int64(-1)), axis=1),
    case("GatherElements", X, whole(2, 2, 3, low=-3, high=3), axis=1),
    case("GatherND", X, whole(2, 5, 1, low=-3, high=3), batch_dims=1),
    case("GatherND", X, whole(5, 2, low=-2, high=2)),
    case("ScatterND", whole(3, 4), ints([-1], [0]), whole(2, 4) << 40),
    case("ScatterND", X > 0, constant(ints([1, -1])), floats(1, 4) > 0),
    *[
        case("ScatterElements", X, whole(2, 2, 4), floats(2, 2, 4), axis=2, reduction=reduction)
        for reduction in ("add", "mul", "min", "max")
    ],
    case(
        "Col2Im",
        floats(2, 8, 6),
        fixed(4, 5),
        fixed(2, 2),
        pads=[1, 0, 0, 1],
        strides=[2, 2],
        dilations=[2, 1],
    ),
    case("OneHot", whole(2, 3), fixed(4), constant(ints(2, 5)), axis=-2),
    case("ReduceSum", whole(2, 3, 4), fixed(0, -1), keepdims=0),
    case("ReduceMean", whole(2, 3, 4, dtype=np.int32), fixed(1)),
    case("ReduceMax", whole(2, 3, dtype=np.int8)),
    case("ReduceLogSumExp", X * 200, fixed(1), keepdims=0),
    case("ArgMin", whole(3, 9) << 40, axis=1, select_last_index=1),
    case("CumSum", whole(3, 4), constant(np.int64(-1)), exclusive=1, reverse=1),
    case("TopK", whole(9, 3), fixed(4), outputs=2, axis=0, largest=0),
    case("NonZero", whole(3, 4, low=-1, high=1)),
    case("Unique", whole(3, 4), outputs=4),
]


@pytest.mark.parametrize(("op", "operands", "keywords"), CASES)
def test_op(op, operands, keywords):
    expected = expected_outputs(*op_model(op, *operands, **keywords))
    for open_dims in (False, True):
        model, feeds = op_model(op, *operands, open_dims=open_dims, **keywords)
        # The length of a list of axes or sizes settles a rank.
        for value in model.graph.input[1:]:
            if feeds[value.name].ndim == 1 or op.endswith("ND"):
                value.type.tensor_type.shape.dim[-1].dim_value = feeds[value.name].shape[-1]
        check(model, feeds, expected)


@pytest.mark.parametrize("overlap", [0, 0.5, 1])
def test_suppression_breaks_ties_and_keeps_boxes_at_the_threshold(overlap):
    corners = whole(2, 30, 2, low=0, high=3, dtype=np.float32)
    boxes = np.concatenate([corners, corners + whole(2, 30, 1, low=0, high=3, dtype=np.float32)], -1)
    scores = whole(2, 3, 30, dtype=np.float32)
    limits = fixed(END), constant(np.float32([overlap])), constant(np.float32([-2]))
    model, feeds = op_model("NonMaxSuppression", boxes, scores, *limits)
    check(model, feeds, Program(model, "portable").run(feeds))


@pytest.mark.parametrize("aggregate", ["SUM", "MIN", "MAX"])
def test_trees(aggregate):
    trees = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=2,
        aggregate_function=aggregate,
        nodes_treeids=[0, 0, 0, 0, 0, 1],
        nodes_nodeids=[0, 1, 2, 3, 4, 0],
        nodes_featureids=[0, 0, 1, 0, 0, 0],
        nodes_modes=["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF", "LEAF"],
        nodes_values=[0.0, 0, 1, 0, 0, 0],
        nodes_truenodeids=[1, 0, 3, 0, 0, 0],
        nodes_falsenodeids=[2, 0, 4, 0, 0, 0],
        nodes_missing_value_tracks_true=[0, 0, 1, 0, 0, 0],
        target_treeids=[0, 0, 0, 1],
        target_nodeids=[1, 3, 4, 0],
        target_ids=[0, 1, 0, 0],
        target_weights=[1.0, 2, -4, 0.5],
    )
    feeds = {"x": np.float32([[0, 0], [1, 1], [1, 2], [np.nan, 0], [np.nan, np.nan]])}
    model = make_model([trees], feeds, ["y"])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    check(model, feeds, expected_outputs(model, feeds))


def test_the_mean_of_a_large_image_does_not_drift():
    model, feeds = op_model("ReduceMean", np.full((1, 600, 900, 2), 0.7, np.float32), fixed(1, 2))
    check(model, feeds, {"y0": np.full((1, 1, 1, 2), 0.7, np.float32)})


def test_random_numbers_have_their_range():
    onnx.save(op_model("RandomUniform", shape=[2000], low=2.0, high=5.0, seed=1.0)[0], "model.onnx")
    rabbet("convert", "model.onnx", "out.tflite")
    drawn = run_litert({})["y0"]
    assert 2 <= drawn.min() < 2.1 < 4.9 < drawn.max() <= 5


def test_a_refusal_gives_the_cause():
    onnx.save(op_model("Unique", X, axis=1)[0], "model.onnx")
    assert "Unique along an axis" in refusal("convert", "model.onnx", "out.tflite")


def read_tensors(folder, kind, values):
    paths = [folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(values))]
    return {v.name: numpy_helper.to_array(onnx.load_tensor(p)) for v, p in zip(values, paths, strict=True)}


@pytest.mark.parametrize("folder", NODE_CASES, ids=lambda folder: folder.name)
def test_node_cases_are_right_or_refused(folder):
    graph = onnx.load(folder / "model.onnx").graph
    if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
        pytest.skip("it has lists among its inputs or outputs")
    if folder.name == "test_adam_multiple":
        pytest.skip("its data was made with another epsilon than its model has")
    if "bernoulli" in folder.name or "training_dropout" in folder.name:
        pytest.skip("its answers are random")
    try:
        rabbet("convert", folder / "model.onnx", "out.tflite")
    except AssertionError:
        refusal("convert", folder / "model.onnx", "out.tflite")
        assert not Path("out.tflite").exists()
        return
    got = run_litert(read_tensors(folder, "input", graph.input))
    assert_outputs(got, read_tensors(folder, "output", graph.output), rtol=2e-3)
