// Resizing and local response normalization of images that are [batch, height, width, channels].
#pragma once

#include "formats/lowering/shaping.h"

// Where an output pixel lies in the input.
typedef struct PixelGrid {
    bool aligns_corners;
    bool has_half_pixel_centers;
} PixelGrid;

// The sizes are a list of the new height and width, in any integer type.
Value *build_bilinear_resize(Builder *builder, Value *x, Value *sizes, PixelGrid grid);
Value *build_nearest_resize(Builder *builder, Value *x, Value *sizes, PixelGrid grid);
// Where each output pixel lies along the axis 1 or 2, by the float32 arithmetic of TensorFlow and LiteRT.
// With half-pixel centres it counts from the image's edge, and otherwise from the first pixel.
Value *build_source_places(Builder *builder, Value *x, Value *sizes, PixelGrid grid, int axis);

// x / (bias + alpha * the sum of the squares within `radius` channels) ^ beta
Value *build_local_response(Builder *builder, Value *x, int64_t radius, float bias, float alpha, float beta);
