// The matrix product behind MatMul, Gemm, convolution and the rest: output = epilogue(left x right).
//
// The left operand is read where it lies, and the right one is packed first. Nothing here allocates or
// starts a thread, so a task of any step may pack and multiply in its own scratch. An element's sum is
// taken in the same order however the output is cut into blocks.
#pragma once

#include "backends/cpu/kernels/kernels.h"

typedef struct PackedMatrix {
    const float *data;
    int64_t depth;
    int64_t columns;
    // The rest is zeroed for float32, and set by narrow.h. The data are then:
    int bits; // NarrowPanels, of so many bits
    int64_t group_depth;
    const Bf16Kernels *bf16; // or words of two bfloat16, for these kernels
} PackedMatrix;

static inline bool gemm_has_floats(const PackedMatrix *matrix) {
    return matrix->bits == 0 && !matrix->bf16;
}

// The depth as the kernels count it.
static inline int64_t gemm_depth_words(const PackedMatrix *matrix) {
    return matrix->bf16 ? divide_up(matrix->depth, 2) : matrix->depth;
}

// The size of any other matrix.
size_t gemm_narrow_bytes(const Kernels *kernels, const PackedMatrix *matrix);
// What a task needs to multiply by the matrix, aligned to a cache line. For float32 it is 0.
size_t gemm_scratch_bytes(const Kernels *kernels, const PackedMatrix *matrix);

int64_t gemm_packed_floats(const Kernels *kernels, int64_t depth, int64_t columns);
// `memory` has room for gemm_packed_floats, and is best aligned to a cache line.
PackedMatrix gemm_pack(const Kernels *kernels, const GemmSource *source, float *memory);

// Strides are in floats.
typedef struct Gemm {
    const Kernels *kernels;
    const float *left;
    int64_t left_stride;
    int64_t rows;
    PackedMatrix right;
    float *output;
    int64_t output_stride;
    Epilogue epilogue;
    const float *upcoming; // or NULL: the panel of another matrix that the caller will multiply by next
    void *scratch;
    // For at most NARROW_FEW_ROWS in one segment: NarrowPanels are widened in registers, which rounds
    // otherwise.
    bool widens_in_registers;
} Gemm;

void gemm_multiply(const Gemm *gemm);
// Computes one block of the output. Its columns begin and end where panels do.
void gemm_multiply_block(const Gemm *gemm, Block block);

// A left operand that is not one matrix, such as the windows of a convolution. Each row is some segments
// of one length, and segment s of the block's row r begins at starts[s * block.rows + r] + offset.
typedef struct GatheredRows {
    const float *const *starts;
    int64_t segments;
    int64_t offset;
} GatheredRows;

enum { GEMM_BLOCK_ROWS = 144 };

// Like gemm_multiply_block, for at most GEMM_BLOCK_ROWS rows. `gemm->left` is not used.
void gemm_multiply_gathered(const Gemm *gemm, Block block, GatheredRows left);

// A product's output cut into blocks, a task for each. In float32 none has more than GEMM_BLOCK_ROWS rows.
typedef struct GemmSplit {
    int64_t rows;
    int64_t columns;
    int64_t row_unit;
    int64_t column_unit;
    int64_t row_parts;
    int64_t column_parts;
    bool is_by_rows; // a thread's stretch of tasks covers some of the rows, rather than of the columns
    int64_t tasks;
} GemmSplit;

// For an output that is not empty. The matrix needs no data.
GemmSplit gemm_split(const Kernels *kernels, int64_t rows, const PackedMatrix *right, int threads);
// For a product whose rows are first converted. Completes a split that has its sizes and units.
GemmSplit gemm_split_staged(GemmSplit split, double cycles, int threads);
Block gemm_split_block(const GemmSplit *split, int64_t task);
