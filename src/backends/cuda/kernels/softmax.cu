// Softmax and its logarithm.
//
// Constants: IS_LOGARITHMIC.
#include "row.cuh"

KERNEL {
    await_inputs();
    Row row(given);
    float highest = row.fold(
        -FLOAT_INFINITY, [](float x) { return x; }, [](float a, float b) { return fmaxf(a, b); });
    float total = row.sum([=](float x) { return expf(x - highest); });
    float logarithm = logf(total);
    float factor = 1 / total;
    row.write([=](float x) { return IS_LOGARITHMIC ? x - highest - logarithm : expf(x - highest) * factor; });
}
