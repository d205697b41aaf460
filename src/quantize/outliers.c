#include "quantize/outliers.h"

#include <float.h>
#include <math.h>

#include "graph/constant.h"

enum {
    CHANNELS_FOR_OUTLIER = 128, // at most one in so many stands out
    LEAST_EXCESS = 3,           // over the others: any less does not repay the multiplication
    MOST_EXCESS = 256,
};

Outliers outliers_create(Arena *arena, int64_t channels) {
    return channels < CHANNELS_FOR_OUTLIER ? (Outliers){0}
                                           : (Outliers){channels, ARENA_ARRAY(arena, float, channels)};
}

void outliers_watch(Outliers *outliers, const float *values, int64_t count) {
    for (int64_t row = 0; outliers->channels > 0 && row < count; row += outliers->channels) {
        for (int64_t i = 0; i < outliers->channels; i++) {
            float magnitude = isfinite(values[row + i]) ? fabsf(values[row + i]) : 0;
            outliers->peaks[i] = MAX(outliers->peaks[i], magnitude);
        }
    }
}

// The highest peak below a ceiling.
static float next_peak(const Outliers *outliers, float ceiling) {
    float highest = 0;
    for (int64_t i = 0; i < outliers->channels; i++)
        highest = outliers->peaks[i] < ceiling ? MAX(highest, outliers->peaks[i]) : highest;
    return highest;
}

// What the input gains the weights may lose, so the excess is shared evenly between them.
void outliers_settle(Outliers *outliers) {
    float highest = next_peak(outliers, INFINITY);
    float usual = highest;
    for (int64_t i = 0; i < outliers->channels / CHANNELS_FOR_OUTLIER; i++)
        usual = next_peak(outliers, usual);
    bool stands_out = usual > 0 && highest > LEAST_EXCESS * usual;
    outliers->bound = stands_out ? highest / sqrtf(MIN(highest / usual, MOST_EXCESS)) : 0;
}

Value *outliers_factors(const Outliers *outliers, Graph *graph) {
    Value *factors = constant_create(graph, RABBET_FLOAT32, SHAPE(outliers->channels));
    for (int64_t i = 0; i < outliers->channels; i++)
        ((float *)factors->tensor.data)[i] = outliers_factor(outliers, i);
    return factors;
}

Value *outliers_weights(const Outliers *outliers, Graph *graph, const Value *weights, int axis) {
    const Dim *dims = value_shape(weights)->dims;
    Value *scaled = constant_create(graph, RABBET_FLOAT32, *value_shape(weights));
    scaled->name = weights->name;
    const float *from = weights->tensor.data;
    float *to = scaled->tensor.data;
    for (int64_t row = 0; row < dims[0]; row++) {
        for (int64_t column = 0; column < dims[1]; column++) {
            float weight = *from++ / outliers_factor(outliers, axis == 0 ? row : column);
            *to++ = CLAMP(weight, -FLT_MAX, FLT_MAX);
        }
    }
    return scaled;
}
