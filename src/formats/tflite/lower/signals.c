// Resizing, the Fourier transform, and Circle's rotary embedding.
#include <inttypes.h>

#include "formats/formulas/images.h"
#include "formats/formulas/spectra.h"
#include "formats/tflite/lower/families.h"

static Error *lower_resize(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *sizes = lowering_input(lowering, 1);
    TRY(require_rank(x, 4, "the input"));
    PixelGrid grid = {lowering_take_int(lowering, "align_corners", 0),
                      lowering_take_int(lowering, "half_pixel_centers", 0)};
    return lower_to(lowering, node_is(lowering->node, "RESIZE_BILINEAR")
                                  ? build_bilinear_resize(builder, x, sizes, grid)
                                  : build_nearest_resize(builder, x, sizes, grid));
}

static Error *lower_rfft_2d(Lowering *lowering) {
    Value *lengths = lowering_input(lowering, 1);
    REQUIRE(!shape_differs(value_shape(lengths), &SHAPE(2)),
            "the lengths must be a list of 2, but have the shape %s", shape_text(value_shape(lengths)).text);
    return lower_to(lowering, build_real_fft(lowering->builder, lowering_input(lowering, 0), lengths, 2));
}

// The sines and cosines are as wide as the input, and each half of it is paired with the other.
static Error *lower_rope(Lowering *lowering) {
    enum { GPT_NEOX };
    Builder *builder = lowering->builder;
    int64_t mode = lowering_take_int(lowering, "mode", GPT_NEOX);
    if (mode != GPT_NEOX)
        return error_unsupported("the mode must be GPT_NEOX, but is %" PRId64, mode);
    Value *x = lowering_input(lowering, 0);
    Dim width = shape_dim(value_shape(x), -1);
    REQUIRE(!dim_is_known(width) || width % 2 == 0, "%" PRId64 " elements cannot be turned in pairs", width);
    Value *half = build_with_number(builder, "Div", build_dim(builder, x, -1), 2);
    Value *front = build(builder, "Neg", build_stretch(builder, x, -1, half, NULL));
    Value *turned = build_joined(builder, -1, VALUES(front, build_stretch(builder, x, -1, NULL, half)));
    Value *across = build(builder, "Mul", turned, lowering_input(lowering, 1));
    Value *along = build(builder, "Mul", x, lowering_input(lowering, 2));
    return lower_to(lowering, build(builder, "Add", along, across));
}

static const TfliteRule rules[] = {
    {"RESIZE_BILINEAR", lower_resize, .operands = ON_COPIES},
    {"RESIZE_NEAREST_NEIGHBOR", lower_resize, .operands = ON_COPIES},
    {"RFFT2D", lower_rfft_2d, .takes_complex = true},
    {"ROPE", lower_rope},
};

const TfliteFamily tflite_signal_lowerings = {"", rules, COUNT_OF(rules)};
