"""Ops that rearrange, cut or sample images, against ONNX Runtime or ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx import helper
from op_cases import assert_refused
from oracle import check_model, check_op, constant, floats, make_model
from single_op import check_reference

IMAGE = floats(2, 8, 6, 10)


def test_depth_and_space():
    check_op("DepthToSpace", IMAGE, blocksize=2, opset=9)
    check_op("DepthToSpace", IMAGE, blocksize=2, mode="CRD")
    check_op("SpaceToDepth", IMAGE, blocksize=2)
    by_channel = IMAGE.reshape(2, 8, 3, 2, 5, 2).transpose(0, 1, 3, 5, 2, 4).reshape(2, 32, 3, 5)
    check_op("SpaceToDepth", IMAGE, blocksize=2, mode="CRD", opset=28, expected=by_channel)
    assert_refused("does not divide", "DepthToSpace", IMAGE, blocksize=3)
    assert_refused("does not divide", "SpaceToDepth", IMAGE, blocksize=3)


def test_center_crop_pad():
    check_op("CenterCropPad", IMAGE, np.array([1, 11, 3, 10]))
    expected = np.pad(IMAGE[..., 2:7], [(0, 0), (0, 0), (1, 2), (0, 0)])
    check_op("CenterCropPad", IMAGE, constant([5, 9], "i"), axes=[-1, 2], expected=expected)


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, aligned):
    modes = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    check_op("GridSample", IMAGE, floats(2, 40, 30, 2) * 2, **modes)
    if mode != "cubic":
        check_op("GridSample", floats(1, 2, 3, 4, 5), floats(1, 4, 3, 2, 3), **modes)


def test_grid_sample_edges():
    check_op("GridSample", IMAGE, floats(2, 3, 3, 2), mode="bicubic", opset=16)
    far = np.array([np.nan, 0, np.inf, 0, 0, -1e30], "f").reshape(1, 1, 3, 2)
    check_op("GridSample", IMAGE[:1], far, expected=np.zeros((1, 8, 1, 3), "f"))
    assert_refused("must have the shape", "GridSample", IMAGE, floats(2, 3, 3, 3))


@pytest.mark.parametrize("aligned", [0, 1])
def test_affine_grid(aligned):
    check_op("AffineGrid", floats(2, 2, 3), constant([2, 3, 5, 7]), align_corners=aligned)
    check_op("AffineGrid", floats(2, 3, 4), constant([2, 3, 4, 5, 2]), align_corners=aligned)
    check_op("AffineGrid", constant(floats(2, 2, 3)), np.array([2, 3, 5, 7]), align_corners=aligned)


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 4), (4, 2)])
def test_deformable_convolution(groups, offset_groups):
    x, weights = floats(2, 8, 30, 14), floats(12, 8 // groups, 3, 2)
    offsets, mask = floats(2, offset_groups * 12, 15, 13) * 2, floats(2, offset_groups * 6, 15, 13)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1], "group": groups}
    window |= {"offset_group": offset_groups, "atol": 1e-4}
    check_op("DeformConv", x, weights, offsets, floats(12), mask, **window)
    check_op("DeformConv", x, weights, offsets, **window)


def test_deformable_convolution_of_a_volume():
    x, weights = floats(1, 2, 4, 4, 4), floats(3, 2, 2, 2, 2)
    plain = check_op("Conv", x, weights).run({"x0": x, "x1": weights})["y0"]
    check_op("DeformConv", x, weights, np.zeros((1, 24, 3, 3, 3), "f"), expected=plain)
    assert_refused("must have the shape", "DeformConv", x, weights, floats(1, 16, 3, 3, 3))


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset, mode, ratio):
    boxes = np.sort(floats(20, 2, 2) * 12 + 8, axis=1).reshape(20, 4)
    settings = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio, "spatial_scale": 0.5}
    check_op("RoiAlign", IMAGE, boxes, np.arange(20) % 2, opset=opset, mode=mode, **settings)


def test_the_largest_of_many_samples_costs_no_more_than_the_pixels():
    box, index = np.array([[0, 0, 3, 3]], "f"), np.array([0])
    settings = {"mode": "max", "output_height": 3, "output_width": 3}
    for image in (IMAGE, -1 - np.abs(IMAGE)):
        check_op("RoiAlign", image, box * 0.7 + 0.9, index, sampling_ratio=16, **settings)
    # Pair by pair, this is 10^11 products. No sample falls right on a middle pixel.
    nearest = np.array([1, 1 - 2**-13, 1], "f")
    ones = np.ones((1, 256, 3, 3), "f")
    expected = ones * np.outer(nearest, nearest)
    check_op("RoiAlign", ones, box, index, expected=expected, sampling_ratio=4096, **settings)


def test_roi_edges():
    check_op("RoiAlign", IMAGE, floats(0, 4), np.arange(0))
    assert_refused("image 2", "RoiAlign", IMAGE, floats(1, 4), np.array([2]))
    assert_refused("too large", "RoiAlign", IMAGE, np.array([[0, 0, np.inf, 1]], "f"), np.array([0]))


def test_max_roi_pool():
    boxes = np.column_stack([np.arange(20) % 2, floats(20, 4) * 8 + 8]).astype("f")
    check_op("MaxRoiPool", IMAGE, boxes, pooled_shape=[3, 2], spatial_scale=0.5)


@pytest.mark.parametrize(("size", "takes_shape"), [(6, False), (7, True)])
def test_max_unpool_puts_maxima_back(size, takes_shape):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        helper.make_node("MaxPool", ["x"], ["maxima", "indices"], **window),
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("MaxUnpool", ["maxima", "indices", "shape"][: 2 + takes_shape], ["y"], **window),
    ]
    feeds = {"x": floats(2, 3, size, size)}
    check_model(make_model(nodes, feeds, ["y"], open_dims=True), feeds)


def test_col2im():
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1]}
    check_op("Col2Im", floats(2, 12, 20), np.array([7, 6]), np.array([3, 2]), **window)
    check_reference("Col2Im", floats(1, 16, 12), constant([3, 3, 4]), constant([2, 2, 2]))
    assert_refused("must have the shape", "Col2Im", floats(2, 12, 19), np.array([7, 6]), np.array([3, 2]))


def test_experimental_ops():
    check_op("Affine", IMAGE, alpha=2.0, beta=-1.0, opset=8)
    check_op("Scale", IMAGE, scale=3.0, opset=8)
    check_op("ScaledTanh", IMAGE, alpha=2.0, beta=0.5, opset=8)
    check_op("ParametricSoftplus", IMAGE, alpha=2.0, beta=0.5, opset=8)
    check_op("ImageScaler", IMAGE, scale=0.5, bias=floats(8), opset=8)
    check_op("Crop", IMAGE, border=[1, 2, 0, 1], opset=8)
    check_op("Crop", IMAGE, border=[1, 2, 0, 0], scale=[3, 4], opset=8)
    check_op("DynamicSlice", IMAGE, np.array([1]), np.array([-1]), np.array([3]), opset=9)
    assert_refused("does not lie within", "Crop", IMAGE, border=[1, 2, 0, 0], scale=[5, 4], opset=8)


def test_experimental_fills():
    sevens = np.full((2, 3), 7, "f")
    check_op("ConstantFill", shape=[2, 3], value=7.0, opset=8, expected=sevens)
    check_op(
        "ConstantFill", floats(2), extra_shape=[3], value=7.0, dtype=6, opset=8, expected=sevens.astype("i")
    )
    check_op("ConstantFill", np.array([2, 3]), input_as_shape=1, value=7.0, opset=8, expected=sevens)
    check_op("GivenTensorFill", shape=[2, 3], values=[7.0] * 6, opset=8, expected=sevens)
