// Layer and RMS normalization, without the scale and the bias, which are fused like any other op.
//
// Constants: CENTERS, EPSILON.
#include "row.cuh"

KERNEL {
    await_inputs();
    Row row(given);
    float mean = CENTERS ? row.sum([](float x) { return x; }) / given.length : 0;
    float variance = row.sum([=](float x) { return (x - mean) * (x - mean); }) / given.length;
    float factor = 1 / sqrtf(variance + EPSILON);
    row.write([=](float x) { return (x - mean) * factor; });
}
