// From the values that a tensor has taken to the range that its integers cover, in constant memory.
#pragma once

#include "base/arena.h"
#include "quantize/request.h"

typedef struct Range {
    float low;
    float high;
} Range;

// A real number is (integer - zero_point) * scale.
typedef struct Grid {
    float scale;
    int zero_point;
} Grid;

enum { NEGATIVE, POSITIVE, SIDE_COUNT };

// Values that are not finite are passed over, and every range holds 0.
typedef struct Statistics {
    Range limits; // values beyond them count as on them
    int64_t runs;
    Range extremes;
    double extreme_sums[SIDE_COUNT]; // of each run's largest magnitudes
    // Of the magnitudes other than 0, up to each extreme. They are filled by a second pass, if they exist.
    int64_t *histograms[SIDE_COUNT];
} Statistics;

Error *method_parse(const char *text, Method *out_method);
const char *method_name(Method method, Arena *arena);
bool method_needs_histograms(Method method);

void statistics_add(Statistics *statistics, const float *values, int64_t count);
// Ends the first pass.
void statistics_begin_histograms(Statistics *statistics, Arena *arena);
Range statistics_range(const Statistics *statistics, Method method);

// In 16 bits it is symmetric.
Grid grid_covering(Range range, DType dtype);
// The range is cut into a power of two of steps, so its upper end is one step out of reach.
Grid grid_dividing(Range range, DType dtype);
int grid_round(Grid grid, DType dtype, float real);
