// Reading and writing the diagonals of matrices, which are the last two axes. A diagonal's offset is
// positive above the main one.
#pragma once

#include "formats/formulas/extents.h"

// Neighbouring diagonals. They are stored as rows, the highest first, each as long as the longest.
typedef struct Band {
    Value *lowest;         // an int64 list of one
    Value *highest;        // NULL for a single diagonal, which is stored without an axis for the rows
    bool upper_ends_right; // a short diagonal is at the end of its row, rather than the front
    bool lower_ends_right;
} Band;

static inline Band main_diagonal(Builder *builder) {
    return (Band){build_size(builder, 0)};
}

// `fill` takes the places in a row that a short diagonal leaves.
Value *build_band_part(Builder *builder, Value *matrices, Band band, Value *fill);
Value *build_band_set(Builder *builder, Value *matrices, Band band, Value *diagonals);
// Matrices that hold `fill` elsewhere. A size that is -1 or NULL is the least that will do, and if both are,
// the matrices are square.
Value *build_band_matrices(Builder *builder, Band band, Value *diagonals, Value *height, Value *width,
                           Value *fill);
// Zeros all but so many diagonals below and above the main one. A negative count keeps them all.
Value *build_band_kept(Builder *builder, Value *matrices, Value *below, Value *above);
