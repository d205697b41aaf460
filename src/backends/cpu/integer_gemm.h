// The product of 8-bit matrices: output = rescale((left - its zero point) x (right - its zero points) +
// bias).
//
// The sums are exact, up to a depth of INTEGER_MAX_DEPTH. The right operand is packed first, and knows
// nothing of the left one, whose zero point may thus change from run to run. Each block of the left operand
// is staged in the caller's scratch. Nothing here allocates or starts a thread.
#pragma once

#include "backends/cpu/gemm.h"
#include "backends/cpu/split.h"

typedef struct IntegerMatrix {
    const void *data; // holds no pointer
    int64_t depth;
    int64_t columns;
} IntegerMatrix;

// A whole number of cache lines.
size_t integer_gemm_packed_bytes(const Kernels *kernels, int64_t depth, int64_t columns);
// Column c has the zero point zero_points[c * step]. `memory` is aligned to a cache line.
IntegerMatrix integer_gemm_pack(const Kernels *kernels, const IntegerSource *source,
                                const int32_t *zero_points, int step, void *memory);

typedef struct IntegerGemm {
    const Kernels *kernels;
    const uint8_t *left;
    int64_t left_stride;
    int64_t rows;
    Coding left_coding;
    IntegerMatrix right;
    const int32_t *bias; // for each column, or NULL
    Rescale rescale;
    // Where the right operand's columns begin among those of the bias, the rescale and the output.
    int64_t first_column;
    void *output;
    int64_t output_stride; // in elements
} IntegerGemm;

// For an output that is not empty. Tasks have any number of rows.
GemmSplit integer_gemm_split(const Kernels *kernels, int64_t rows, int64_t depth, int64_t columns,
                             int threads);
// What a task needs, aligned to a cache line.
size_t integer_gemm_scratch_bytes(const Kernels *kernels, int64_t depth);
// Computes one block of the output. Its columns begin and end where panels do.
void integer_gemm_multiply(const IntegerGemm *gemm, Block block, void *scratch);

// ---- For a left operand that is not one matrix, such as the windows of a convolution ----

// What staging flips so that bytes have the sign that the kernels want, and their zero point after that.
static inline Coding integer_gemm_coding(const Kernels *kernels, Coding coding) {
    return kernels->integer_gemm->wants_unsigned ? coding
                                                 : (Coding){coding.flip ^ 0x80, coding.zero_point - 128};
}

// Stages these rows of the left operand, by the kernel `stage`. `blank` has its `flip`, `to` and `to_stride`.
typedef void (*Stager)(const void *context, Range rows, const Staging *blank);

// The bytes that an element takes once it is staged.
static inline int integer_gemm_staged_size(const Kernels *kernels) {
    return (int)sizeof(int32_t) / kernels->integer_gemm->word_depth;
}

// `gemm->left` is not used.
void integer_gemm_multiply_staged(const IntegerGemm *gemm, Block block, Stager stager, const void *context,
                                  void *scratch);

// ---- For windows that are read where they lie, which takes a dot product of bytes ----

// Some rows of an image, staged with their padding. Each row of a window is a segment of the depth.
typedef struct IntegerWindows {
    uint8_t *data;
    int64_t first_pixel; // of the output, whose window begins there
    int64_t width;       // of the output
    int64_t pixel_stride;
    int64_t strip_stride; // from one row of the output to the next
    int64_t rows;         // of a window
    int64_t row_stride;
    int64_t row_depth; // whole words
} IntegerWindows;

// The scratch that the next function needs.
size_t integer_gemm_sum_bytes(const Kernels *kernels);
// The right operand has no zero points.
void integer_gemm_multiply_windows(const IntegerGemm *gemm, Block block, const IntegerWindows *windows,
                                   void *scratch);
