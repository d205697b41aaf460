// The fast Fourier transform of any length, in doubles: by its small factors, or else by Bluestein's method.
#pragma once

#include "base/arena.h"

typedef struct Complex {
    double real;
    double imaginary;
} Complex;

typedef struct Fft {
    int64_t length;
    int64_t room;   // the elements that a transform's buffer must have
    int64_t padded; // the length that is really transformed
    Complex *roots; // of unity, for the padded length
    // Only for Bluestein's method.
    Complex *chirp;
    Complex *chirp_spectrum;
    Complex *finer_roots; // only for real signals: the first quarter turn, for twice the length
} Fft;

// The length is positive.
Fft fft_plan(Arena *arena, int64_t length);
// The forward transform, in place at the front of the buffer. It allocates nothing.
void fft_transform(const Fft *fft, Complex *buffer);

// A real signal of even length takes half the work, with each two samples as one complex number.
Fft fft_plan_real(Arena *arena, int64_t pairs);
// Gives the first `pairs` + 1 bins. The others mirror them.
void fft_transform_real(const Fft *fft, Complex *buffer);

static inline Complex complex_conjugate(Complex a) {
    return (Complex){a.real, -a.imaginary};
}

static inline Complex complex_scaled(Complex a, double factor) {
    return (Complex){a.real * factor, a.imaginary * factor};
}
