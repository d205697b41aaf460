// What convolutions and pools have in common: the nodes that suit, and their geometry.
#pragma once

#include "backends/cpu/kernels/plane.h"
#include "backends/cpu/step.h"

// Float32, channels last, and up to three spatial axes.
bool sliding_supports(const Node *node, const char **out_reason);
// Also a Conv, or else a ConvTranspose, whose weights and bias are constant.
bool sliding_supports_conv(const Node *node, const char **out_reason);
bool sliding_supports_transposed(const Node *node, const char **out_reason);
// A Conv's bias for tail_compile, or NULL.
float *sliding_bias(Compiler *compiler, const Node *node);
// The axis of the weights, from the end, along which the plane's rows run. Kernels work along rows, so a Conv
// takes an image that is one pixel wide, as TFLite's signals are, as one row.
int sliding_row_axis(const Node *node);
Plane sliding_plane(const Planner *planner, const Node *node);
// A Conv's, for choices that must be made while compiling: an open output gets a usual size.
Plane sliding_likely_plane(const Node *node);
