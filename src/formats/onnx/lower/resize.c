// Resize, and Upsample, which it replaced.
#include "formats/onnx/lower/families.h"

#include "formats/lowering/shaping.h"

enum { ROI = 1, SCALES = 2, SIZES = 3 };

static Value *build_asymmetric(Builder *builder, Value *x, Value *scales, const char *mode,
                               const char *rounding) {
    AttributeList attributes =
        ATTRIBUTES(string_attribute("mode", mode), string_attribute("nearest_mode", rounding),
                   string_attribute("coordinate_transformation_mode", "asymmetric"));
    return build_with(builder, "Resize", attributes, x, NULL, scales);
}

static bool may_shrink(const Value *scales) {
    for (int64_t i = 0; value_is_constant(scales) && i < tensor_count(&scales->tensor); i++) {
        if (tensor_float(&scales->tensor, i) < 1)
            return true;
    }
    return !value_is_constant(scales);
}

// Upsample, and Resize at opset 10.
static Error *lower_by_scales(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *scales = lowering_input(lowering, 1);
    const char *mode = lowering_take_string(lowering, "mode", "nearest");
    if (text_equal(mode, "bilinear"))
        mode = "linear";
    // The nearest element is found by rounding down along an axis that grows, and up along one that shrinks.
    if (node_is(lowering->node, "Resize") && text_equal(mode, "nearest") && may_shrink(scales)) {
        Value *one = build_scalar(builder, RABBET_FLOAT32, 1);
        x = build_asymmetric(builder, x, build(builder, "Min", scales, one), mode, "ceil");
        scales = build(builder, "Max", scales, one);
    }
    return lower_to(lowering, build_asymmetric(builder, x, scales, mode, "floor"));
}

static Error *lower_upsample_attributes(Lowering *lowering) {
    const Attribute *list = lowering_take(lowering, "scales", ATTRIBUTE_FLOATS);
    REQUIRE(list || (lowering_has(lowering, "height_scale") && lowering_has(lowering, "width_scale")),
            "the attribute scales is missing");
    float image[] = {1, 1, lowering_take_float(lowering, "height_scale", 1),
                     lowering_take_float(lowering, "width_scale", 1)};
    Floats scales = list ? (Floats){list->reals, list->count} : (Floats){image, COUNT_OF(image)};
    lowering_set_input(lowering, 1, build_floats(lowering->builder, scales));
    return lower_by_scales(lowering);
}

// Opset 11 could omit no input but the last, so exporters write empty tensors, and many still do.
static Error *lower_resize(Lowering *lowering) {
    for (int slot = ROI; slot <= SIZES; slot++)
        lowering_omit_if_empty(lowering, slot);
    const char *mode = lowering_take_string(lowering, "mode", "nearest");
    const char *rounding = lowering_take_string(lowering, "nearest_mode", "round_prefer_floor");
    const char *mapping = lowering_take_string(lowering, "coordinate_transformation_mode", "half_pixel");
    // Its coordinates are those of half_pixel plus a half, and rounding that down is rounding to the nearest.
    if (text_equal(mapping, "tf_half_pixel_for_nn") && text_equal(mode, "nearest") &&
        text_equal(rounding, "floor")) {
        mapping = "half_pixel";
        rounding = "round_prefer_ceil";
    }
    lowering_set(lowering, string_attribute("mode", mode));
    lowering_set(lowering, string_attribute("nearest_mode", rounding));
    lowering_set(lowering, string_attribute("coordinate_transformation_mode", mapping));
    return lower_as_is(lowering);
}

static const LoweringRule rules[] = {
    {"Upsample", 1, 8, lower_upsample_attributes},
    {"Upsample", 9, NEWEST, lower_by_scales},
    {"Resize", 10, 10, lower_by_scales},
    {"Resize", 11, NEWEST, lower_resize},
};

const LoweringFamily resize_lowerings = {"", rules, COUNT_OF(rules)};
