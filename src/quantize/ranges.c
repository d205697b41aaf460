#include "quantize/ranges.h"

#include <math.h>
#include <stdlib.h>

enum { BIN_COUNT = 2048, ENTROPY_STRIDE = 8 };

#define USUAL_PERCENTILE 99.99
// Narrower ranges would give scales whose products are no normal floats.
#define LEAST_WIDTH 1e-12

// ---- Methods ----

static const char *const method_names[] = {
    [METHOD_MINMAX] = "minmax",
    [METHOD_AVERAGE] = "average",
    [METHOD_PERCENTILE] = "percentile",
    [METHOD_ENTROPY] = "entropy",
};

Error *method_parse(const char *text, Method *out_method) {
    for (int kind = METHOD_MINMAX; kind < COUNT_OF(method_names); kind++) {
        if (text_equal(text, method_names[kind])) {
            *out_method = (Method){kind, USUAL_PERCENTILE};
            return NULL;
        }
    }
    static const char prefix[] = "percentile:";
    REQUIRE(strncmp(text, prefix, strlen(prefix)) == 0,
            "the methods of calibration are minmax, percentile[:P], entropy and average, not '%s'", text);
    const char *number = text + strlen(prefix);
    char *end = NULL;
    double percentile = strtod(number, &end);
    REQUIRE(!*end && percentile > 50 && percentile <= 100,
            "the percentile must be above 50 and at most 100, not '%s'", number);
    *out_method = (Method){METHOD_PERCENTILE, percentile};
    return NULL;
}

const char *method_name(Method method, Arena *arena) {
    const char *name = method_names[method.kind];
    return method.kind == METHOD_PERCENTILE ? arena_format(arena, "%s:%.10g", name, method.percentile) : name;
}

bool method_needs_histograms(Method method) {
    return method.kind != METHOD_MINMAX && method.kind != METHOD_AVERAGE;
}

// ---- Gathering ----

static float magnitude_of(Range range, int side) {
    return side == NEGATIVE ? -range.low : range.high;
}

static void add_extremes(Statistics *statistics, const float *values, int64_t count) {
    Range seen = {0};
    for (int64_t i = 0; i < count; i++) {
        float value = isfinite(values[i]) ? values[i] : 0;
        seen = (Range){MIN(seen.low, value), MAX(seen.high, value)};
    }
    seen = (Range){MAX(seen.low, statistics->limits.low), MIN(seen.high, statistics->limits.high)};
    statistics->extremes =
        (Range){MIN(statistics->extremes.low, seen.low), MAX(statistics->extremes.high, seen.high)};
    for (int side = 0; side < SIDE_COUNT; side++)
        statistics->extreme_sums[side] += magnitude_of(seen, side);
    statistics->runs += count > 0;
}

static void add_to_histograms(Statistics *statistics, const float *values, int64_t count) {
    float factors[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++)
        factors[side] = BIN_COUNT / MAX(magnitude_of(statistics->extremes, side), (float)LEAST_WIDTH);
    for (int64_t i = 0; i < count; i++) {
        int side = values[i] > 0;
        float place = fabsf(values[i]) * factors[side];
        int bin = place < BIN_COUNT ? (int)place : BIN_COUNT - 1;
        statistics->histograms[side][bin] += place > 0;
    }
}

void statistics_add(Statistics *statistics, const float *values, int64_t count) {
    (statistics->histograms[0] ? add_to_histograms : add_extremes)(statistics, values, count);
}

void statistics_begin_histograms(Statistics *statistics, Arena *arena) {
    for (int side = 0; side < SIDE_COUNT; side++)
        statistics->histograms[side] = ARENA_ARRAY(arena, int64_t, BIN_COUNT);
}

// ---- Choosing how many bins to keep ----

// A side that is rarely taken is cut only by its own share, or it would vanish.
static int bins_by_percentile(const int64_t *bins, double percentile) {
    double spare = 0;
    for (int bin = 0; bin < BIN_COUNT; bin++)
        spare += (double)bins[bin] * (1 - percentile / 100);
    int kept = BIN_COUNT;
    while (kept > 1 && (double)bins[kept - 1] <= spare)
        spare -= (double)bins[--kept];
    return kept;
}

// Kullback and Leibler's, times the count of values: between the first bins with all the rest piled on the
// last of them, and those bins merged into so many levels.
static double divergence(const int64_t *bins, int kept, int levels) {
    double inside = 0;
    double outside = 0;
    for (int bin = 0; bin < BIN_COUNT; bin++)
        *(bin < kept ? &inside : &outside) += (double)bins[bin];
    double sum = 0;
    for (int level = 0; level < levels; level++) {
        int begin = level * kept / levels;
        int end = (level + 1) * kept / levels;
        double mass = 0;
        int occupied = 0;
        for (int bin = begin; bin < end; bin++) {
            mass += (double)bins[bin];
            occupied += bins[bin] > 0;
        }
        double merged = mass > 0 ? mass / occupied : 0.01;
        for (int bin = begin; bin < end; bin++) {
            double clipped = (double)bins[bin] + (bin == kept - 1 ? outside : 0);
            sum += clipped > 0 ? clipped * log(clipped / merged) : 0;
        }
    }
    return sum;
}

// The divergence is blind to how far values are moved, and a few common ones, such as those of a flat
// background, can make it cut off most of the rest. So it may cut no more than one in a thousand.
static int bins_by_entropy(const int64_t *bins, int levels) {
    int fewest = MAX(levels, bins_by_percentile(bins, 99.9));
    int best = BIN_COUNT;
    double least = INFINITY;
    for (int kept = BIN_COUNT; kept >= fewest; kept -= ENTROPY_STRIDE) {
        double candidate = divergence(bins, kept, levels);
        if (candidate < least) {
            least = candidate;
            best = kept;
        }
    }
    return best;
}

static float choose_magnitude(const Statistics *statistics, Method method, int side) {
    float extreme = magnitude_of(statistics->extremes, side);
    if (method.kind == METHOD_MINMAX || extreme == 0)
        return extreme;
    if (method.kind == METHOD_AVERAGE)
        return (float)(statistics->extreme_sums[side] / (double)statistics->runs);
    const int64_t *bins = statistics->histograms[side];
    bool has_one_side = magnitude_of(statistics->extremes, !side) == 0;
    int kept = method.kind == METHOD_PERCENTILE ? bins_by_percentile(bins, method.percentile)
                                                : bins_by_entropy(bins, has_one_side ? 256 : 128);
    return extreme / BIN_COUNT * (float)kept;
}

Range statistics_range(const Statistics *statistics, Method method) {
    return (Range){-choose_magnitude(statistics, method, NEGATIVE),
                   choose_magnitude(statistics, method, POSITIVE)};
}

// ---- Grids ----

static Grid grid_of(Range range, DType dtype, int steps) {
    double width = (double)range.high - range.low;
    if (dtype == RABBET_INT16)
        width = 2.0 * MAX(-range.low, range.high);
    if (width < LEAST_WIDTH)
        return (Grid){1.0F / (float)steps, 0};
    int zero_point = (int)dtype_lowest(dtype) + (int)lrint(-range.low / width * steps);
    return (Grid){(float)(width / steps), dtype == RABBET_INT16 ? 0 : zero_point};
}

Grid grid_covering(Range range, DType dtype) {
    return grid_of(range, dtype, dtype == RABBET_INT16 ? 2 * INT16_MAX : UINT8_MAX);
}

Grid grid_dividing(Range range, DType dtype) {
    return grid_of(range, dtype, 1 << dtype_bits(dtype));
}

int grid_round(Grid grid, DType dtype, float real) {
    double integer = rintf(real / grid.scale) + (double)grid.zero_point;
    return (int)CLAMP(integer, dtype_lowest(dtype), dtype_highest(dtype));
}
