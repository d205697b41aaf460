// Reads and writes tensors as doubles. A kernel that is not bound by arithmetic is then written once for
// every float type, and its sums lose nothing.
#pragma once

#include "ops/op.h"

#define REAL_DTYPES (DTYPE(FLOAT32) | DTYPE(FLOAT64))

// These two are for REAL_DTYPES.
static inline double real_at(const Tensor *tensor, int64_t index) {
    if (tensor->dtype == RABBET_FLOAT32)
        return ((const float *)tensor->data)[index];
    return ((const double *)tensor->data)[index];
}

static inline void real_put(const Tensor *tensor, int64_t index, double value) {
    if (tensor->dtype == RABBET_FLOAT32)
        ((float *)tensor->data)[index] = (float)value;
    else
        ((double *)tensor->data)[index] = value;
}

// Adjacent elements, of any type that takes whole bytes.
void reals_load(double *to, const Tensor *tensor, int64_t offset, int64_t count);
void reals_store(const Tensor *tensor, int64_t offset, const double *from, int64_t count);

// The elements that differ only along some adjacent axes.
typedef struct Lane {
    double *values;
    double *spare; // as much room again
    int64_t length;
    int64_t index; // among the lanes, in row-major order
} Lane;

typedef void (*LaneFunction)(const Lane *lane, const void *context);

// Makes the first output from the first input, changing each lane over the axes from `begin` up to `end`
// in place. Lanes run in parallel. Unless those are the last axes, both tensors have REAL_DTYPES.
void map_lanes(const OpCall *call, int begin, int end, LaneFunction function, const void *context);

// In place.
void reals_softmax(double *values, int64_t count);

// The call's pool if about so many steps are worth its threads, and otherwise NULL.
static inline Pool *pool_for_work(const OpCall *call, double steps) {
    return steps >= 1 << 16 ? call->pool : NULL;
}
