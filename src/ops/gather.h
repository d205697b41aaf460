// Indices that come as data: what the gathers share with the scatters, and with back ends.
#pragma once

#include "ops/op.h"

// Checks int32 or int64 indices along an axis, and counts them from the front.
Error *gather_read_indices(const Tensor *indices, const Shape *data, int axis, int64_t *out_indices);

// Positions count blocks of `size` bytes.
void gather_blocks(void *to, const void *from, const int64_t *positions, int64_t count, size_t size);

// The parts of a call's first input that its second names.
typedef struct Blocks {
    int64_t *positions; // checked, and counted in blocks
    int64_t count;
    int64_t length; // of each, in elements
} Blocks;

// For the shape rules: the checks of GatherElements' indices, and the shape of what GatherND's name.
Error *gather_check_elements(const OpCall *call);
Error *gather_tuples_shape(const OpCall *call, Shape *out_shape);

// These serve both of those ops, and their scatters. The first needs only shapes, and gives no positions.
Blocks gather_count_blocks(const OpCall *call);
// Fills in the positions, for which the caller has found room.
Error *gather_locate(const OpCall *call, const Blocks *blocks);
// Both at once, in the call's scratch.
Error *gather_find_blocks(const OpCall *call, Blocks *out_blocks);
