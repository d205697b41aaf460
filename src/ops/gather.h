// The check of an index that comes as data, for back ends that run Gather.
#pragma once

#include <inttypes.h>

#include "ops/op.h"

// A negative index counts from the end.
static inline Error *gather_check_index(int64_t index, const Shape *data, int axis) {
    REQUIRE(index >= -data->dims[axis] && index < data->dims[axis],
            "the index %" PRId64 " is out of range for axis %d of %s", index, axis, shape_text(data).text);
    return NULL;
}
