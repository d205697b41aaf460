#include "ops/fft.h"

#include <math.h>

// A pass costs its radix for each element, so past this the three padded transforms are cheaper.
enum { MAX_RADIX = 31 };

static Complex plus(Complex a, Complex b) {
    return (Complex){a.real + b.real, a.imaginary + b.imaginary};
}

static Complex minus(Complex a, Complex b) {
    return (Complex){a.real - b.real, a.imaginary - b.imaginary};
}

static Complex times(Complex a, Complex b) {
    return (Complex){a.real * b.real - a.imaginary * b.imaginary,
                     a.real * b.imaginary + a.imaginary * b.real};
}

static Complex quarter_turned(Complex a) {
    return (Complex){a.imaginary, -a.real};
}

// So many parts of a clockwise turn. Quarter turns are exact, so that what is real stays real.
static Complex turn(int64_t parts, int64_t whole) {
    double angle = -M_PI_2 * (double)(4 * parts % whole) / (double)whole;
    Complex root = {cos(angle), sin(angle)};
    for (int64_t quarters = 4 * parts / whole; quarters > 0; quarters--)
        root = quarter_turned(root);
    return root;
}

// The first so many. Only a quarter turn of them needs sines.
static Complex *list_roots(Arena *arena, int64_t count, int64_t whole) {
    Complex *roots = ARENA_ARRAY(arena, Complex, count);
    int64_t quarter = whole % 4 == 0 ? whole / 4 : whole;
    for (int64_t i = 0; i < count; i++)
        roots[i] = i < quarter ? turn(i, whole) : quarter_turned(roots[i - quarter]);
    return roots;
}

// 0 if no factor is small enough.
static int next_radix(int64_t length) {
    if (length % 4 == 0)
        return 4;
    for (int radix = 2; radix <= MAX_RADIX; radix++) {
        if (length % radix == 0)
            return radix;
    }
    return 0;
}

static bool has_only_small_factors(int64_t length) {
    for (int radix = next_radix(length); radix > 0; radix = next_radix(length))
        length /= radix;
    return length == 1;
}

// The transform of `radix` elements that lie `step` apart.
static inline void butterfly(const Fft *fft, int radix, const Complex *x, int64_t step, Complex *y) {
    if (radix == 4) {
        Complex even_sum = plus(x[0], x[2 * step]);
        Complex even_difference = minus(x[0], x[2 * step]);
        Complex odd_sum = plus(x[step], x[3 * step]);
        Complex turned = quarter_turned(minus(x[step], x[3 * step]));
        y[0] = plus(even_sum, odd_sum);
        y[1] = plus(even_difference, turned);
        y[2] = minus(even_sum, odd_sum);
        y[3] = minus(even_difference, turned);
        return;
    }
    for (int k = 0; k < radix; k++) {
        y[k] = x[0];
        for (int j = 1; j < radix; j++)
            y[k] = plus(y[k], times(x[j * step], fft->roots[j * k % radix * step]));
    }
}

// One of Stockham's passes, which splits each of `stride` interleaved transforms into `radix` shorter ones.
static inline __attribute__((always_inline)) void split(const Fft *fft, int radix, int64_t stride,
                                                        const Complex *from, Complex *to) {
    int64_t step = fft->padded / radix;
    for (int64_t first = 0; first < step; first += stride) {
        for (int64_t lane = 0; lane < stride; lane++) {
            Complex y[MAX_RADIX];
            y[0] = (Complex){0}; // GCC for Arm cannot see that a radix is at least 2
            butterfly(fft, radix, from + first + lane, step, y);
            to[first * radix + lane] = y[0];
#pragma GCC unroll 3
            for (int k = 1; k < radix; k++)
                to[first * radix + k * stride + lane] = times(y[k], fft->roots[first * k]);
        }
    }
}

static void transform_padded(const Fft *fft, Complex *buffer) {
    Complex *from = buffer;
    Complex *to = buffer + fft->padded;
    for (int64_t stride = 1; stride < fft->padded;) {
        int radix = next_radix(fft->padded / stride);
        // The commonest radices are constants, so their loops unroll.
        if (radix == 4)
            split(fft, 4, stride, from, to);
        else if (radix == 2)
            split(fft, 2, stride, from, to);
        else if (radix == 5)
            split(fft, 5, stride, from, to);
        else
            split(fft, radix, stride, from, to);
        stride *= radix;
        Complex *done = to;
        to = from;
        from = done;
    }
    if (from != buffer)
        memcpy(buffer, from, fft->padded * sizeof(Complex));
}

static void plan_chirp(Arena *arena, Fft *fft) {
    fft->chirp = ARENA_ARRAY(arena, Complex, fft->length);
    fft->chirp_spectrum = ARENA_ARRAY(arena, Complex, fft->room);
    int64_t square = 0; // of i, within a whole turn
    for (int64_t i = 0; i < fft->length; i++) {
        fft->chirp[i] = turn(square, 2 * fft->length);
        square = (square + 2 * i + 1) % (2 * fft->length);
        fft->chirp_spectrum[i] = complex_scaled(complex_conjugate(fft->chirp[i]), 1 / (double)fft->padded);
        fft->chirp_spectrum[(fft->padded - i) % fft->padded] = fft->chirp_spectrum[i];
    }
    transform_padded(fft, fft->chirp_spectrum);
}

Fft fft_plan(Arena *arena, int64_t length) {
    Fft fft = {length, .padded = length};
    if (!has_only_small_factors(length)) {
        for (fft.padded = 1; fft.padded < 2 * length - 1;)
            fft.padded *= 2;
    }
    fft.room = 2 * fft.padded;
    fft.roots = list_roots(arena, fft.padded, fft.padded);
    if (fft.padded != length)
        plan_chirp(arena, &fft);
    return fft;
}

// Bluestein's method is a convolution with the chirp. The way back is a forward transform of the conjugate.
void fft_transform(const Fft *fft, Complex *buffer) {
    if (!fft->chirp) {
        transform_padded(fft, buffer);
        return;
    }
    for (int64_t i = 0; i < fft->padded; i++)
        buffer[i] = i < fft->length ? times(buffer[i], fft->chirp[i]) : (Complex){0};
    transform_padded(fft, buffer);
    for (int64_t i = 0; i < fft->padded; i++)
        buffer[i] = complex_conjugate(times(buffer[i], fft->chirp_spectrum[i]));
    transform_padded(fft, buffer);
    for (int64_t i = 0; i < fft->length; i++)
        buffer[i] = times(complex_conjugate(buffer[i]), fft->chirp[i]);
}

Fft fft_plan_real(Arena *arena, int64_t pairs) {
    Fft fft = fft_plan(arena, pairs);
    fft.finer_roots = list_roots(arena, pairs / 2 + 1, 2 * pairs);
    return fft;
}

// A bin and its mirror image give the transforms of the even samples and of the odd ones.
void fft_transform_real(const Fft *fft, Complex *buffer) {
    fft_transform(fft, buffer);
    buffer[fft->length] = buffer[0];
    for (int64_t bin = 0; bin <= fft->length / 2; bin++) {
        Complex own = complex_scaled(buffer[bin], 0.5);
        Complex mirrored = complex_scaled(complex_conjugate(buffer[fft->length - bin]), 0.5);
        Complex even = plus(own, mirrored);
        Complex odd = times(quarter_turned(minus(own, mirrored)), fft->finer_roots[bin]);
        buffer[fft->length - bin] = minus(complex_conjugate(even), complex_conjugate(odd));
        buffer[bin] = plus(even, odd);
    }
    // The sign of a zero would decide a phase.
    buffer[0].imaginary = 0;
    buffer[fft->length].imaginary = 0;
}
