#include "formats/formulas/blocks.h"

#include "formats/formulas/arranging.h"
#include "formats/formulas/dilation.h"

// ---- Space and depth ----

Value *build_space_to_depth(Builder *builder, Value *x, int64_t side) {
    if (side < 1)
        return builder_fail(builder, error_invalid("the block size must be positive"));
    Value *step = build_size(builder, side);
    Value *batch = build_dim(builder, x, 0);
    Value *height = build(builder, "Div", build_dim(builder, x, 1), step);
    Value *width = build(builder, "Div", build_dim(builder, x, 2), step);
    Value *run = build(builder, "Mul", build_dim(builder, x, 3), step);
    Value *rows = build_reshaped(builder, x, VALUES(batch, height, step, width, run));
    return build_reshaped(builder, build_permuted(builder, rows, INTS(0, 1, 3, 2, 4)),
                          VALUES(batch, height, width, build(builder, "Mul", run, step)));
}

Value *build_depth_to_space(Builder *builder, Value *x, int64_t side) {
    if (side < 1)
        return builder_fail(builder, error_invalid("the block size must be positive"));
    Value *step = build_size(builder, side);
    Value *run = build(builder, "Div", build_dim(builder, x, 3), step);
    Value *rows = build_reshaped(builder, x, VALUES(build_dims(builder, x, 0, 3), step, run));
    return build_reshaped(builder, build_permuted(builder, rows, INTS(0, 1, 3, 2, 4)),
                          VALUES(build_dim(builder, x, 0),
                                 build(builder, "Mul", build_dims(builder, x, 1, 3), step),
                                 build(builder, "Div", run, step)));
}

// ---- Space and batch ----

// The number of spatial axes. Each becomes two on the way.
static int count_blocked_axes(Builder *builder, const Value *x, const Value *block) {
    int rank = known_rank(builder, x);
    int count = known_length(builder, block);
    Error *error = count < rank ? shape_check_rank(rank + count)
                                : error_invalid("a block of %d axes does not fit the shape %s", count,
                                                shape_text(value_shape(x)).text);
    if (error)
        builder_fail(builder, error);
    return error ? 0 : count;
}

static Value *build_product(Builder *builder, Value *first, Value *factors, int count) {
    for (int i = 0; i < count; i++)
        first = build(builder, "Mul", first, build_member(builder, factors, i));
    return first;
}

Value *build_space_to_batch(Builder *builder, Value *x, Value *block, Value *paddings) {
    block = build_index_list(builder, block);
    int count = count_blocked_axes(builder, x, block);
    if (builder->error || count == 0)
        return x;
    int rank = value_rank(x);
    DType dtype = paddings->tensor.dtype;
    Value *rows =
        build_joined(builder, 0,
                     VALUES(build_zeros(builder, dtype, build_ints(builder, INTS(1, 2))), paddings,
                            build_zeros(builder, dtype, build_ints(builder, INTS(rank - 1 - count, 2)))));
    x = build_constant_border(builder, x, rows, NULL);
    Value *quotients = build(builder, "Div", build_dims(builder, x, 1, 1 + count), block);
    Value *pairs = build_index_list(builder, build_pack(builder, VALUES(quotients, block), 1));
    Value *batch = build_dim(builder, x, 0);
    x = build_reshaped(builder, x, VALUES(batch, pairs, build_dims(builder, x, 1 + count, MAX_RANK)));
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank + count; axis++)
        order[axis] = blocks_first_axis(count, axis);
    x = build_permuted(builder, x, (Ints){order, rank + count});
    return build_reshaped(
        builder, x,
        VALUES(build_product(builder, batch, block, count), build_dims(builder, x, 1 + count, MAX_RANK)));
}

static Value *interleave_batches(Builder *builder, Value *x, Value *block, int count) {
    int rank = value_rank(x);
    Value *batch = build(builder, "Div", build_dim(builder, x, 0),
                         build_product(builder, build_size(builder, 1), block, count));
    Value *parted = build_reshaped(builder, x, VALUES(block, batch, build_dims(builder, x, 1, MAX_RANK)));
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank + count; axis++)
        order[blocks_first_axis(count, axis)] = axis;
    Value *sizes = build(builder, "Mul", build_dims(builder, x, 1, 1 + count), block);
    return build_reshaped(builder, build_permuted(builder, parted, (Ints){order, rank + count}),
                          VALUES(batch, sizes, build_dims(builder, x, 1 + count, MAX_RANK)));
}

Value *build_batch_to_space(Builder *builder, Value *x, Value *block, Value *crops) {
    block = build_index_list(builder, block);
    int count = count_blocked_axes(builder, x, block);
    crops = build(builder, "Reshape", build_cast(builder, crops, RABBET_INT64),
                  build_ints(builder, INTS(count, 2)));
    if (builder->error || count == 0)
        return x;
    Value *whole = build_dilated_instead(builder, x, block, &crops);
    whole = whole ? whole : interleave_batches(builder, x, block, count);
    Value *ends = build(builder, "Sub", build_dims(builder, whole, 1, 1 + count),
                        build_taken(builder, crops, 1, build_int(builder, 1)));
    Value *axes = build_with_number(builder, "Add", build_counting(builder, build_size(builder, count)), 1);
    return build(builder, "Slice", whole, build_taken(builder, crops, 1, build_int(builder, 0)), ends, axes);
}
