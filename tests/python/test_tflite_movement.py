"""TFLite's ops that reshape, cut, join, reorder, surround and repeat tensors, against LiteRT."""

import random

import numpy as np
import pytest
from litert import VALID, Net, Tensor, check_net, check_op, fed, fixed, ints, op_net, options
from oracle import floats

X = floats(2, 3, 4)
IMAGE = floats(2, 4, 6, 4)
SCALE = {"scale": 0.05, "zero_point": -7}


def parameter(*values):
    return np.int32(values)


def open_up(net):
    for index in net.main.table.inputs:
        tensor = net.main.table.tensors[index]
        if tensor.type != 2:  # int32 parameters keep their lengths
            tensor.shapeSignature = [-1] * len(tensor.shape)
    return net


def check_forms(name, *operands, outputs=1, table=None, dtypes=(np.int8, np.int64)):
    """With constant and computed int32 parameters, open dimensions, quantized data and other types."""

    def check(dtype=np.float32, wrap=fixed, change=lambda net: net):
        scale = SCALE if dtype == np.int8 else {}
        tensors = [wrap(o) if o.dtype == np.int32 else fed((o * 20).astype(dtype), **scale) for o in operands]
        results = [Tensor(dtype, **scale) for _ in range(outputs)]
        net = op_net(name, *tensors, results=results, table=table)
        net.model.operatorCodes[0].version = 2 if name == "BROADCAST_TO" else 1
        check_net(change(net))

    check()
    check(wrap=fed)
    check(change=open_up)
    for dtype in dtypes:
        check(dtype)


PADDINGS = parameter([1, 0], [2, 2], [0, 3])
CASES = [
    ("RESHAPE", [X, parameter(4, -1)], {}),
    ("RESHAPE", [X], {"table": options("Reshape", new_shape=[-1, 2, 2])}),
    ("RESHAPE", [floats(1, 1)], {"table": options("Reshape", new_shape=[0])}),
    ("SQUEEZE", [floats(1, 3, 1, 1)], {"table": options("Squeeze", squeeze_dims=[-1, 0, 3])}),
    ("SQUEEZE", [floats(1, 3, 1)], {"table": options("Squeeze")}),
    ("EXPAND_DIMS", [X, np.int32(-2)], {}),
    ("TRANSPOSE", [X, parameter(2, 0, -2)], {}),
    ("CONCATENATION", [X, floats(2, 1, 4)], {"table": options("Concatenation", axis=-2)}),
    ("PACK", [X, -X], {"table": options("Pack", values_count=2, axis=-1)}),
    ("UNPACK", [X], {"table": options("Unpack", num=3, axis=-2), "outputs": 3, "dtypes": [np.int8]}),
    ("SPLIT", [np.int32(-1), X], {"table": options("Split", num_splits=2), "outputs": 2}),
    (
        "SPLIT_V",
        [X, parameter(1, -1, 1), np.int32(2)],
        {"table": options("SplitV", num_splits=3), "outputs": 3},
    ),
    ("SLICE", [X, parameter(1, 0, 1), parameter(1, -1, 2)], {}),
    (
        "STRIDED_SLICE",
        [X, parameter(1, -1, 0), parameter(2, 0, 9), parameter(1, -1, 2)],
        {"table": options("StridedSlice", shrink_axis_mask=1)},
    ),
    (
        "STRIDED_SLICE",
        [X, parameter(0, -2, 3), parameter(1, 2, -2), parameter(1, 1, -1)],
        {"table": options("StridedSlice", offset=True)},
    ),
    ("PAD", [X, PADDINGS], {}),
    ("PADV2", [X, PADDINGS, np.float32([1.5])], {}),
    ("MIRROR_PAD", [X, PADDINGS], {"table": options("MirrorPad", mode=0)}),
    ("MIRROR_PAD", [X, PADDINGS], {"table": options("MirrorPad", mode=1)}),
    ("MIRROR_PAD", [X, np.minimum(PADDINGS, 1)], {"table": options("MirrorPad", mode=1)}),
    ("TILE", [X, parameter(2, 1, 3)], {}),
    ("BROADCAST_TO", [floats(3, 1), parameter(2, 3, 4)], {}),
    ("FILL", [parameter(2, 3), np.float32(2.5)], {}),
    ("REVERSE_V2", [X, parameter(-2, 2)], {}),
    (
        "REVERSE_SEQUENCE",
        [X, parameter(1, 2, 0, 2)],
        {"table": options("ReverseSequence", seq_dim=0, batch_dim=2), "dtypes": [np.uint8]},
    ),
    (
        "REVERSE_SEQUENCE",
        [X, parameter(4, 2, 3)],
        {"table": options("ReverseSequence", seq_dim=2, batch_dim=1), "dtypes": []},
    ),
    ("SPACE_TO_DEPTH", [IMAGE], {"table": options("SpaceToDepth", block_size=2)}),
    ("DEPTH_TO_SPACE", [floats(1, 2, 3, 8)], {"table": options("DepthToSpace", block_size=2)}),
    ("SPACE_TO_BATCH_ND", [IMAGE, parameter(2, 3), parameter([1, 1], [0, 3])], {}),
    ("SPACE_TO_BATCH_ND", [X, parameter(2), parameter([1, 0])], {}),
    ("BATCH_TO_SPACE_ND", [floats(12, 2, 3, 2), parameter(2, 3), parameter([1, 0], [2, 1])], {}),
    ("DILATE", [X, parameter(1, 3, 2), np.float32(1.5)], {}),
    (
        "STABLEHLO_PAD",
        [X, np.float32(2)],
        {
            "table": options(
                "StablehloPad",
                edge_padding_low=[1, -1, 0],
                edge_padding_high=[0, 2, -2],
                interior_padding=[0, 1, 2],
            )
        },
    ),
]


@pytest.mark.parametrize(("name", "operands", "keywords"), CASES, ids=[case[0] for case in CASES])
def test_op(name, operands, keywords):
    check_forms(name, *operands, **keywords)


def random_slice(generator):
    bounds = [None, None, *range(-6, 7)]
    index = [
        generator.randrange(-2, 2)
        if generator.random() < 0.3
        else slice(*generator.choices(bounds, k=2), generator.choice([1, 1, 2, -1, -3]))
        for _ in range(generator.randrange(1, 4))
    ]
    for extra in generator.sample([None, Ellipsis], generator.randrange(3)):
        index.insert(generator.randrange(len(index) + 1), extra)
    return tuple(index)


def test_strided_slice_is_numpys_indexing():
    generator = random.Random(0)
    for _ in range(100):
        index = random_slice(generator)
        ranges = [e if isinstance(e, slice) else slice(e if isinstance(e, int) else 0, 0, 1) for e in index]

        def mask(holds, entries=index):
            return sum(1 << i for i, entry in enumerate(entries) if holds(entry))

        table = options(
            "StridedSlice",
            begin_mask=mask(lambda e: e.start is None, ranges),
            end_mask=mask(lambda e: e.stop is None, ranges),
            ellipsis_mask=mask(lambda e: e is Ellipsis),
            new_axis_mask=mask(lambda e: e is None),
            shrink_axis_mask=mask(lambda e: isinstance(e, int)),
        )
        wrap = generator.choice([fixed, fed])
        lists = [
            wrap(np.int32([getattr(r, part) or 0 for r in ranges])) for part in ("start", "stop", "step")
        ]
        check_op("STRIDED_SLICE", X, *lists, table=table, expected=[np.asarray(X[index])])


def test_begin_mask_holds_for_a_shrunk_axis():
    table = options("StridedSlice", begin_mask=2, shrink_axis_mask=2)
    check_op("STRIDED_SLICE", X, ints(0, 2, 0), ints(2, 3, 4), ints(1, 1, 1), table=table)


def test_concatenation_rescales_uint8():
    parts = [fed(np.uint8([[0, 90, 255]]), scale=scale, zero_point=100) for scale in (0.1, 0.3)]
    result = Tensor(np.uint8, scale=0.2, zero_point=120)
    check_op("CONCATENATION", *parts, results=result, table=options("Concatenation"), steps=1)


def test_shapes_and_ranges():
    check_op("SHAPE", X, results=Tensor(np.int64), table=options("Shape", out_type=4))
    check_op("RANK", X, results=Tensor(np.int32))
    check_op("BROADCAST_ARGS", parameter(3, 1, 5), parameter(4, 1), results=Tensor(np.int32))
    check_op("RANGE", np.int32(7), np.int32(-3), np.int32(-4), results=Tensor(np.int32))
    check_op("RANGE", np.float32(0.5), np.float32(2), np.float32(0.4))


@pytest.mark.parametrize("change", [lambda net: net, open_up])
def test_shape_arithmetic_is_not_run(change):
    net = Net()
    op, x = net.main.op, net.main.tensor(X)
    shape = op("SHAPE", x, results=Tensor(np.int32), table=options("Shape", out_type=2))
    table = options("StridedSlice", shrink_axis_mask=1)
    batch = op("STRIDED_SLICE", shape, ints(0), ints(1), ints(1), results=Tensor(np.int32), table=table)
    sizes = op(
        "PACK", batch, fixed(-1, np.int32), results=Tensor(np.int32), table=options("Pack", values_count=2)
    )
    net.main.give(op("RESHAPE", x, sizes))
    assert len(check_net(change(net)).profile(net.main.feeds)) <= 1


Z = (X + 1j * X[::-1]).astype(np.complex64)


def as_pairs(numbers):
    return np.stack([numbers.real, numbers.imag], -1)


@pytest.mark.parametrize(
    ("name", "operands", "table", "expected"),
    [
        ("RESHAPE", [ints(-1, 4)], None, Z.reshape(-1, 4)),
        ("EXPAND_DIMS", [ints(-1)], None, Z[..., None]),
        ("TRANSPOSE", [ints(-1, 0, 1)], None, Z.transpose(2, 0, 1)),
        ("CONCATENATION", [Z], options("Concatenation", axis=-1), np.concatenate([Z, Z], -1)),
        ("PACK", [Z], options("Pack", axis=-1), np.stack([Z, Z], -1)),
        ("TILE", [ints(1, 1, 2)], None, np.tile(Z, 2)),
        ("GATHER", [ints(3, 0)], options("Gather", axis=-1), Z[..., [3, 0]]),
        (
            "STRIDED_SLICE",
            [ints(0, 1), ints(0, 3), ints(1, 1)],
            options("StridedSlice", ellipsis_mask=1),
            Z[..., 1:3],
        ),
    ],
)
def test_complex_numbers_move_whole(name, operands, table, expected):
    net = op_net(name, Z, *operands, results=Tensor(np.complex64), table=table)
    net.main.feeds = {key: as_pairs(value) for key, value in net.main.feeds.items()}
    check_net(net, expected=[as_pairs(expected)])


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("is_sequence", [False, True])
def test_convolution_between_batch_moves_is_dilated(is_sequence, is_open):
    net = Net()
    op = net.main.op
    axes = slice(1 if is_sequence else 0, 2)
    block = fixed(parameter(2, 3)[axes])
    x = op(
        "SPACE_TO_BATCH_ND",
        floats(2, 7, 4) if is_sequence else floats(2, 5, 7, 4),
        block,
        fixed(parameter([2, 3], [3, 5])[axes]),
    )
    x = op("EXPAND_DIMS", x, ints(1)) if is_sequence else x
    weights = fixed(floats(5, 1 if is_sequence else 3, 3, 4))
    x = op(
        "CONV_2D",
        x,
        weights,
        fixed(floats(5)),
        table=options("Conv2D", padding=VALID, stride_w=1, stride_h=1),
    )
    x = op("SQUEEZE", x, table=options("Squeeze", squeeze_dims=[1])) if is_sequence else x
    net.main.give(op("BATCH_TO_SPACE_ND", x, block, fixed(parameter([0, 1], [0, 2])[axes])))
    ops = check_net(open_up(net) if is_open else net).ops()
    assert "Transpose" not in ops
    assert is_sequence or is_open or ops == ["Conv"]
