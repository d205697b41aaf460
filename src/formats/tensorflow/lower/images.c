// Resizing, cropping and colours. Images are [batch, height, width, channels].
#include "formats/formulas/images.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/layers.h"

enum { HEIGHT = 1, WIDTH };

static Value *build_float(Builder *builder, Value *value) {
    return build_cast(builder, value, RABBET_FLOAT32);
}

static Value *build_between(Builder *builder, Value *value, Value *highest) {
    return build(builder, "Min", build_with_number(builder, "Max", value, 0), highest);
}

static Error *require_pair(const Value *sizes) {
    REQUIRE(!shape_differs(value_shape(sizes), &SHAPE(2)),
            "the size must be a list of 2, but has the shape %s", shape_text(value_shape(sizes)).text);
    return NULL;
}

// ---- Resizing ----

// Keys's cubic kernel at distances of up to 2.
static Value *build_cubic_weights(Builder *builder, Value *distances, double slope) {
    const double pieces[2][4] = {{slope + 2, -slope - 3, 0, 1}, {slope, -5 * slope, 8 * slope, -4 * slope}};
    Value *sums[2];
    for (int piece = 0; piece < 2; piece++) {
        sums[piece] = build_scalar(builder, RABBET_FLOAT32, pieces[piece][0]);
        for (int i = 1; i < 4; i++)
            sums[piece] = build_with_number(builder, "Add", build(builder, "Mul", sums[piece], distances),
                                            pieces[piece][i]);
    }
    return build(builder, "Where", build_with_number(builder, "Less", distances, 1), sums[0], sums[1]);
}

// TensorFlow takes its weights from a table, so a place is first rounded to the table's steps. With
// half-pixel centres, the taps beyond the image are dropped; otherwise they read its edge.
static Value *build_bicubic_along(Builder *builder, Value *x, Value *sizes, PixelGrid grid, int axis) {
    enum { TABLE_STEPS = 1024, TAPS = 4 };
    Value *places = build_source_places(builder, x, sizes, grid, axis);
    places = build_with_number(builder, "Sub", places, grid.has_half_pixel_centers ? 0.5 : 0);
    Value *whole = build(builder, "Floor", places);
    Value *steps = build_with_number(builder, "Mul", build(builder, "Sub", places, whole), TABLE_STEPS);
    Value *fractions = build_with_number(builder, "Div", build(builder, "Round", steps), TABLE_STEPS);
    Value *offsets =
        build_unsqueezed(builder, build_float(builder, build_ints(builder, INTS(-1, 0, 1, 2))), 1);
    Value *distances = build(builder, "Abs", build(builder, "Sub", offsets, fractions));
    Value *weights = build_cubic_weights(builder, distances, grid.has_half_pixel_centers ? -0.5 : -0.75);
    Value *taps = build(builder, "Add", offsets, whole);
    Value *last = build_float(builder, build_with_number(builder, "Sub", build_dim(builder, x, axis), 1));
    Value *sources = build_between(builder, taps, last);
    if (grid.has_half_pixel_centers) {
        weights =
            build(builder, "Mul", weights, build_float(builder, build(builder, "Equal", sources, taps)));
        weights =
            build(builder, "Div", weights, build(builder, "ReduceSum", weights, build_size(builder, 0)));
    }
    sources = build_cast(builder, sources, RABBET_INT32);
    Value *sum = NULL;
    for (int tap = 0; tap < TAPS; tap++) {
        Value *row = build_int(builder, tap);
        Value *pixels = build_taken(builder, x, axis, build_taken(builder, sources, 0, row));
        Value *factors = build_with_trailing_axes(builder, build_taken(builder, weights, 0, row), 3 - axis);
        Value *term = build(builder, "Mul", pixels, factors);
        sum = sum ? build(builder, "Add", sum, term) : term;
    }
    return sum;
}

// Only the nearest pixels keep their type.
static Error *lower_resize(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = tensorflow_ranked_input(lowering, 0, 4);
    Value *sizes = lowering_input(lowering, 1);
    TRY(require_pair(sizes));
    sizes = build(builder, "Reshape", sizes, build_size(builder, 2));
    PixelGrid grid = {lowering_take_int(lowering, "align_corners", 0),
                      lowering_take_int(lowering, "half_pixel_centers", 0)};
    REQUIRE(!grid.aligns_corners || !grid.has_half_pixel_centers,
            "align_corners and half_pixel_centers cannot both be set");
    if (node_is(lowering->node, "ResizeNearestNeighbor"))
        return lower_to(lowering, build_nearest_resize(builder, x, sizes, grid));
    x = build_float(builder, x);
    if (node_is(lowering->node, "ResizeBilinear"))
        return lower_to(lowering, build_bilinear_resize(builder, x, sizes, grid));
    x = build_bicubic_along(builder, x, sizes, grid, HEIGHT);
    return lower_to(lowering, build_bicubic_along(builder, x, sizes, grid, WIDTH));
}

// ---- Cropping ----

// Where the crops' pixels lie along one axis. Each broadcasts to [boxes, rows, columns].
typedef struct Samples {
    Value *is_inside;
    Value *neighbours[2]; // the pixels before and after, in int64
    Value *fractions;     // of the way between them
} Samples;

static Samples build_samples(Builder *builder, Value *x, Value *boxes, Value *sizes, int axis,
                             bool is_nearest) {
    Value *last = build_float(builder, build_with_number(builder, "Sub", build_dim(builder, x, axis), 1));
    Value *count = build_member(builder, sizes, axis - HEIGHT);
    Value *gaps = build_float(builder, build_with_number(builder, "Sub", count, 1));
    Value *from = build_taken(builder, boxes, 1, build_size(builder, axis - HEIGHT));
    Value *to = build_taken(builder, boxes, 1, build_size(builder, axis - HEIGHT + 2));
    Value *step = build(builder, "Div", build(builder, "Mul", build(builder, "Sub", to, from), last), gaps);
    Value *strides = build(builder, "Mul", build_float(builder, build_counting(builder, count)), step);
    Value *places = build(builder, "Add", build(builder, "Mul", from, last), strides);
    Value *middle =
        build(builder, "Mul", build_with_number(builder, "Mul", build(builder, "Add", from, to), 0.5), last);
    places = build(builder, "Where", build_with_number(builder, "Greater", gaps, 0), places, middle);
    places = build_unsqueezed(builder, places, axis == HEIGHT ? 2 : 1);
    Value *is_inside = build(builder, "Equal", build_between(builder, places, last), places);
    places = build(builder, "Where", is_inside, places, build_scalar(builder, RABBET_FLOAT32, 0));
    Value *before = build(builder, "Floor", build_with_number(builder, "Add", places, is_nearest ? 0.5 : 0));
    Value *after = build_cast(builder, build(builder, "Ceil", places), RABBET_INT64);
    return (Samples){
        is_inside, {build_cast(builder, before, RABBET_INT64), after}, build(builder, "Sub", places, before)};
}

static Value *build_blend(Builder *builder, Value *const *ends, Value *fractions) {
    Value *change = build(builder, "Sub", ends[1], ends[0]);
    return build(builder, "Add", ends[0],
                 build(builder, "Mul", change, build_unsqueezed(builder, fractions, -1)));
}

// The inputs are the images, the boxes as fractions of an image, each box's image, and the crops' size.
static Error *lower_crops(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const char *method = lowering_take_string(lowering, "method", "bilinear");
    bool is_nearest = text_equal(method, "nearest");
    REQUIRE(is_nearest || text_equal(method, "bilinear"),
            "the method must be bilinear or nearest, but is '%s'", method);
    TRY(require_pair(lowering_input(lowering, 3)));
    Value *x = tensorflow_ranked_input(lowering, 0, 4);
    Value *boxes = tensorflow_ranked_input(lowering, 1, 2);
    Value *sizes = build_index_list(builder, lowering_input(lowering, 3));
    Samples down = build_samples(builder, x, boxes, sizes, HEIGHT, is_nearest);
    Samples across = build_samples(builder, x, boxes, sizes, WIDTH, is_nearest);
    Value *images =
        build_with_trailing_axes(builder, build_index_list(builder, lowering_input(lowering, 2)), 2);
    Value *tops = build(builder, "Mul", images, build_dim(builder, x, HEIGHT));
    Value *pixels = build_with(builder, "Flatten", ATTRIBUTES(int_attribute("axis", 3)), x);
    Value *lines[2];
    for (int i = 0; i < 2; i++) {
        Value *starts = build(builder, "Mul", build(builder, "Add", tops, down.neighbours[i]),
                              build_dim(builder, x, WIDTH));
        Value *ends[2];
        for (int j = 0; j < 2; j++)
            ends[j] = build_float(builder, build_taken(builder, pixels, 0,
                                                       build(builder, "Add", starts, across.neighbours[j])));
        lines[i] = is_nearest ? ends[0] : build_blend(builder, ends, across.fractions);
    }
    Value *crops = is_nearest ? lines[0] : build_blend(builder, lines, down.fractions);
    Value *is_inside = build_unsqueezed(builder, build(builder, "And", down.is_inside, across.is_inside), -1);
    Value *fill =
        build_scalar(builder, RABBET_FLOAT32, lowering_take_float(lowering, "extrapolation_value", 0));
    return lower_to(lowering, build(builder, "Where", is_inside, crops, fill));
}

// ---- Colours ----

static Error *lower_contrast(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *factor = build_cast(builder, lowering_input(lowering, 1), x->tensor.dtype);
    Value *mean = build(builder, "ReduceMean", x, build_ints(builder, INTS(-3, -2)));
    return lower_to(
        lowering, build(builder, "Add", build(builder, "Mul", build(builder, "Sub", x, mean), factor), mean));
}

static void split_channels(Lowering *lowering, Value *out_channels[3]) {
    Builder *builder = lowering->builder;
    build_node(builder, "Split", ATTRIBUTES(int_attribute("axis", -1)),
               VALUES(lowering_input(lowering, 0), build_ints(builder, INTS(1, 1, 1))), 3, out_channels);
}

// 0 unless the divisor is positive.
static Value *build_if_positive(Builder *builder, Value *divisor, Value *quotient) {
    Value *zero = build_scalar(builder, divisor->tensor.dtype, 0);
    return build(builder, "Where", build(builder, "Greater", divisor, zero), quotient, zero);
}

// The hue lies within a sixth of a turn of the strongest colour's, and red goes first among equals.
static Error *lower_to_hsv(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *colours[3];
    split_channels(lowering, colours);
    Value *brightness = build(builder, "Max", build(builder, "Max", colours[0], colours[1]), colours[2]);
    Value *least = build(builder, "Min", build(builder, "Min", colours[0], colours[1]), colours[2]);
    Value *range = build(builder, "Sub", brightness, least);
    Value *hue = NULL;
    for (int i = 2; i >= 0; i--) {
        Value *lean = build(builder, "Sub", colours[(i + 1) % 3], colours[(i + 2) % 3]);
        Value *turns = build(builder, "Div", lean, build_with_number(builder, "Mul", range, 6));
        turns = build_with_number(builder, "Add", turns, i / 3.0);
        hue = hue ? build(builder, "Where", build(builder, "Equal", colours[i], brightness), turns, hue)
                  : turns;
    }
    hue = build_if_positive(builder, range, build(builder, "Sub", hue, build(builder, "Floor", hue)));
    Value *saturation = build_if_positive(builder, brightness, build(builder, "Div", range, brightness));
    return lower_to(lowering, build_joined(builder, -1, VALUES(hue, saturation, brightness)));
}

// Each colour's share is a trapezium of the hue, around a centre of its own. Red's is upside down.
static Error *lower_to_rgb(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *hsv[3];
    split_channels(lowering, hsv);
    DType dtype = hsv[0]->tensor.dtype;
    Value *centres = build_cast(builder, build_ints(builder, INTS(3, 2, 4)), dtype);
    Value *slopes = build_cast(builder, build_ints(builder, INTS(1, -1, -1)), dtype);
    Value *heights = build_cast(builder, build_ints(builder, INTS(-1, 2, 2)), dtype);
    Value *distances =
        build(builder, "Abs", build(builder, "Sub", build_with_number(builder, "Mul", hsv[0], 6), centres));
    Value *shares = build(builder, "Add", build(builder, "Mul", distances, slopes), heights);
    Value *one = build_scalar(builder, dtype, 1);
    Value *tinted = build(builder, "Mul", hsv[1], build_between(builder, shares, one));
    return lower_to(
        lowering,
        build(builder, "Mul", build(builder, "Add", build(builder, "Sub", one, hsv[1]), tinted), hsv[2]));
}

static const TensorflowRule rules[] = {
    {"AdjustContrastv2", lower_contrast},
    {"CropAndResize", lower_crops},
    {"HSVToRGB", lower_to_rgb},
    {"RGBToHSV", lower_to_hsv},
    {"ResizeBicubic", lower_resize},
    {"ResizeBilinear", lower_resize},
    {"ResizeNearestNeighbor", lower_resize},
};

const TensorflowFamily tensorflow_image_lowerings = {rules, COUNT_OF(rules)};
