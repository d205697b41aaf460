// Writes what lies under each window as a row, in the order of ONNX's weights, and pads it with zeros.
// The input may have any layout.
//
// Constants: LANES, CHANNELS, ROW_LENGTH.
#include "window.cuh"

KERNEL {
    await_inputs();
    Index index = global_index() * LANES;
    if (index >= given.count)
        return;
    Index pixel = index;
    Index column = take(pixel, ROW_LENGTH);
    Corner corner = corner_of(given, pixel);
    float values[LANES] = {};
    UNROLLED (lane, LANES) {
        Index channel = column + lane;
        Index x = corner.x(take(channel, TAPS_X));
        Index y = corner.y(take(channel, TAPS_Y));
        if (channel < CHANNELS && is_on_image(given, y, x))
            values[lane] = widen(given.input[corner.image * given.image_step + y * given.y_step +
                                             x * given.x_step + channel * given.channel_step]);
    }
    write_result(given, index, values);
}
