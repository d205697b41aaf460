// The kernel harness. Each file here checks one group of kernels against plain C, and times it;
// unit/kernels_test.c runs them for every instruction set that the processor has.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "support/testing.h"

typedef struct Harness {
    const Kernels *kernels;
    Arena *arena;
    uint64_t seed;
} Harness;

// A suite NAME defines check_NAME and time_NAME.
// clang-format off
#define KERNEL_SUITES(SUITE) \
    SUITE(activation)        \
    SUITE(depthwise)         \
    SUITE(normalization)     \
    SUITE(softmax)           \
    SUITE(reduction)         \
    SUITE(attention)         \
    SUITE(strassen)          \
    SUITE(matvec)            \
    SUITE(narrow)            \
    SUITE(elementwise)       \
    SUITE(cell)              \
    SUITE(copy)              \
    SUITE(winograd)          \
    SUITE(dots)              \
    SUITE(pooling)           \
    SUITE(integer)           \
    SUITE(integer_gemm)      \
    SUITE(gemm)
// clang-format on

#define DECLARE_SUITE(name)              \
    void check_##name(Harness *harness); \
    void time_##name(Harness *harness);
KERNEL_SUITES(DECLARE_SUITE)

// From `low` to `high`, both included.
int64_t harness_between(Harness *harness, int64_t low, int64_t high);
// Memory that ends at a page which cannot be touched, and follows guard bytes that are checked when the
// arena is reset.
void *harness_bytes(Harness *harness, size_t bytes);
// Likewise, filled with numbers from -1 to 1.
float *harness_floats(Harness *harness, int64_t count);
// Likewise, filled with any bytes. The extremes, which would saturate a 16-bit sum, are common.
uint8_t *harness_random_bytes(Harness *harness, int64_t count);

// Fails unless the error is within absolute + relative |expected|. NaN and infinities must match.
void harness_compare(const char *what, int64_t index, float actual, double expected, double absolute,
                     double relative);

// A random epilogue for a matrix, and what it makes of one sum.
Epilogue harness_epilogue(Harness *harness, int64_t rows, int64_t columns);
double reference_epilogue(const Epilogue *epilogue, double sum, int64_t row, int64_t column);

// A random rescale for so many columns, and a check of what it has made of one sum.
Rescale harness_rescale(Harness *harness, int64_t columns, int64_t depth);
void harness_compare_rescaled(const Rescale *rescale, int64_t sum, int64_t column, const void *output,
                              int64_t index);

// The index in the input of what one tap of an output element reads, or -1 in the padding.
int64_t reference_tapped_index(const Plane *plane, int64_t element, int64_t tap);

// Prints the best time of `run`, and the billions of `unit` a second if one call does `work` of them.
void harness_time(const Harness *harness, const char *label, double work, const char *unit,
                  void (*run)(void *context), void *context);
