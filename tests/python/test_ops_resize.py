"""Resize."""

import random

import numpy as np
import pytest
from oracle import check_op, constant, floats
from single_op import check_reference, check_refused, run_op

MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [
    *({"nearest_mode": way} for way in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
]


def scales(*factors):
    return np.array(factors, np.float32)


def sizes(*lengths):
    return np.array(lengths, np.int64)


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("options", FILTERS, ids=str)
def test_mappings_and_filters(mapping, options):
    rng = random.Random(mapping + str(options))
    options = {"coordinate_transformation_mode": mapping, **options}
    for _ in range(3):
        x = floats(2, 2, rng.randint(4, 14), rng.randint(4, 14))
        factors = rng.choices([0.3, 0.5, 0.7, 1, 1.5, 2, 2.6, 3], k=2)
        check_op("Resize", x, None, constant(scales(1, 1, *factors)), **options)
        check_op("Resize", x, None, None, sizes(2, 2, rng.randint(1, 20), rng.randint(1, 20)), **options)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("excludes", [0, 1])
@pytest.mark.parametrize("factors", [(0.6, 0.6), (0.25, 1.7)])
def test_antialias(mode, excludes, factors):
    x = floats(1, 2, 13, 9)
    check_op("Resize", x, None, scales(1, 1, *factors), mode=mode, antialias=1, exclude_outside=excludes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("roi", [(0.4, 0.6, 0.6, 0.8), (-0.3, 0.6, 1.2, 1.7), (0.9, 0.1, 0.2, 0.8)])
@pytest.mark.parametrize("shape", [(4, 7), (1, 3)])
def test_crop(mode, roi, shape):
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 10.0}
    check_op(
        "Resize", floats(1, 2, 5, 6), scales(*roi), None, sizes(*shape), axes=[2, 3], mode=mode, **options
    )


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_aspect_ratio(policy):
    x = floats(1, 2, 5, 8)
    check_op(
        "Resize", x, None, None, sizes(7, 9), axes=[3, 2], mode="linear", keep_aspect_ratio_policy=policy
    )


def test_other_ranks_and_layouts():
    check_op("Resize", floats(1, 5, 6, 3), None, scales(1, 2, 1.5, 1), mode="linear")
    check_op("Resize", floats(1, 2, 3, 4, 5), None, scales(1, 1, 2, 0.5, 1.4), mode="linear")
    check_op("Resize", floats(3, 4, 5), None, scales(2, 0.5, 1.4))
    check_op("Resize", floats(2, 8, 70, 60), None, scales(1, 1, 2, 2), mode="linear")


def test_sizes_round_in_float():
    check_op("Resize", floats(10, 5), None, scales(0.7, 1.4))
    check_op("Resize", floats(4, 5), None, scales(1, 1.1), mode="linear")


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_integers(dtype, mode):
    x = np.random.default_rng(0).integers(-128, 128, (1, 2, 4, 5)).astype(dtype)
    check_op("Resize", x, None, scales(1, 1, 2, 4), mode=mode)


def test_a_flat_integer_image_stays_flat():
    [y] = run_op("Resize", np.full((7, 9), 255, np.uint8), None, None, sizes(23, 31), mode="linear")
    assert (y == 255).all()


def test_double_keeps_its_precision():
    x = np.random.default_rng(0).normal(size=(5, 6))
    check_reference("Resize", x, None, None, sizes(7, 11), mode="linear", tolerance=1e-13)


def test_empty_tensors():
    assert run_op("Resize", floats(2, 3), scales(), scales(), sizes(4, 5))[0].shape == (4, 5)
    assert run_op("Resize", floats(0, 3), None, scales(1, 2))[0].shape == (0, 6)


@pytest.mark.parametrize(
    ("mention", "operands", "attributes"),
    [
        ("either scales or sizes", [], {}),
        ("both", [scales(1, 2), sizes(2, 6)], {}),
        ("above 0", [scales(1, 0)], {}),
        ("above 0", [scales(1, np.nan)], {}),
        ("too large", [scales(1, 1e30)], {}),
        ("cannot be -1", [None, sizes(2, -1)], {}),
        ("must have the shape", [scales(2)], {}),
        ("twice", [scales(2, 2)], {"axes": [1, -1]}),
        ("mode", [scales(2, 2)], {"mode": "area"}),
    ],
)
def test_bad_operands(mention, operands, attributes):
    check_refused(mention, "Resize", floats(2, 3), None, *operands, **attributes)
