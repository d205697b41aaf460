// Ops that rearrange, cut or sample images.
#include <inttypes.h>

#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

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
    int64_t side = 0;
    TRY(lowering_take_count(lowering, "blocksize", 0, &side));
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
static bool takes_dcr(Lowering *lowering) {
    return lowering_take_choice(lowering, "mode", "DCR", (const char *[]){"DCR", "CRD", NULL}) == 0;
}

static Error *lower_depth_to_space(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Blocking sizes;
    TRY(read_blocking(lowering, true, &sizes));
    bool is_dcr = takes_dcr(lowering);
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
    TRY(read_blocking(lowering, false, &sizes));
    bool is_dcr = takes_dcr(lowering);
    Value *height = build(builder, "Div", sizes.height, sizes.side);
    Value *width = build(builder, "Div", sizes.width, sizes.side);
    Value *y = build_reshaped(builder, lowering_input(lowering, 0),
                              VALUES(sizes.batch, sizes.channels, height, sizes.side, width, sizes.side));
    y = build_permuted(builder, y, is_dcr ? INTS(0, 3, 5, 1, 2, 4) : INTS(0, 1, 3, 5, 2, 4));
    Value *channels = build(builder, "Mul", sizes.channels, sizes.area);
    return lower_to(lowering, build_reshaped(builder, y, VALUES(sizes.batch, channels, height, width)));
}

// Negative pads crop. Division rounds towards 0, so either way the odd element is at the end.
static Error *lower_center_crop_pad(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    lowering_move_to_input(lowering, "axes", 2);
    Value *axes = lowering_optional_input(lowering, 2);
    Value *sizes = build(builder, "Shape", x);
    sizes = axes ? build(builder, "Gather", sizes, axes) : sizes;
    Value *wanted = build_cast(builder, lowering_input(lowering, 1), RABBET_INT64);
    REQUIRE(!shape_differs(value_shape(wanted), value_shape(sizes)),
            "the new shape must have a size for each axis");
    Value *growth = build(builder, "Sub", wanted, sizes);
    Value *before = build(builder, "Div", growth, build_int(builder, 2));
    Value *pads = build_joined(builder, 0, VALUES(before, build(builder, "Sub", growth, before)));
    return lower_to(lowering, build(builder, "Pad", x, pads, NULL, axes));
}

// The shape that the pool took, if its windows left nothing over.
static Error *build_unpooled_shape(Lowering *lowering, Value **out_shape) {
    Builder *builder = lowering->builder;
    Ints kernel = node_ints(lowering->node, "kernel_shape");
    Ints strides = node_ints(lowering->node, "strides");
    Ints pads = node_ints(lowering->node, "pads");
    int rank = kernel.count;
    TRY(shape_check_rank(rank + 2));
    TRY(require_rank(lowering_input(lowering, 0), rank + 2, "the input of this kernel_shape"));
    REQUIRE((strides.count == 0 || strides.count == rank) && (pads.count == 0 || pads.count == 2 * rank),
            "the strides and pads do not suit a kernel of %d axes", rank);
    int64_t factors[MAX_RANK] = {1, 1};
    int64_t addends[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        int64_t parts[] = {kernel.items[i], strides.count > 0 ? strides.items[i] : 1,
                           pads.count > 0 ? pads.items[i] : 0, pads.count > 0 ? pads.items[rank + i] : 0};
        for (int k = 0; k < COUNT_OF(parts); k++)
            REQUIRE(parts[k] >= 0 && parts[k] <= INT32_MAX, "a kernel, stride or pad cannot be %" PRId64,
                    parts[k]);
        factors[2 + i] = parts[1];
        addends[2 + i] = parts[0] - parts[1] - parts[2] - parts[3];
    }
    Value *shape = build(builder, "Shape", lowering_input(lowering, 0));
    shape = build(builder, "Mul", shape, build_ints(builder, (Ints){factors, rank + 2}));
    *out_shape = build(builder, "Add", shape, build_ints(builder, (Ints){addends, rank + 2}));
    return NULL;
}

// The indices are positions in the result, as MaxPool gave them. ONNX's own example counts them in the shape
// that the attributes imply, which would scramble every image whose size the pool did not divide.
static Error *lower_max_unpool(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *shape = lowering_optional_input(lowering, 2);
    if (!shape)
        TRY(build_unpooled_shape(lowering, &shape));
    Value *zeros = build_zeros(builder, x->tensor.dtype, shape);
    zeros = build_flat(builder, zeros);
    Value *indices = build_flat(builder, lowering_input(lowering, 1));
    Value *y = build(builder, "ScatterElements", zeros, indices, build_flat(builder, x));
    return lower_to(lowering, build_reshaped(builder, y, VALUES(shape)));
}

// The centers of so many pixels, where -1 and 1 are the outer centers if aligned, and else the outer edges.
static Value *build_centers(Builder *builder, Value *size, bool is_aligned, DType dtype) {
    Value *last = build_with_number(builder, "Sub", size, 1);
    Value *doubled =
        build(builder, "Sub", build_with_number(builder, "Mul", build_counting(builder, size), 2), last);
    Value *span = is_aligned ? build_with_number(builder, "Max", last, 1) : size;
    Value *centers = build_cast(builder, doubled, dtype);
    return build(builder, "Div", centers, build_cast(builder, span, dtype));
}

// The sum of theta's last column and of each other one times a coordinate, which broadcasts along its own
// axis.
static Error *lower_affine_grid(Lowering *lowering) {
    static const int64_t axes[] = {1, 2, 3};
    Builder *builder = lowering->builder;
    Value *theta = lowering_input(lowering, 0);
    Value *sizes = lowering_input(lowering, 1);
    bool is_aligned = lowering_take_int(lowering, "align_corners", 0);
    Dim rank = dim_merge(shape_dim(value_shape(theta), 1), dim_add(tensor_count(&sizes->tensor), -2));
    if (!dim_is_known(rank))
        return error_unsupported("the number of spatial axes must be fixed");
    REQUIRE((rank == 2 || rank == 3) &&
                !shape_differs(value_shape(theta), &SHAPE(DIM_UNKNOWN, rank, rank + 1)),
            "theta has the shape %s, which does not suit a grid of %" PRId64 " axes",
            shape_text(value_shape(theta)).text, rank);
    Value *spread = build(builder, "Unsqueeze", theta, build_ints(builder, (Ints){axes, (int)rank}));
    Value *grid = build_taken(builder, spread, -1, build_int(builder, rank));
    for (int column = (int)rank - 1; column >= 0; column--) {
        Value *size = build_member(builder, sizes, -1 - column);
        Value *centers = build_centers(builder, size, is_aligned, theta->tensor.dtype);
        centers = build(builder, "Unsqueeze", centers, build_ints(builder, (Ints){axes, column + 1}));
        Value *factors = build_taken(builder, spread, -1, build_int(builder, column));
        grid = build(builder, "Add", grid, build(builder, "Mul", centers, factors));
    }
    return lower_to(lowering, grid);
}

// Before opset 20 the modes were "bilinear" and "bicubic".
static Error *lower_grid_sample(Lowering *lowering) {
    const char *mode = lowering_take_string(lowering, "mode", "linear");
    bool is_old_name = text_equal(mode, "bilinear") || text_equal(mode, "bicubic");
    lowering_set(lowering, string_attribute("mode", is_old_name ? mode + strlen("bi") : mode));
    return lower_as_is(lowering);
}

static Error *lower_unshifted_roi_align(Lowering *lowering) {
    if (!lowering_has(lowering, "coordinate_transformation_mode"))
        lowering_set(lowering, string_attribute("coordinate_transformation_mode", "output_half_pixel"));
    return lower_as_is(lowering);
}

static const LoweringRule rules[] = {
    {"DepthToSpace", 1, NEWEST, lower_depth_to_space},
    {"SpaceToDepth", 1, NEWEST, lower_space_to_depth},
    {"CenterCropPad", 1, NEWEST, lower_center_crop_pad},
    {"MaxUnpool", 1, NEWEST, lower_max_unpool},
    {"AffineGrid", 1, NEWEST, lower_affine_grid},
    {"GridSample", 1, NEWEST, lower_grid_sample},
    {"RoiAlign", 1, 15, lower_unshifted_roi_align},
    {"RoiAlign", 16, NEWEST, lower_as_is},
    {"MaxRoiPool", 1, NEWEST, lower_as_is},
    {"Col2Im", 1, NEWEST, lower_as_is},
};

const LoweringFamily image_lowerings = {"", rules, COUNT_OF(rules)};
