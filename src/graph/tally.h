// How far some numbers are from a reference: the one measure of error, for comparing and for quantizing.
#pragma once

#include "base/common.h"

// Sums over the pairs of elements. A zeroed tally is of none.
typedef struct Tally {
    long double reference_squares; // wide, so that the square of a float64 cannot overflow
    long double other_squares;
    long double error_squares;
    long double products;
    double max_abs_error;
    int64_t wild_count; // of the pairs that differ, and are not both finite
} Tally;

void tally_add_pairs(Tally *tally, const double *reference, const double *other, int64_t count);
// Infinite if any pair is wild. Against a reference of zeros, it is the absolute error.
double tally_relative_error(const Tally *tally);
// The same, over the norm of the reference in another tally.
double tally_error_against(const Tally *tally, const Tally *whole);
