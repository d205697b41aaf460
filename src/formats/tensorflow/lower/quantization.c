// The ops that round floats to the levels of an integer type, as quantization-aware training leaves them.
#include <inttypes.h>
#include <math.h>

#include "formats/formulas/elementwise.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/layers.h"

// These round halves up, which QuantizeLinear cannot. Ranges for each channel broadcast along the last axis.
static Error *lower_fake_quantization(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Value *low = lowering_input(lowering, 1);
    Value *high = lowering_input(lowering, 2);
    int64_t bits = lowering_take_int(lowering, "num_bits", 8);
    return lower_to(lowering, build_fake_quantized(lowering->builder, x, low, high, bits,
                                                   lowering_take_int(lowering, "narrow_range", 0)));
}

static void move_range_to_inputs(Lowering *lowering, const char *low, const char *high, float reach) {
    DType dtype = lowering_input(lowering, 0)->tensor.dtype;
    lowering_set_input(lowering, 1,
                       build_scalar(lowering->builder, dtype, lowering_take_float(lowering, low, -reach)));
    lowering_set_input(lowering, 2,
                       build_scalar(lowering->builder, dtype, lowering_take_float(lowering, high, reach)));
}

static Error *lower_fake_quantization_by_attributes(Lowering *lowering) {
    move_range_to_inputs(lowering, "min", "max", 6);
    return lower_fake_quantization(lowering);
}

// ---- QuantizeAndDequantize, in which zero is the level 0 ----

typedef struct Levels {
    bool is_signed;
    bool rounds_to_even;
    int64_t axis; // along which the steps vary, or -1
    Value *first;
    Value *last;
    Value *step;
    Value *density; // 1 / step, as TensorFlow rounds it
} Levels;

static void set_ends(Lowering *lowering, Levels *levels) {
    Builder *builder = lowering->builder;
    DType dtype = lowering_input(lowering, 0)->tensor.dtype;
    int64_t bits = lowering_take_int(lowering, "num_bits", 8);
    Value *given = lowering_optional_input(lowering, 3);
    bits = given && value_is_constant(given) ? first_element(given) : bits;
    if (bits < 1 || bits > 62)
        builder_fail(builder, error_invalid("num_bits must be from 1 to 62, but is %" PRId64, bits));
    Value *exponent = given ? build_cast(builder, given, dtype) : build_scalar(builder, dtype, (double)bits);
    Value *count = build(builder, "Pow", build_scalar(builder, dtype, 2),
                         build_with_number(builder, "Sub", exponent, levels->is_signed));
    levels->last = build_with_number(builder, "Sub", count, 1);
    Value *depth = lowering_take_int(lowering, "narrow_range", 0) ? levels->last : count;
    levels->first = levels->is_signed ? build(builder, "Neg", depth) : build_scalar(builder, dtype, 0);
}

// One end of the range, in a shape that broadcasts to the input's.
static Value *build_range_end(Lowering *lowering, int64_t axis, bool is_given, bool is_high) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    const char *op_name = is_high ? "ReduceMax" : "ReduceMin";
    if (axis < 0)
        return build_lone(builder,
                          is_given ? lowering_input(lowering, 1 + is_high) : build(builder, op_name, x));
    if (is_given)
        return build_aligned(builder, lowering_input(lowering, 1 + is_high), x, axis);
    int rank = known_rank(builder, x);
    int kept = known_axis(builder, axis, rank);
    int64_t others[MAX_RANK];
    for (int i = 0; i < rank - 1; i++)
        others[i] = i + (i >= kept);
    return rank > 1 ? build(builder, op_name, x, build_ints(builder, (Ints){others, rank - 1})) : x;
}

// As many levels to a unit as leave room for this end of the range.
static Value *build_density(Builder *builder, Value *level, Value *end) {
    Value *constrains = build_with_number(builder, "Greater", build(builder, "Mul", level, end), 0);
    return build(builder, "Where", constrains, build(builder, "Div", level, end),
                 build_limit(builder, end->tensor.dtype, true));
}

static void set_step(Builder *builder, Levels *levels, Value *low, Value *high) {
    Value *by_low = build_density(builder, levels->first, low);
    Value *by_high = build_density(builder, levels->last, high);
    levels->density = build(builder, "Min", by_low, by_high);
    levels->step =
        build(builder, "Where", build(builder, "Less", by_low, by_high),
              build(builder, "Div", low, levels->first), build(builder, "Div", high, levels->last));
}

static bool fits_linear_pair(const Levels *levels) {
    const Tensor *steps = &levels->step->tensor;
    bool fits = levels->rounds_to_even && steps->dtype == RABBET_FLOAT32 && value_is_constant(levels->step) &&
                value_is_constant(levels->last) && tensor_count(&levels->last->tensor) == 1 &&
                tensor_float(&levels->last->tensor, 0) == (levels->is_signed ? INT8_MAX : UINT8_MAX);
    for (int64_t i = 0; fits && i < tensor_count(steps); i++)
        fits = isnormal((float)tensor_float(steps, i)) && tensor_float(steps, i) > 0;
    return fits;
}

// The form in which back ends and other formats know quantized layers.
static Value *build_linear_pair(Builder *builder, const Levels *levels, Value *x) {
    if (tensor_float(&levels->first->tensor, 0) == -INT8_MAX)
        x = build(builder, "Max", x, build(builder, "Mul", levels->first, levels->step));
    bool is_lone = tensor_count(&levels->step->tensor) == 1;
    Value *scale = is_lone ? build_lone(builder, levels->step)
                           : build(builder, "Reshape", levels->step, build_size(builder, -1));
    Value *zero =
        build_zeros(builder, levels->is_signed ? RABBET_INT8 : RABBET_UINT8, build(builder, "Shape", scale));
    AttributeList attributes = ATTRIBUTES(int_attribute("axis", is_lone ? 1 : levels->axis));
    return build_with(builder, "DequantizeLinear", attributes,
                      build_with(builder, "QuantizeLinear", attributes, x, scale, zero), scale, zero);
}

static Error *lower_symmetric(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const char *mode = lowering_take_string(lowering, "round_mode", "HALF_TO_EVEN");
    Levels levels = {lowering_take_int(lowering, "signed_input", 1), text_equal(mode, "HALF_TO_EVEN"),
                     lowering_take_int(lowering, "axis", -1)};
    REQUIRE(levels.rounds_to_even || text_equal(mode, "HALF_UP"),
            "the round_mode must be HALF_TO_EVEN or HALF_UP, but is '%s'", mode);
    REQUIRE(levels.axis >= -1, "the axis cannot be %" PRId64, levels.axis);
    bool is_given =
        lowering_take_int(lowering, "range_given", node_is(lowering->node, "QuantizeAndDequantizeV3"));
    set_ends(lowering, &levels);
    Value *low = build_range_end(lowering, levels.axis, is_given, false);
    set_step(builder, &levels, low, build_range_end(lowering, levels.axis, is_given, true));
    Value *x = lowering_input(lowering, 0);
    if (!builder->error && (is_given || levels.is_signed) && fits_linear_pair(&levels))
        return lower_to(lowering, build_linear_pair(builder, &levels, x));
    Value *steps = build(builder, "Mul", x, levels.density);
    if (is_given)
        steps = build(builder, "Min", build(builder, "Max", steps, levels.first), levels.last);
    steps = levels.rounds_to_even ? build(builder, "Round", steps)
                                  : build(builder, "Floor", build_with_number(builder, "Add", steps, 0.5));
    return lower_to(lowering, build(builder, "Mul", steps, levels.step));
}

static Error *lower_symmetric_by_attributes(Lowering *lowering) {
    move_range_to_inputs(lowering, "input_min", "input_max", 0);
    return lower_symmetric(lowering);
}

static const TensorflowRule rules[] = {
    {"FakeQuantWithMinMaxArgs", lower_fake_quantization_by_attributes},
    {"FakeQuantWithMinMaxVars", lower_fake_quantization},
    {"FakeQuantWithMinMaxVarsPerChannel", lower_fake_quantization},
    {"QuantizeAndDequantize", lower_symmetric_by_attributes},
    {"QuantizeAndDequantizeV2", lower_symmetric},
    {"QuantizeAndDequantizeV3", lower_symmetric},
    {"QuantizeAndDequantizeV4", lower_symmetric},
};

const TensorflowFamily tensorflow_quantization_lowerings = {rules, COUNT_OF(rules)};
