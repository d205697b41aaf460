// Fourier transforms over several axes.
#pragma once

#include "formats/lowering/shaping.h"

// The spectrum of the last `axis_count` axes, each first cut or padded to its element of `lengths`. Only the
// first half of the last is kept. The result is complex.
Value *build_real_fft(Builder *builder, Value *x, Value *lengths, int axis_count);
