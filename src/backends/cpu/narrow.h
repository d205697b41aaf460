// Packs the weights of a matrix product in fewer bits than float32 has: quantized ones as they are, and
// floats as the precision allows. gemm.h multiplies by them.
#pragma once

#include "backends/cpu/gemm.h"
#include "backends/cpu/step.h"

// The source says how the weights lie, seen as a matrix from their first axis to the rest, and needs no data.
// False if they are better packed as floats. Otherwise the step may release the weights.
bool narrow_compile(Compiler *compiler, const Value *weights, GemmSource source, PackedMatrix *out_matrix);
// The kernels for a product of this depth, if it is to be in bfloat16. Otherwise NULL.
const Bf16Kernels *narrow_bf16(const Compiler *compiler, int64_t depth);

// ---- The packing itself. Memory has room for gemm_narrow_bytes. ----

// Where the scale and the zero point of a quantized matrix's element lie among all of them: at
// row / group_depth * group_step + column * column_step.
typedef struct Grain {
    int64_t group_depth;
    int64_t group_step;
    int64_t column_step;
} Grain;

typedef struct QuantizedSource {
    GemmSource source; // its data are the integers, which the stride counts
    DType dtype;       // of 2, 4 or 8 bits
    Grain grain;
    const float *scales;
    const void *zero_points; // or NULL
} QuantizedSource;

void narrow_pack_integers(const Kernels *kernels, const QuantizedSource *source, uint8_t *memory);
void narrow_pack_halves(const Kernels *kernels, const GemmSource *source, uint8_t *memory, Arena *scratch);
void narrow_pack_bf16(const Kernels *kernels, const GemmSource *source, uint16_t *memory, Arena *scratch);
// Makes one panel of that from a panel of floats.
void narrow_round_panel(const Bf16Kernels *bf16, const float *panel, int64_t depth, int64_t width,
                        uint16_t *to);
