// Ops that move elements, or give them another shape. Most had attributes that later became inputs.
#include "formats/onnx/lower/families.h"

// A plan for a view of a list would depend on the list's size, which may change on every trip of a loop.
static Error *lower_identity(Lowering *lowering) {
    Value *input = lowering_input(lowering, 0);
    return input->tensor.dtype == RABBET_LIST ? lower_to(lowering, input) : lower_as_is(lowering);
}

static Error *lower_reshape_attribute(Lowering *lowering) {
    lowering_move_to_input(lowering, "shape", 1);
    return lower_as_is(lowering);
}

static Error *lower_slice_attributes(Lowering *lowering) {
    lowering_move_to_input(lowering, "starts", 1);
    lowering_move_to_input(lowering, "ends", 2);
    lowering_move_to_input(lowering, "axes", 3);
    return lower_as_is(lowering);
}

static Error *lower_pad_attributes(Lowering *lowering) {
    lowering_move_to_input(lowering, "pads", 1);
    lowering_move_float_to_input(lowering, "value", 2);
    return lower_as_is(lowering);
}

static Error *lower_concat_default_axis(Lowering *lowering) {
    lowering_set(lowering, int_attribute("axis", lowering_take_int(lowering, "axis", 1)));
    return lower_as_is(lowering);
}

// The number of outputs is part of its meaning, whether they are read or not.
static Error *lower_split(Lowering *lowering) {
    lowering->output_count = lowering->node->output_count;
    lowering_move_to_input(lowering, "split", 1);
    lowering_omit_if_empty(lowering, 1);
    if (!lowering_optional_input(lowering, 1) && !lowering_has(lowering, "num_outputs"))
        lowering_set(lowering, int_attribute("num_outputs", lowering->output_count));
    return lower_as_is(lowering);
}

static const LoweringRule rules[] = {
    {"Identity", 1, NEWEST, lower_identity},     {"Flatten", 1, NEWEST, lower_as_is},
    {"Transpose", 1, NEWEST, lower_as_is},       {"Expand", 1, NEWEST, lower_as_is},
    {"Gather", 1, NEWEST, lower_as_is},          {"GatherElements", 1, NEWEST, lower_as_is},
    {"GatherND", 1, NEWEST, lower_as_is},        {"Trilu", 1, NEWEST, lower_as_is},
    {"Reshape", 1, 4, lower_reshape_attribute},  {"Reshape", 5, NEWEST, lower_as_is},
    {"Squeeze", 1, 12, lower_axes_attribute},    {"Squeeze", 13, NEWEST, lower_as_is},
    {"Unsqueeze", 1, 12, lower_axes_attribute},  {"Unsqueeze", 13, NEWEST, lower_as_is},
    {"Slice", 1, 9, lower_slice_attributes},     {"Slice", 10, NEWEST, lower_as_is},
    {"Concat", 1, 3, lower_concat_default_axis}, {"Concat", 4, NEWEST, lower_as_is},
    {"Pad", 2, 10, lower_pad_attributes},        {"Pad", 11, NEWEST, lower_as_is},
    {"Split", 2, NEWEST, lower_split},           {"Tile", 6, NEWEST, lower_as_is},
};

const LoweringFamily movement_lowerings = {"", rules, COUNT_OF(rules)};
