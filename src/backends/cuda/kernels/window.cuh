// A window that slides over channels-last images.
//
// Constants: TAPS_Y, STRIDE_Y, DILATION_Y, and the same for X.
#pragma once

struct Corner {
    Index image;
    Index top;
    Index left;

    DEVICE Index y(int tap) const {
        return top + tap * DILATION_Y;
    }

    DEVICE Index x(int tap) const {
        return left + tap * DILATION_X;
    }
};

DEVICE Corner corner_at(const Arguments &given, Index image, Index y, Index x) {
    return {image, y * STRIDE_Y - given.pad_y, x * STRIDE_X - given.pad_x};
}

// For a pixel of the output, counted over all images.
DEVICE Corner corner_of(const Arguments &given, Index pixel) {
    Index x = take(pixel, given.output_x);
    Index y = take(pixel, given.output_y);
    return corner_at(given, pixel, y, x);
}

DEVICE bool is_on_image(const Arguments &given, Index y, Index x) {
    return is_within(y, given.input_y) && is_within(x, given.input_x);
}

DEVICE Index pixel_at(const Arguments &given, Index image, Index y, Index x) {
    return (image * given.input_y + y) * given.input_x + x;
}
