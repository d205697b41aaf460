// Depthwise convolution. A thread makes SPAN neighbouring pixels, which share most of what it loads.
//
// Constants: LANES, SPAN. Types: Element.
#include "window.cuh"

constexpr int REACH = (SPAN - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1;

KERNEL {
    await_inputs();
    Index rest = global_index() * LANES;
    if (rest >= given.count)
        return;
    Index channel = take(rest, given.channels);
    Index first_x = take(rest, given.spans) * SPAN;
    Index first_pixel = rest * given.output_x + first_x;
    Index output_y = take(rest, given.output_y);
    Corner corner = corner_at(given, rest, output_y, first_x);

    float sums[SPAN][LANES] = {};
    UNROLLED (tap_y, TAPS_Y) {
        Index y = corner.y(tap_y);
        Index origin = pixel_at(given, corner.image, y, corner.left) * given.channels + channel;
        Pack<Element, LANES> row[REACH] = {};
        UNROLLED (x, REACH) {
            if (is_on_image(given, y, corner.left + x))
                row[x] = *(const Pack<Element, LANES> *)(given.input + origin + x * given.channels);
        }
        UNROLLED (tap_x, TAPS_X) {
            float weights[LANES];
            load(weights, given.weights + (tap_y * TAPS_X + tap_x) * given.channels + channel);
            UNROLLED (pixel, SPAN) {
                UNROLLED (lane, LANES)
                    sums[pixel][lane] +=
                        weights[lane] * widen(row[pixel * STRIDE_X + tap_x * DILATION_X].items[lane]);
            }
        }
    }
    UNROLLED (pixel, SPAN) {
        if (first_x + pixel < given.output_x)
            write_result(given, (first_pixel + pixel) * given.channels + channel, sums[pixel]);
    }
}
