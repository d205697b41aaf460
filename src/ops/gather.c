// Ops that pick elements by index. Each checks its indices, turns them into positions, and copies blocks.
#include "ops/gather.h"

#include <inttypes.h>

#include "ops/families.h"
#include "ops/walk.h"

// Inlined with a constant size, the memcpy is one move.
static inline void pick_sized(uint8_t *to, const uint8_t *from, const int64_t *positions, int64_t count,
                              size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, from + positions[i] * size, size);
}

void gather_blocks(void *to, const void *from, const int64_t *positions, int64_t count, size_t size) {
    if (size == 1)
        pick_sized(to, from, positions, count, 1);
    else if (size == 2)
        pick_sized(to, from, positions, count, 2);
    else if (size == 4)
        pick_sized(to, from, positions, count, 4);
    else if (size == 8)
        pick_sized(to, from, positions, count, 8);
    else
        pick_sized(to, from, positions, count, size);
}

__attribute__((cold, noinline)) static Error *index_error(int64_t index, const Shape *data, int axis) {
    return error_invalid("the index %" PRId64 " is out of range for axis %d of %s", index, axis,
                         shape_text(data).text);
}

static inline Error *read_index(const Tensor *indices, int64_t at, const Shape *data, int axis,
                                int64_t *out_index) {
    int64_t index = indices->dtype == RABBET_INT64 ? ((const int64_t *)indices->data)[at]
                                                   : ((const int32_t *)indices->data)[at];
    int64_t size = data->dims[axis];
    *out_index = index < 0 ? index + size : index;
    return index >= -size && index < size ? NULL : index_error(index, data, axis);
}

Error *gather_read_indices(const Tensor *indices, const Shape *data, int axis, int64_t *out_indices) {
    const Tensor given = *indices; // a copy, which no store can change
    int64_t count = tensor_count(indices);
    for (int64_t i = 0; i < count; i++)
        TRY(read_index(&given, i, data, axis, &out_indices[i]));
    return NULL;
}

// The bytes of everything from an axis on.
static size_t block_bytes(const Tensor *data, int axis) {
    return dtype_bytes(data->dtype, shape_product(&data->shape, axis, data->shape.rank));
}

static void append_dims(Shape *shape, const Shape *source, int begin, int end) {
    for (int axis = begin; axis < end; axis++)
        shape->dims[shape->rank++] = source->dims[axis];
}

static Error *infer_gather(const OpCall *call) {
    const Shape *data = &call->inputs[0]->shape;
    const Shape *indices = &call->inputs[1]->shape;
    Shape *output = &call->outputs[0]->shape;
    TRY(op_check_dtype(call, 1, DTYPES_INDEX));
    if (!op_ranks_known(call))
        return NULL;
    int axis = 0;
    TRY(op_axis(call, "axis", data->rank, &axis));
    TRY(shape_check_rank(data->rank - 1 + indices->rank));
    output->rank = 0;
    append_dims(output, data, 0, axis);
    append_dims(output, indices, 0, indices->rank);
    append_dims(output, data, axis + 1, data->rank);
    return NULL;
}

static Error *run_gather(const OpCall *call) {
    const Tensor *data = call->inputs[0];
    int axis = 0;
    int64_t *indices = arena_buffer(call->scratch, tensor_count(call->inputs[1]) * sizeof(int64_t));
    TRY(op_axis(call, "axis", data->shape.rank, &axis));
    TRY(gather_read_indices(call->inputs[1], &call->inputs[0]->shape, axis, indices));
    int64_t count = tensor_count(call->inputs[1]);
    size_t block = block_bytes(data, axis + 1);
    uint8_t *to = call->outputs[0]->data;
    const uint8_t *from = data->data;
    for (int64_t left = shape_product(&data->shape, 0, axis); left > 0; left--) {
        gather_blocks(to, from, indices, count, block);
        to += count * block;
        from += data->shape.dims[axis] * block;
    }
    return NULL;
}

Error *gather_check_elements(const OpCall *call) {
    const Shape *data = &call->inputs[0]->shape;
    const Shape *indices = &call->inputs[1]->shape;
    TRY(op_check_dtype(call, 1, DTYPES_INDEX));
    if (!op_ranks_known(call))
        return NULL;
    int axis = 0;
    TRY(op_axis(call, "axis", data->rank, &axis));
    bool fits = indices->rank == data->rank;
    for (int other = 0; other < data->rank && fits; other++)
        fits = other == axis || !dim_is_known(data->dims[other]) || indices->dims[other] <= data->dims[other];
    REQUIRE(fits, "indices of the shape %s do not fit data of the shape %s", shape_text(indices).text,
            shape_text(data).text);
    return NULL;
}

static Error *infer_gather_elements(const OpCall *call) {
    const Shape *indices = &call->inputs[1]->shape;
    int data_rank = call->inputs[0]->shape.rank;
    call->outputs[0]->shape = indices->rank == RANK_UNKNOWN ? shape_of_rank(data_rank) : *indices;
    return gather_check_elements(call);
}

static Error *locate_elements(const OpCall *call, int64_t *row) {
    const Tensor *data = call->inputs[0];
    const Shape *indices = &call->inputs[1]->shape;
    int axis = 0;
    TRY(op_axis(call, "axis", data->shape.rank, &axis));
    TRY(gather_read_indices(call->inputs[1], &data->shape, axis, row));
    int64_t strides[MAX_RANK];
    shape_strides(&data->shape, strides);
    int64_t pitch = strides[axis];
    strides[axis] = 0;
    for (Walk walk = walk_strided(indices, 1, (const int64_t *[]){strides}); walk.rows_left > 0;
         walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++)
            row[i] = row[i] * pitch + walk.offsets[0] + i * walk.steps[0];
        row += walk.length;
    }
    return NULL;
}

Error *gather_tuples_shape(const OpCall *call, Shape *out_shape) {
    const Shape *data = &call->inputs[0]->shape;
    const Shape *indices = &call->inputs[1]->shape;
    *out_shape = SHAPE_UNKNOWN;
    TRY(op_check_dtype(call, 1, DTYPES_INDEX));
    if (!op_ranks_known(call))
        return NULL;
    REQUIRE(data->rank > 0 && indices->rank > 0, "neither the data nor the indices can be a scalar");
    int64_t batch_rank = node_int(call->node, "batch_dims");
    REQUIRE(batch_rank >= 0 && batch_rank < MIN(data->rank, indices->rank),
            "batch_dims is %" PRId64 ", but must be below the ranks of %s and %s", batch_rank,
            shape_text(data).text, shape_text(indices).text);
    Dim width = shape_dim(indices, -1);
    if (!dim_is_known(width))
        return NULL;
    REQUIRE(batch_rank + width <= data->rank, "indices of %" PRId64 " axes are too long for %s", width,
            shape_text(data).text);
    TRY(shape_check_rank(indices->rank - 1 + data->rank - batch_rank - width));
    out_shape->rank = 0;
    append_dims(out_shape, indices, 0, indices->rank - 1);
    append_dims(out_shape, data, (int)(batch_rank + width), data->rank);
    for (int axis = 0; axis < batch_rank; axis++) {
        REQUIRE(!dim_differs(data->dims[axis], indices->dims[axis]), "the batches of %s and %s differ",
                shape_text(data).text, shape_text(indices).text);
        out_shape->dims[axis] = dim_merge(data->dims[axis], indices->dims[axis]);
    }
    return NULL;
}

static Error *infer_gather_nd(const OpCall *call) {
    return gather_tuples_shape(call, &call->outputs[0]->shape);
}

static Error *locate_tuples(const OpCall *call, const Blocks *blocks) {
    const Shape *data = &call->inputs[0]->shape;
    const Tensor tuples = *call->inputs[1];
    int batch_rank = (int)node_int(call->node, "batch_dims");
    int width = (int)shape_dim(&tuples.shape, -1);
    int64_t per_batch = shape_product(&tuples.shape, batch_rank, tuples.shape.rank - 1);
    for (int64_t i = 0; i < blocks->count; i++) {
        int64_t position = batch_rank > 0 ? i / per_batch : 0;
        for (int member = 0; member < width; member++) {
            int64_t index = 0;
            TRY(read_index(&tuples, i * width + member, data, batch_rank + member, &index));
            position = position * data->dims[batch_rank + member] + index;
        }
        blocks->positions[i] = position;
    }
    return NULL;
}

// ---- Either kind of index ----

static bool has_tuples(const Node *node) {
    return node_is(node, "GatherND") || node_is(node, "ScatterND");
}

Blocks gather_count_blocks(const OpCall *call) {
    const Shape *data = &call->inputs[0]->shape;
    const Shape *indices = &call->inputs[1]->shape;
    if (!has_tuples(call->node))
        return (Blocks){NULL, shape_count(indices), 1};
    int named_axes = (int)(node_int(call->node, "batch_dims") + shape_dim(indices, -1));
    return (Blocks){NULL, shape_product(indices, 0, indices->rank - 1),
                    shape_product(data, named_axes, data->rank)};
}

Error *gather_locate(const OpCall *call, const Blocks *blocks) {
    return has_tuples(call->node) ? locate_tuples(call, blocks) : locate_elements(call, blocks->positions);
}

Error *gather_find_blocks(const OpCall *call, Blocks *out_blocks) {
    *out_blocks = gather_count_blocks(call);
    out_blocks->positions = arena_buffer(call->scratch, out_blocks->count * sizeof(int64_t));
    return gather_locate(call, out_blocks);
}

static Error *run_located(const OpCall *call) {
    const Tensor *data = call->inputs[0];
    Blocks blocks;
    TRY(gather_find_blocks(call, &blocks));
    gather_blocks(call->outputs[0]->data, data->data, blocks.positions, blocks.count,
                  dtype_bytes(data->dtype, blocks.length));
    return NULL;
}

static const Op ops[] = {
    {"Gather", 2, 2, .attributes = RULES(INT_RULE("axis", 0)), .traits = OP_MOVES_DATA, MOVES_ANY_DTYPE,
     .infer = infer_gather, .run = run_gather},
    {"GatherElements", 2, 2, .attributes = RULES(INT_RULE("axis", 0)), .traits = OP_MOVES_DATA,
     MOVES_ANY_DTYPE, .infer = infer_gather_elements, .run = run_located},
    {"GatherND", 2, 2, .attributes = RULES(INT_RULE("batch_dims", 0)), .traits = OP_MOVES_DATA,
     MOVES_ANY_DTYPE, .infer = infer_gather_nd, .run = run_located},
};

const OpFamily gather_ops = {ops, COUNT_OF(ops)};
