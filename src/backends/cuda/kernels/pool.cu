// Maximum and average pools. A NaN is the maximum only where there is nothing else.
//
// Constants: LANES, AVERAGES, COUNTS_PADDING.
#include "window.cuh"

KERNEL {
    await_inputs();
    Index index = global_index() * LANES;
    if (index >= given.count)
        return;
    Index pixel = index;
    Index channel = take(pixel, given.channels);
    Corner corner = corner_of(given, pixel);
    float results[LANES];
    fill(results, AVERAGES ? 0 : from_bits(0x7FC00000));
    Index seen = 0;
    for (int tap_y = 0; tap_y < TAPS_Y; tap_y++) {
        for (int tap_x = 0; tap_x < TAPS_X; tap_x++) {
            Index y = corner.y(tap_y);
            Index x = corner.x(tap_x);
            bool is_present = is_on_image(given, y, x);
            seen += COUNTS_PADDING ? y < given.padded_y && x < given.padded_x : is_present;
            if (!is_present)
                continue;
            float values[LANES];
            read_input(given, pixel_at(given, corner.image, y, x) * given.channels + channel, values);
            UNROLLED (lane, LANES)
                results[lane] = AVERAGES ? results[lane] + values[lane] : fmaxf(results[lane], values[lane]);
        }
    }
    if (seen == 0)
        fill(results, AVERAGES ? 0 : from_bits(0xFF7FFFFF));
    UNROLLED (lane, AVERAGES ? LANES : 0)
        results[lane] /= seen > 0 ? seen : 1;
    write_result(given, index, results);
}
