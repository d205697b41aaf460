// Indices that come as data: what the gathers share with the scatters, and with back ends.
#pragma once

#include <inttypes.h>

#include "ops/op.h"

// A negative index counts from the end.
static inline Error *gather_check_index(int64_t index, const Shape *data, int axis) {
    REQUIRE(index >= -data->dims[axis] && index < data->dims[axis],
            "the index %" PRId64 " is out of range for axis %d of %s", index, axis, shape_text(data).text);
    return NULL;
}

// Positions count blocks of `size` bytes.
void gather_blocks(void *to, const void *from, const int64_t *positions, int64_t count, size_t size);

// The parts of a call's first input that its second names.
typedef struct Blocks {
    const int64_t *positions; // checked, and counted in blocks
    int64_t count;
    int64_t length; // of each, in elements
} Blocks;

// For indices as GatherElements has them: the shape rule's checks, and the kernel's.
Error *gather_check_elements(const OpCall *call);
Error *gather_locate_elements(const OpCall *call, Blocks *out_blocks);
// The same for GatherND's. The shape is that of what they name.
Error *gather_tuples_shape(const OpCall *call, Shape *out_shape);
Error *gather_locate_tuples(const OpCall *call, Blocks *out_blocks);
