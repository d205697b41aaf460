#include "formats/formulas/images.h"

#include <inttypes.h>

#include "ops/resize.h"

enum { HEIGHT = 1, WIDTH };

static Value *build_resize(Builder *builder, Value *x, Value *sizes, PixelGrid grid, const char *mode) {
    const char *mapping = grid.aligns_corners           ? "align_corners"
                          : grid.has_half_pixel_centers ? "half_pixel"
                                                        : "asymmetric";
    bool rounds = grid.aligns_corners || grid.has_half_pixel_centers;
    AttributeList attributes = ATTRIBUTES(
        string_attribute("mode", mode), string_attribute("coordinate_transformation_mode", mapping),
        string_attribute("nearest_mode", rounds ? "round_prefer_ceil" : "floor"),
        ints_attribute("axes", INTS(HEIGHT, WIDTH)));
    return build_with(builder, "Resize", attributes, x, NULL, NULL, build_cast(builder, sizes, RABBET_INT64));
}

Value *build_bilinear_resize(Builder *builder, Value *x, Value *sizes, PixelGrid grid) {
    if (grid.aligns_corners && grid.has_half_pixel_centers)
        return builder_fail(builder,
                            error_invalid("align_corners and half_pixel_centers cannot both be set"));
    return build_resize(builder, x, sizes, grid, "linear");
}

Value *build_source_places(Builder *builder, Value *x, Value *sizes, PixelGrid grid, int axis) {
    Value *zero = build_scalar(builder, RABBET_FLOAT32, 0);
    Value *one = build_scalar(builder, RABBET_FLOAT32, 1);
    Value *from = build_cast(builder, build_dim(builder, x, axis), RABBET_FLOAT32);
    Value *to = build(builder, "Gather", sizes, build_int(builder, axis - HEIGHT));
    to = build_cast(builder, to, RABBET_FLOAT32);
    Value *last = build(builder, "Sub", from, one);
    Value *step = build(builder, "Div", from, to);
    if (grid.aligns_corners) {
        Value *between_corners = build(builder, "Div", last, build(builder, "Sub", to, one));
        step = build(builder, "Where", build(builder, "Greater", to, one), between_corners, step);
    }
    Value *places = build(builder, "Range", zero, to, one);
    if (grid.has_half_pixel_centers)
        places = build_with_number(builder, "Add", places, 0.5);
    return build(builder, "Mul", places, step);
}

// The input pixel of each output pixel along an axis.
static Value *build_nearest_sources(Builder *builder, Value *x, Value *sizes, PixelGrid grid, int axis) {
    Value *places = build_source_places(builder, x, sizes, grid, axis);
    Value *last = build_with_number(builder, "Sub", build_dim(builder, x, axis), 1);
    last = build_cast(builder, last, RABBET_FLOAT32);
    if (grid.aligns_corners)
        places = build_with_number(builder, "Add", places, 0.5);
    return build_cast(builder, build(builder, "Min", places, last), RABBET_INT32);
}

static bool resize_picks(Builder *builder, const Value *resized, int axis, const Value *sources) {
    if (builder->error || !node_is(resized->producer, "Resize") || !value_is_constant(sources) ||
        tensor_count(&sources->tensor) == 0)
        return false;
    Arena *scratch = arena_child(builder->graph->arena);
    OpCall call = op_call_on_values(resized->producer, scratch);
    Resize resize;
    error_free(resize_resolve(&call, &resize));
    ResizeTaps taps = resize_taps(scratch, &resize, axis);
    bool agrees = true;
    for (int64_t i = 0; i < resize.axes[axis].output; i++)
        agrees &= taps.sources[taps.starts[i]] == tensor_int(&sources->tensor, i);
    arena_destroy(scratch);
    return agrees;
}

// Resize divides where they multiply, so a pixel on a border may fall the other way. Gather serves unless
// the two are seen to agree.
Value *build_nearest_resize(Builder *builder, Value *x, Value *sizes, PixelGrid grid) {
    Value *resized = build_resize(builder, x, sizes, grid, "nearest");
    Value *rows = build_nearest_sources(builder, x, sizes, grid, HEIGHT);
    Value *columns = build_nearest_sources(builder, x, sizes, grid, WIDTH);
    if (resize_picks(builder, resized, HEIGHT, rows) && resize_picks(builder, resized, WIDTH, columns))
        return resized;
    Value *widened = build_taken(builder, x, WIDTH, columns);
    return build_taken(builder, widened, HEIGHT, rows);
}

Value *build_local_response(Builder *builder, Value *x, int64_t radius, float bias, float alpha, float beta) {
    if (radius < 0 || radius > INT32_MAX)
        return builder_fail(builder, error_invalid("the radius cannot be %" PRId64, radius));
    int64_t size = 2 * radius + 1;
    AttributeList attributes = ATTRIBUTES(
        int_attribute("size", size), float_attribute("alpha", alpha * (float)size),
        float_attribute("beta", beta), float_attribute("bias", bias), int_attribute("channels_last", 1));
    return build_with(builder, "LRN", attributes, x);
}
