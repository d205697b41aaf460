// Walks several strided tensors together, a row at a time. Axes that can be are merged, so rows are long.
//
//     for (Walk walk = walk_broadcast(...); walk.rows_left > 0; walk_next(&walk))
//         for (int64_t i = 0; i < walk.length; i++)
//             ... data[walk.offsets[operand] + i * walk.steps[operand]] ...
#pragma once

#include "graph/shape.h"

enum { WALK_MAX_OPERANDS = 4 };

// Offsets, steps and strides count elements.
typedef struct Walk {
    int64_t rows_left;
    int64_t length;
    int64_t offsets[WALK_MAX_OPERANDS];
    int64_t steps[WALK_MAX_OPERANDS];

    int outer_rank; // its axes are listed innermost first
    int64_t extents[MAX_RANK];
    int64_t position[MAX_RANK];
    int64_t strides[MAX_RANK][WALK_MAX_OPERANDS];
} Walk;

// Each operand has a stride for each axis of the shape; it may be 0 or negative.
Walk walk_strided(const Shape *shape, int operand_count, const int64_t *const *strides);
// Each operand is dense, and broadcasts to the shape. Steps are then 0 or 1.
Walk walk_broadcast(const Shape *shape, int operand_count, const Shape *const *operands);
void walk_next(Walk *walk);

// The strides with which a dense tensor reads as one of a broadcast shape of that rank.
void broadcast_strides(const Shape *shape, int rank, int64_t out_strides[MAX_RANK]);

// Copies a box of elements, in blocks where they are adjacent and in tiles where it is transposed. Neither
// side need be aligned.
void copy_strided(void *to, const int64_t *to_strides, const void *from, const int64_t *from_strides,
                  const Shape *shape, size_t element_size);
// Repeats the first `filled` bytes until there are `wanted`.
void repeat_bytes(void *data, size_t filled, size_t wanted);
// Sets `count` elements to one, or to zero for NULL.
void fill_elements(void *to, const void *element, size_t element_size, int64_t count);
