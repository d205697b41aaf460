// The geometry that convolutions and pools share, for kernels/window.cuh.
#pragma once

#include "planner.h"

// `taps` has a length for each spatial axis of the node being planned.
Window window_resolve(const Planner *planner, const Shape *input, const int64_t *taps);
// A matrix, as a row of pixels that a window of one tap passes over.
Window window_pointwise(int64_t rows, int64_t channels);
bool window_is_pointwise(const Window *window);
int64_t window_pixels(const Window *window);
const char *window_refusal(const Node *node, int spatial_rank);
void source_window(Source *source, const Window *window);
