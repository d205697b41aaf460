// One level of Strassen's method: seven products of quarters in the place of eight, on the same packed
// weights as the plain product.
//
// It adds pairs of rows, of columns and of depths together, so each takes on the rounding errors of the
// other, and its NaNs. Operands whose pairs differ much in size are therefore multiplied plainly.
#pragma once

#include "backends/cpu/gemm.h"

// Whether it is faster than the plain product, on one thread.
bool strassen_pays(int64_t rows, int64_t depth, int64_t columns);
// Whether it is accurate with a right operand of a depth that pays. This reads all of the operand.
bool strassen_suits(const Kernels *kernels, const PackedMatrix *right, Arena *scratch);
// Whether it is faster on so many threads, and if so, how to cut the output.
bool strassen_split(const Kernels *kernels, int64_t rows, int64_t depth, int64_t columns, int threads,
                    GemmSplit *out_split);

typedef struct GemmPart {
    const Gemm *gemm;
    Block block;
} GemmPart;

int64_t strassen_scratch_floats(const Kernels *kernels);
// Blocks of products that have one left operand. All have the same rows, as many as a task of that split.
// The scratch is best aligned to a cache line.
void strassen_multiply(const GemmPart *parts, int count, float *scratch);
