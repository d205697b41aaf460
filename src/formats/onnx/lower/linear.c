// Matrix products, attention, convolution and pooling. Later opsets only added attributes, whose defaults are
// the earlier behaviour.
#include "formats/formulas/einsum.h"
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

static Error *lower_gemm_broadcast(Lowering *lowering) {
    lowering_take(lowering, "broadcast", ATTRIBUTE_INT);
    return lower_as_is(lowering);
}

// A depthwise convolution over the past steps and the new ones, the last of which are the next state.
static Error *lower_causal_convolution(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *weights = lowering_input(lowering, 1);
    Value *past = lowering_optional_input(lowering, 3);
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    bool is_swish = lowering_take_choice(lowering, "activation", "none", activations) > 0;
    TRY(require_rank(x, 3, "the input"));
    Dim channels = dim_merge(shape_dim(value_shape(weights), 0), shape_dim(value_shape(x), 1));
    if (!dim_is_known(channels))
        return error_unsupported("the number of channels must be fixed");
    Value *history = build(builder, "Sub", build_dim(builder, weights, 2), build_size(builder, 1));
    Value *pads = build_joined(builder, 0, VALUES(history, build_size(builder, 0)));
    Value *steps = past ? build_joined(builder, 2, VALUES(past, x))
                        : build(builder, "Pad", x, pads, NULL, build_size(builder, 2));
    if (lowering->output_count > 1)
        lowering->outputs[1] = build_stretch(builder, steps, 2, build_dim(builder, x, 2), NULL);
    Value *y = build_with(builder, "Conv", ATTRIBUTES(int_attribute("group", channels)), steps, weights,
                          lowering_optional_input(lowering, 2));
    y = build_reshaped(builder, y, VALUES(build(builder, "Shape", x)));
    return lower_to(lowering, is_swish ? build(builder, "Swish", y) : y);
}

static const LoweringRule rules[] = {
    {"Gemm", 1, 6, lower_gemm_broadcast},
    {"Gemm", 7, NEWEST, lower_as_is},
    {"MatMul", 1, NEWEST, lower_as_is},
    {"Einsum", 1, NEWEST, lower_einsum},
    {"Attention", 1, NEWEST, lower_as_is},
    {"Conv", 1, NEWEST, lower_as_is},
    {"ConvTranspose", 1, NEWEST, lower_as_is},
    {"MaxPool", 1, NEWEST, lower_as_is},
    {"AveragePool", 1, NEWEST, lower_as_is},
    {"GlobalMaxPool", 1, NEWEST, lower_as_is},
    {"GlobalAveragePool", 1, NEWEST, lower_as_is},
    {"LpPool", 2, NEWEST, lower_as_is},
    {"GlobalLpPool", 2, NEWEST, lower_as_is},
    {"Det", 1, NEWEST, lower_as_is},
    {"DeformConv", 1, NEWEST, lower_as_is},
    {"LinearAttention", 27, NEWEST, lower_as_is},
    {"CausalConvWithState", 27, NEWEST, lower_causal_convolution},
};

const LoweringFamily linear_lowerings = {"", rules, COUNT_OF(rules)};
