// Ops that rearrange, cut or sample images.
#include <inttypes.h>

#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/shaping.h"

// The sizes of a batch of images, and of the square blocks that move between its depth and its space.
typedef struct Blocking {
    Value *batch;
    Value *channels;
    Value *height;
    Value *width;
    Value *side;
    Value *area;
} Blocking;

static Error *read_blocking(Lowering *lowering, bool splits_depth, Blocking *out_sizes) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    int64_t side = lowering_take_int(lowering, "blocksize", 0);
    REQUIRE(side > 0 && side <= INT32_MAX, "the attribute blocksize cannot be %" PRId64, side);
    TRY(require_rank(x, 4, "the input"));
    for (int axis = splits_depth ? 1 : 2; axis < (splits_depth ? 2 : 4); axis++) {
        Dim size = shape_dim(value_shape(x), axis);
        REQUIRE(!dim_is_known(size) || size % (splits_depth ? side * side : side) == 0,
                "axis %d of %s does not divide into blocks of %" PRId64 " by %" PRId64, axis,
                shape_text(value_shape(x)).text, side, side);
    }
    *out_sizes =
        (Blocking){build_dim(builder, x, 0), build_dim(builder, x, 1),  build_dim(builder, x, 2),
                   build_dim(builder, x, 3), build_size(builder, side), build_size(builder, side * side)};
    return NULL;
}

// In DCR a channel's number ends with its number in the image, and in CRD it begins with that.
static Error *take_depth_mode(Lowering *lowering, bool *out_is_dcr) {
    const char *mode = lowering_take_string(lowering, "mode", "DCR");
    *out_is_dcr = text_equal(mode, "DCR");
    REQUIRE(*out_is_dcr || text_equal(mode, "CRD"), "the attribute mode cannot be '%s'", mode);
    return NULL;
}

static Error *lower_depth_to_space(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Blocking sizes;
    bool is_dcr = true;
    TRY(read_blocking(lowering, true, &sizes));
    TRY(take_depth_mode(lowering, &is_dcr));
    Value *channels = build(builder, "Div", sizes.channels, sizes.area);
    Value *depth = build_joined(builder, 0,
                                is_dcr ? VALUES(sizes.side, sizes.side, channels)
                                       : VALUES(channels, sizes.side, sizes.side));
    Value *y = build_reshaped(builder, lowering_input(lowering, 0),
                              VALUES(sizes.batch, depth, sizes.height, sizes.width));
    y = build_permuted(builder, y, is_dcr ? INTS(0, 3, 4, 1, 5, 2) : INTS(0, 1, 4, 2, 5, 3));
    Value *height = build(builder, "Mul", sizes.height, sizes.side);
    Value *width = build(builder, "Mul", sizes.width, sizes.side);
    return lower_to(lowering, build_reshaped(builder, y, VALUES(sizes.batch, channels, height, width)));
}

static Error *lower_space_to_depth(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Blocking sizes;
    bool is_dcr = true;
    TRY(read_blocking(lowering, false, &sizes));
    TRY(take_depth_mode(lowering, &is_dcr));
    Value *height = build(builder, "Div", sizes.height, sizes.side);
    Value *width = build(builder, "Div", sizes.width, sizes.side);
    Value *y = build_reshaped(builder, lowering_input(lowering, 0),
                              VALUES(sizes.batch, sizes.channels, height, sizes.side, width, sizes.side));
    y = build_permuted(builder, y, is_dcr ? INTS(0, 3, 5, 1, 2, 4) : INTS(0, 1, 3, 5, 2, 4));
    Value *channels = build(builder, "Mul", sizes.channels, sizes.area);
    return lower_to(lowering, build_reshaped(builder, y, VALUES(sizes.batch, channels, height, width)));
}

static const LoweringRule rules[] = {
    {"DepthToSpace", 1, NEWEST, lower_depth_to_space},
    {"SpaceToDepth", 1, NEWEST, lower_space_to_depth},
};

const LoweringFamily image_lowerings = {"", rules, COUNT_OF(rules)};
