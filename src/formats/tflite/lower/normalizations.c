// Softmax and the normalizations. INSTANCE_NORM and RMS_NORM are Circle's.
#include "formats/formulas/images.h"
#include "formats/tflite/lower/families.h"

static Error *lower_softmax(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    float beta = lowering_take_float(lowering, "beta", 0);
    x = beta == 1 ? x : build_with_number(lowering->builder, "Mul", x, beta);
    return lower_to(lowering, build(lowering->builder, "Softmax", x));
}

// LpNormalization would not do, since it has no least norm.
static Error *lower_l2_normalization(Lowering *lowering) {
    const double least_norm = 1e-6;
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *norm = build(builder, "Sqrt", build(builder, "ReduceSumSquare", x, build_size(builder, -1)));
    return lower_to(lowering, build(builder, "Div", x, build_with_number(builder, "Max", norm, least_norm)));
}

static Error *lower_local_response(Lowering *lowering) {
    return lower_to(lowering, build_local_response(lowering->builder, lowering_input(lowering, 0),
                                                   lowering_take_int(lowering, "radius", 0),
                                                   lowering_take_float(lowering, "bias", 0),
                                                   lowering_take_float(lowering, "alpha", 0),
                                                   lowering_take_float(lowering, "beta", 0)));
}

// A scale or a shift as a list, with an element for each place along an axis of the first input. The file may
// give one for all, and may quantize it in 32 bits.
static Value *build_parameter(Lowering *lowering, int slot, int axis) {
    Builder *builder = lowering->builder;
    Value *parameter = lowering_input(lowering, slot);
    const Quantization *quantization = tflite_quantization(node_input(lowering->node, slot));
    if (quantization && parameter->tensor.dtype == RABBET_INT32)
        parameter = tflite_dequantize(builder, parameter, quantization);
    parameter = build_reshaped(builder, parameter, VALUES(build_size(builder, -1)));
    return build(builder, "Expand", parameter, build_dim(builder, lowering_input(lowering, 0), axis));
}

// An input of three axes has its channels in the middle.
static Error *lower_instance_norm(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    bool channels_last = value_rank(x) != 3;
    Value *scale = build_parameter(lowering, 1, channels_last ? -1 : 1);
    Value *shift = build_parameter(lowering, 2, channels_last ? -1 : 1);
    AttributeList attributes =
        ATTRIBUTES(float_attribute("epsilon", lowering_take_float(lowering, "epsilon", 0)),
                   int_attribute("channels_last", channels_last));
    return lower_to(lowering,
                    build_with(lowering->builder, "InstanceNormalization", attributes, x, scale, shift));
}

// Its first form had a shift too.
static Error *lower_rms_norm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Attribute epsilon = float_attribute("epsilon", lowering_take_float(lowering, "epsilon", 0));
    Value *y = build_with(builder, "RMSNormalization", ATTRIBUTES(epsilon), lowering_input(lowering, 0),
                          build_parameter(lowering, 1, -1));
    bool is_shifted = lowering_optional_input(lowering, 2);
    return lower_to(lowering, is_shifted ? build(builder, "Add", y, build_parameter(lowering, 2, -1)) : y);
}

static const TfliteRule rules[] = {
    {"INSTANCE_NORM", lower_instance_norm},
    {"L2_NORMALIZATION", lower_l2_normalization},
    {"LOCAL_RESPONSE_NORMALIZATION", lower_local_response},
    {"LOG_SOFTMAX", .core_op = "LogSoftmax"},
    {"RMS_NORM", lower_rms_norm},
    {"SOFTMAX", lower_softmax},
};

const TfliteFamily tflite_normalization_lowerings = {"", rules, COUNT_OF(rules)};
