// Fourier transforms, and the windows and filters that go with them. Those are formulas in float64, which
// fold to constants unless their sizes come as data.
#include <math.h>

#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

static Error *lower_dft_attribute(Lowering *lowering) {
    lowering_set_input(lowering, 2, build_int(lowering->builder, lowering_take_int(lowering, "axis", 1)));
    return lower_as_is(lowering);
}

static Value *real_input(Lowering *lowering, int slot) {
    Value *scalar = build(lowering->builder, "Squeeze", lowering_input(lowering, slot));
    return build_cast(lowering->builder, scalar, RABBET_FLOAT64);
}

static Value *build_real_counting(Builder *builder, Value *count) {
    return build(builder, "Range", build_scalar(builder, RABBET_FLOAT64, 0), count,
                 build_scalar(builder, RABBET_FLOAT64, 1));
}

static Error *lower_to_output_type(Lowering *lowering, Value *result) {
    Attribute to = int_attribute("to", lowering_take_int(lowering, "output_datatype", RABBET_FLOAT32));
    return lower_to(lowering, build_with(lowering->builder, "Cast", ATTRIBUTES(to), result));
}

// The terms weigh the cosines of 0, 1 and 2 times the angle.
static Error *lower_cosine_window(Lowering *lowering, const double terms[3]) {
    Builder *builder = lowering->builder;
    Value *size = real_input(lowering, 0);
    Value *period = build_with_number(builder, "Sub", size, !lowering_take_int(lowering, "periodic", 1));
    Value *turns = build(builder, "Div", build_real_counting(builder, size), period);
    Value *sum = build_scalar(builder, RABBET_FLOAT64, terms[0]);
    for (int k = 1; k < 3 && terms[k] != 0; k++) {
        Value *cosine = build(builder, "Cos", build_with_number(builder, "Mul", turns, 2 * M_PI * k));
        sum = build(builder, "Add", sum, build_with_number(builder, "Mul", cosine, terms[k]));
    }
    return lower_to_output_type(lowering, sum);
}

static Error *lower_hann(Lowering *lowering) {
    return lower_cosine_window(lowering, (double[]){0.5, -0.5, 0});
}

static Error *lower_hamming(Lowering *lowering) {
    return lower_cosine_window(lowering, (double[]){25.0 / 46, -21.0 / 46, 0});
}

static Error *lower_blackman(Lowering *lowering) {
    return lower_cosine_window(lowering, (double[]){0.42, -0.5, 0.08});
}

enum { MEL_BINS, MEL_DFT_LENGTH, MEL_SAMPLE_RATE, MEL_LOWER_EDGE, MEL_UPPER_EDGE };

// The mel scale is proportional to the logarithm of this many hertz plus the frequency.
#define MEL_BREAK 700.0

// For each filter, the spectrum's bin at its start, its peak or its end: corner 0, 1 or 2.
static Value *build_corners(Lowering *lowering, int corner) {
    Builder *builder = lowering->builder;
    Value *count = real_input(lowering, MEL_BINS);
    Value *lowest = build_with_number(builder, "Add", real_input(lowering, MEL_LOWER_EDGE), MEL_BREAK);
    Value *highest = build_with_number(builder, "Add", real_input(lowering, MEL_UPPER_EDGE), MEL_BREAK);
    Value *place = build_with_number(builder, "Add", build_real_counting(builder, count), corner);
    place = build(builder, "Div", place, build_with_number(builder, "Add", count, 2));
    Value *growth = build(builder, "Pow", build(builder, "Div", highest, lowest), place);
    Value *hertz = build_with_number(builder, "Sub", build(builder, "Mul", lowest, growth), MEL_BREAK);
    Value *bins = build(builder, "Mul", hertz,
                        build_with_number(builder, "Add", real_input(lowering, MEL_DFT_LENGTH), 1));
    return build(builder, "Floor", build(builder, "Div", bins, real_input(lowering, MEL_SAMPLE_RATE)));
}

// Triangles that are 1 at their peaks. A side of no width divides to minus infinity, and so gives 0.
static Error *lower_mel_weights(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *half =
        build(builder, "Floor", build_with_number(builder, "Div", real_input(lowering, MEL_DFT_LENGTH), 2));
    Value *bins = build_unsqueezed(
        builder, build_real_counting(builder, build_with_number(builder, "Add", half, 1)), 1);
    Value *start = build_corners(lowering, 0);
    Value *peak = build_corners(lowering, 1);
    Value *end = build_corners(lowering, 2);
    Value *foot = build(builder, "Where", build(builder, "Less", bins, peak), start, end);
    Value *rise = build(builder, "Sub", bins, peak);
    Value *width = build(builder, "Abs", build(builder, "Sub", foot, peak));
    Value *drop = build(builder, "Div", build(builder, "Abs", rise), width);
    Value *one = build_scalar(builder, RABBET_FLOAT64, 1);
    Value *slope = build(builder, "Relu", build(builder, "Sub", one, drop));
    return lower_to_output_type(lowering,
                                build(builder, "Where", build(builder, "Equal", bins, peak), one, slope));
}

static const LoweringRule rules[] = {
    {"DFT", 1, 19, lower_dft_attribute},
    {"DFT", 20, NEWEST, lower_as_is},
    {"STFT", 1, NEWEST, lower_as_is},
    {"HannWindow", 1, NEWEST, lower_hann},
    {"HammingWindow", 1, NEWEST, lower_hamming},
    {"BlackmanWindow", 1, NEWEST, lower_blackman},
    {"MelWeightMatrix", 1, NEWEST, lower_mel_weights},
};

const LoweringFamily signal_lowerings = {"", rules, COUNT_OF(rules)};
