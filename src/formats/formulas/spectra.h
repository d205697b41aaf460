// Fourier transforms over several axes.
#pragma once

#include "formats/lowering/shaping.h"

// The spectrum of the last `axis_count` axes, each first cut or padded to its element of `lengths`. Only the
// first half of the last is kept. The result is complex.
Value *build_real_fft(Builder *builder, Value *x, Value *lengths, int axis_count);
// The way back, to reals of those lengths.
Value *build_inverse_real_fft(Builder *builder, Value *spectrum, Value *lengths, int axis_count);
// From complex numbers to as many others.
Value *build_complex_fft(Builder *builder, Value *x, int axis_count, bool is_inverse);
