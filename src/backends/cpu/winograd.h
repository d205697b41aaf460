// Winograd's convolution: a matrix product for each point, between the transforms of kernels/winograd.h.
// It does a quarter of the arithmetic at best, with up to four times the weights.
#pragma once

#include "backends/cpu/gemm.h"
#include "base/arena.h"

// The fastest form for a convolution with strides of 1, or NULL if the direct one would be faster.
// Given `bf16`, the products are in bfloat16 wherever that is accurate enough.
const WinogradForm *winograd_choose(const Kernels *kernels, const Bf16Kernels *bf16, const Plane *plane,
                                    int64_t filters);

typedef struct WinogradWeights {
    const Kernels *kernels;
    const WinogradForm *form;
    PackedMatrix first; // the first point's, which the others follow
    int64_t point_stride;
} WinogradWeights;

// Without their data, which takes winograd_packed_bytes.
WinogradWeights winograd_describe(const Kernels *kernels, const Bf16Kernels *bf16, const WinogradForm *form,
                                  int64_t channels, int64_t filters);
size_t winograd_packed_bytes(const WinogradWeights *weights);
// From [filter][channel][tap], at any alignment.
void winograd_pack(const WinogradWeights *layout, const void *weights, float *packed, Arena *scratch);

// Each task takes a block of tiles, and some of the filters, from the input all the way to the output.
typedef struct WinogradSplit {
    int64_t tiles;
    int64_t tile_parts;
    int64_t filter_parts;
    int64_t tasks;
    int64_t scratch_floats; // for a task
} WinogradSplit;

// For an output that is not empty.
WinogradSplit winograd_split(const WinogradWeights *weights, const Plane *plane, int threads);
void winograd_convolve(const WinogradWeights *weights, const WinogradImages *images,
                       const WinogradSplit *split, int64_t task, float *scratch);
