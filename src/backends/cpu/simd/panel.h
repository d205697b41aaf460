// What the kernels that multiply by packed matrices agree on.
#pragma once

#include "backends/cpu/cache_lines.h"
#include "backends/cpu/simd/simd.h"

// A tile's sums take three quarters of the registers: 6 x 64 with AVX-512, 6 x 16 with AVX2 and NEON.
enum {
    PANEL_VECTORS = REGISTERS / 8,
    PANEL_COLUMNS = PANEL_VECTORS * LANES,
    PANEL_LINES = (PANEL_COLUMNS * (int)sizeof(float) + LINE_BYTES - 1) / LINE_BYTES, // for each of its rows
};

// A tile's rows lie too far apart for the processor to foresee them.
INLINE void tile_prefetch(int rows, int vectors, const float *matrix, int64_t row, int64_t stride) {
    const float *first = matrix + row * stride;
    UNROLL
    for (int r = 0; r < rows; r++, first += stride) {
        UNROLL
        for (int byte = 0; byte < vectors * (int)sizeof(Vector); byte += LINE_BYTES)
            __builtin_prefetch((const char *)first + byte);
    }
}

// For a table of functions named tiles_ROWSxVECTORS.
#define LIST_TILE(rows, vectors) [(rows)-1][(vectors)-1] = tiles_##rows##x##vectors,
#define TILE_WIDTHS(TILE, rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3) TILE(rows, 4)
// clang-format off
#define TILE_SIZES(TILE)                                           \
    TILE_WIDTHS(TILE, 1) TILE_WIDTHS(TILE, 2) TILE_WIDTHS(TILE, 3) \
    TILE_WIDTHS(TILE, 4) TILE_WIDTHS(TILE, 5) TILE_WIDTHS(TILE, 6)
// clang-format on
