// Col2Im, which adds sliding blocks back into an image. Its geometry is that of a convolution of the result.
#include <inttypes.h>

#include "ops/families.h"
#include "ops/window.h"

enum { PATCH_COLUMNS, PATCH_IMAGE_SHAPE, PATCH_BLOCK_SHAPE };

// The list as the sizes of images of unknown batch and channels.
static Error *read_sizes(const OpCall *call, int slot, Shape *out_shape) {
    Shape list;
    TRY(op_int_list(call, slot, &list));
    *out_shape = SHAPE_UNKNOWN;
    if (list.rank == RANK_UNKNOWN)
        return NULL;
    TRY(shape_check_rank(list.rank + 2));
    *out_shape = shape_of_rank(list.rank + 2);
    memcpy(out_shape->dims + 2, list.dims, list.rank * sizeof(Dim));
    return shape_check(out_shape);
}

static Error *resolve_blocks(const OpCall *call, Shape *out_image, Window *out_window) {
    Shape block;
    TRY(read_sizes(call, PATCH_IMAGE_SHAPE, out_image));
    TRY(read_sizes(call, PATCH_BLOCK_SHAPE, &block));
    return window_resolve(call->node, out_image, &block, out_window);
}

static Error *infer_col2im(const OpCall *call) {
    const Shape *columns = &call->inputs[PATCH_COLUMNS]->shape;
    Shape *image = &call->outputs[0]->shape;
    Window window;
    TRY(resolve_blocks(call, image, &window));
    if (image->rank == RANK_UNKNOWN)
        return NULL;
    Dim taps = 1;
    Dim blocks = 1;
    for (int axis = 0; axis < window.rank; axis++) {
        taps = dim_multiply(taps, window.axes[axis].kernel);
        blocks = dim_multiply(blocks, window.axes[axis].output);
    }
    TRY(op_check_shape(call, PATCH_COLUMNS, &SHAPE(DIM_UNKNOWN, DIM_UNKNOWN, blocks)));
    Dim rows = shape_dim(columns, 1);
    image->dims[0] = shape_dim(columns, 0);
    if (dim_is_known(rows) && dim_is_known(taps)) {
        REQUIRE(rows % taps == 0, "%" PRId64 " rows do not divide into blocks of %" PRId64, rows, taps);
        image->dims[1] = rows / taps;
    }
    return NULL;
}

// The pixel under one tap of one block, or -1 in the padding.
static int64_t find_target(const Window *window, int64_t tap, int64_t block) {
    int64_t target = 0;
    int64_t stride = 1;
    for (int i = window->rank - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t pixel = axis_position(axis, block % axis->output, tap % axis->kernel);
        if (!axis_holds(axis, pixel))
            return -1;
        target += pixel * stride;
        stride *= axis->input;
        block /= axis->output;
        tap /= axis->kernel;
    }
    return target;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ADD_BLOCKS_AS(Type)                                          \
    for (int64_t plane = 0; plane < planes; plane++) {               \
        Type *y = (Type *)output->data + plane * pixels;             \
        const Type *x = (const Type *)columns->data + plane * count; \
        for (int64_t i = 0; i < count; i++) {                        \
            if (targets[i] >= 0)                                     \
                y[targets[i]] += x[i];                               \
        }                                                            \
    }
// NOLINTEND(bugprone-macro-parentheses)

static Error *run_col2im(const OpCall *call) {
    const Tensor *columns = call->inputs[PATCH_COLUMNS];
    const Tensor *output = call->outputs[0];
    Shape image;
    Window window;
    TRY(resolve_blocks(call, &image, &window));
    int64_t planes = shape_product(&output->shape, 0, 2);
    int64_t pixels = tensor_count(output) / planes;
    int64_t count = tensor_count(columns) / planes;
    int64_t blocks = columns->shape.dims[2];
    int64_t *targets = arena_buffer(call->scratch, count * sizeof(int64_t));
    for (int64_t i = 0; i < count; i++)
        targets[i] = find_target(&window, i / blocks, i % blocks);
    memset(output->data, 0, tensor_bytes(output));
    if (output->dtype == RABBET_FLOAT32) {
        ADD_BLOCKS_AS(float)
    } else if (output->dtype == RABBET_FLOAT64) {
        ADD_BLOCKS_AS(double)
    } else {
        ADD_BLOCKS_AS(uint64_t)
    }
    return NULL;
}

static const Op ops[] = {
    {"Col2Im", 3, 3,
     .attributes =
         RULES(OPTIONAL_RULE("pads", INTS), OPTIONAL_RULE("strides", INTS), OPTIONAL_RULE("dilations", INTS)),
     .shape_inputs = INPUT_BIT(PATCH_IMAGE_SHAPE) | INPUT_BIT(PATCH_BLOCK_SHAPE),
     .accepts = DTYPES_NUMBER | DTYPE(BOOL), .computes = DTYPES_WORKING, .infer = infer_col2im,
     .run = run_col2im},
};

const OpFamily patch_ops = {ops, COUNT_OF(ops)};
