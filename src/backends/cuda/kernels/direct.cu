// Any convolution, a thread for each result. It is slow, and runs only what nothing else will.
#include "window.cuh"

KERNEL {
    await_inputs();
    Index index = global_index();
    if (index >= given.count)
        return;
    Index pixel = index;
    Index filter = take(pixel, given.filters);
    Corner corner = corner_of(given, pixel);
    Index first_channel = filter / given.group_filters * given.group_channels;
    float sum[1] = {};
    for (int tap = 0; tap < TAPS_Y * TAPS_X; tap++) {
        Index y = corner.y(tap / TAPS_X);
        Index x = corner.x(tap % TAPS_X);
        if (!is_on_image(given, y, x))
            continue;
        auto input = given.input + pixel_at(given, corner.image, y, x) * given.channels + first_channel;
        auto weights = given.weights + (filter * TAPS_Y * TAPS_X + tap) * given.group_channels;
        for (Index channel = 0; channel < given.group_channels; channel++)
            sum[0] += widen(input[channel]) * widen(weights[channel]);
    }
    write_result(given, index, sum);
}
