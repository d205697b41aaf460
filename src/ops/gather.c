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

// A copy of the indices, checked and counted from the front. They are tuples for `width` axes from `axis` on.
static Error *read_indices(const OpCall *call, int axis, int width, int64_t **out_indices) {
    const Shape *data = &call->inputs[0]->shape;
    const int64_t *given = op_read_as(call, 1, RABBET_INT64);
    int64_t count = tensor_count(call->inputs[1]);
    int64_t *indices = arena_buffer(call->scratch, count * sizeof(int64_t));
    for (int member = 0; member < width; member++) {
        int64_t size = data->dims[axis + member];
        for (int64_t i = member; i < count; i += width) {
            TRY(gather_check_index(given[i], data, axis + member));
            indices[i] = given[i] < 0 ? given[i] + size : given[i];
        }
    }
    *out_indices = indices;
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
    int64_t *indices = NULL;
    TRY(op_axis(call, "axis", data->shape.rank, &axis));
    TRY(read_indices(call, axis, 1, &indices));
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

Error *gather_locate_elements(const OpCall *call, Blocks *out_blocks) {
    const Tensor *data = call->inputs[0];
    const Shape *indices = &call->inputs[1]->shape;
    int axis = 0;
    int64_t *row = NULL;
    TRY(op_axis(call, "axis", data->shape.rank, &axis));
    TRY(read_indices(call, axis, 1, &row));
    *out_blocks = (Blocks){row, shape_count(indices), 1};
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

static Error *run_located(const OpCall *call, Error *(*locate)(const OpCall *, Blocks *)) {
    const Tensor *data = call->inputs[0];
    Blocks blocks;
    TRY(locate(call, &blocks));
    gather_blocks(call->outputs[0]->data, data->data, blocks.positions, blocks.count,
                  dtype_bytes(data->dtype, blocks.length));
    return NULL;
}

static Error *run_gather_elements(const OpCall *call) {
    return run_located(call, gather_locate_elements);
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

Error *gather_locate_tuples(const OpCall *call, Blocks *out_blocks) {
    const Tensor *data = call->inputs[0];
    const Shape *tuples = &call->inputs[1]->shape;
    int batch_rank = (int)node_int(call->node, "batch_dims");
    int width = (int)shape_dim(tuples, -1);
    int64_t *indices = NULL;
    TRY(read_indices(call, batch_rank, width, &indices));
    int64_t count = shape_product(tuples, 0, tuples->rank - 1);
    int64_t per_batch = shape_product(tuples, batch_rank, tuples->rank - 1);
    int64_t *positions = arena_buffer(call->scratch, count * sizeof(int64_t));
    for (int64_t i = 0; i < count; i++) {
        positions[i] = i / per_batch;
        for (int member = 0; member < width; member++)
            positions[i] = positions[i] * data->shape.dims[batch_rank + member] + indices[i * width + member];
    }
    *out_blocks =
        (Blocks){positions, count, shape_product(&data->shape, batch_rank + width, data->shape.rank)};
    return NULL;
}

static Error *run_gather_nd(const OpCall *call) {
    return run_located(call, gather_locate_tuples);
}

static const Op ops[] = {
    {"Gather", 2, 2, .attributes = RULES(INT_RULE("axis", 0)), .traits = OP_MOVES_DATA, MOVES_ANY_DTYPE,
     .infer = infer_gather, .run = run_gather},
    {"GatherElements", 2, 2, .attributes = RULES(INT_RULE("axis", 0)), .traits = OP_MOVES_DATA,
     MOVES_ANY_DTYPE, .infer = infer_gather_elements, .run = run_gather_elements},
    {"GatherND", 2, 2, .attributes = RULES(INT_RULE("batch_dims", 0)), .traits = OP_MOVES_DATA,
     MOVES_ANY_DTYPE, .infer = infer_gather_nd, .run = run_gather_nd},
};

const OpFamily gather_ops = {ops, COUNT_OF(ops)};
