#include "graph/tally.h"

#include <math.h>

void tally_add_pairs(Tally *tally, const double *reference, const double *other, int64_t count) {
    Tally sums = *tally;
    for (int64_t i = 0; i < count; i++) {
        double expected = reference[i];
        double found = other[i];
        if (!isfinite(expected) || !isfinite(found)) {
            sums.wild_count += expected != found && !(isnan(expected) && isnan(found));
            continue;
        }
        long double error = (long double)found - expected;
        sums.reference_squares += (long double)expected * expected;
        sums.other_squares += (long double)found * found;
        sums.error_squares += error * error;
        sums.products += (long double)expected * found;
        sums.max_abs_error = MAX(sums.max_abs_error, fabs(found - expected));
    }
    *tally = sums;
}

double tally_error_against(const Tally *tally, const Tally *whole) {
    if (tally->wild_count > 0)
        return INFINITY;
    return (double)sqrtl(tally->error_squares /
                         (whole->reference_squares > 0 ? whole->reference_squares : 1));
}

double tally_relative_error(const Tally *tally) {
    return tally_error_against(tally, tally);
}
