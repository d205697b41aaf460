#include "ops/walk.h"

static bool continues_last_axis(const Walk *walk, int operand_count, const int64_t *const *strides,
                                int axis) {
    int last = walk->outer_rank - 1;
    for (int operand = 0; operand < operand_count && last >= 0; operand++) {
        if (strides[operand][axis] != walk->strides[last][operand] * walk->extents[last])
            return false;
    }
    return last >= 0;
}

// Makes the innermost axis the row.
static void take_row(Walk *walk) {
    walk->length = walk->extents[0];
    memcpy(walk->steps, walk->strides[0], sizeof walk->steps);
    walk->outer_rank--;
    memmove(walk->extents, walk->extents + 1, walk->outer_rank * sizeof walk->extents[0]);
    memmove(walk->strides, walk->strides + 1, walk->outer_rank * sizeof walk->strides[0]);
}

Walk walk_strided(const Shape *shape, int operand_count, const int64_t *const *strides) {
    Walk walk = {.length = 1};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        if (continues_last_axis(&walk, operand_count, strides, axis)) {
            walk.extents[walk.outer_rank - 1] *= shape->dims[axis];
            continue;
        }
        walk.extents[walk.outer_rank] = shape->dims[axis];
        for (int operand = 0; operand < operand_count; operand++)
            walk.strides[walk.outer_rank][operand] = strides[operand][axis];
        walk.outer_rank++;
    }
    if (walk.outer_rank > 0)
        take_row(&walk);
    walk.rows_left = walk.length > 0 ? shape_count(shape) / walk.length : 0;
    return walk;
}

void broadcast_strides(const Shape *shape, int rank, int64_t out_strides[MAX_RANK]) {
    int64_t stride = 1;
    for (int back = 1; back <= rank; back++) {
        int64_t extent = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        out_strides[rank - back] = extent == 1 ? 0 : stride;
        stride *= extent;
    }
}

Walk walk_broadcast(const Shape *shape, int operand_count, const Shape *const *operands) {
    int64_t strides[WALK_MAX_OPERANDS][MAX_RANK] = {{0}};
    const int64_t *rows[WALK_MAX_OPERANDS] = {0};
    for (int operand = 0; operand < operand_count; operand++) {
        broadcast_strides(operands[operand], shape->rank, strides[operand]);
        rows[operand] = strides[operand];
    }
    return walk_strided(shape, operand_count, rows);
}

void walk_next(Walk *walk) {
    walk->rows_left--;
    for (int axis = 0; axis < walk->outer_rank; axis++) {
        bool wraps = ++walk->position[axis] == walk->extents[axis];
        int64_t moves = wraps ? 1 - walk->extents[axis] : 1;
        for (int operand = 0; operand < WALK_MAX_OPERANDS; operand++)
            walk->offsets[operand] += moves * walk->strides[axis][operand];
        if (!wraps)
            return;
        walk->position[axis] = 0;
    }
}

// Inlined with a constant size, the memcpy is one move.
static inline void copy_row(uint8_t *to, const uint8_t *from, const Walk *walk, int64_t size) {
    int64_t to_step = walk->steps[0] * size;
    int64_t from_step = walk->steps[1] * size;
    for (int64_t i = 0, length = walk->length; i < length; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

void copy_strided(void *to, const int64_t *to_strides, const void *from, const int64_t *from_strides,
                  const Shape *shape, size_t element_size) {
    const int64_t *strides[] = {to_strides, from_strides};
    int64_t size = (int64_t)element_size;
    for (Walk walk = walk_strided(shape, 2, strides); walk.rows_left > 0; walk_next(&walk)) {
        uint8_t *to_row = (uint8_t *)to + walk.offsets[0] * size;
        const uint8_t *from_row = (const uint8_t *)from + walk.offsets[1] * size;
        if (walk.steps[0] == 1 && walk.steps[1] == 1)
            memcpy(to_row, from_row, walk.length * size);
        else if (size == 1)
            copy_row(to_row, from_row, &walk, 1);
        else if (size == 2)
            copy_row(to_row, from_row, &walk, 2);
        else if (size == 4)
            copy_row(to_row, from_row, &walk, 4);
        else if (size == 8)
            copy_row(to_row, from_row, &walk, 8);
        else
            copy_row(to_row, from_row, &walk, size);
    }
}
