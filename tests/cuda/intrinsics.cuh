// The kernels' intrinsics on the host, as the PTX manual describes them. It includes no system header, so
// that each kernel compiles in a moment.
#pragma once

#include "host_threads.h"

#define DEVICE inline
#define KERNEL                                                       \
    static void body(const Arguments &given);                        \
    extern "C" void run(HostThread *thread, const void *arguments) { \
        self = thread;                                               \
        body(*(const Arguments *)arguments);                         \
    }                                                                \
    extern "C" const int argument_bytes = sizeof(Arguments);         \
    static void body(const Arguments &given)

extern "C" {
float acosf(float), acoshf(float), asinf(float), asinhf(float), atanf(float), atanhf(float), ceilf(float),
    copysignf(float, float), cosf(float), coshf(float), erff(float), expf(float), expm1f(float), fabsf(float),
    floorf(float), fmaxf(float, float), log1pf(float), logf(float), powf(float, float), rintf(float),
    sinf(float), sinhf(float), sqrtf(float), tanf(float), tanhf(float);
}

static thread_local HostThread *self;

DEVICE int thread_index() {
    return self->thread;
}

DEVICE int block_index() {
    return self->block;
}

DEVICE void *shared_memory() {
    return self->shared;
}

DEVICE void await_block() {
    self->await_block(self);
}

DEVICE void await_inputs() {
}

// Lets `read` see what each thread of the warp has.
template <typename Type, typename Read> static void with_warp(const Type &own, Read read) {
    read((const Type *const *)self->meet_warp(self, &own), self->thread % 32);
    self->meet_warp(self, nullptr);
}

static float exchange(float value, int bits) {
    float other;
    with_warp(value, [&](const float *const *all, int lane) { other = *all[lane ^ bits]; });
    return other;
}

DEVICE float from_bits(unsigned bits) {
    return __builtin_bit_cast(float, bits);
}

DEVICE float quick_exp(float x) {
    return expf(x);
}

// ---- The 16-bit floats ----

struct Half {
    _Float16 number;
};

struct Brain {
    unsigned short bits;
};

DEVICE float widen(Half x) {
    return x.number;
}

DEVICE float widen(Brain x);

DEVICE void put(Half &to, float x) {
    to.number = (_Float16)x;
}

DEVICE void put(Brain &to, float x) {
    unsigned bits = __builtin_bit_cast(unsigned, x);
    to.bits = x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

template <typename Narrow> struct Pair { Narrow items[2]; };

template <typename Narrow> unsigned pair_of(Narrow, float low, float high) {
    Pair<Narrow> pair;
    put(pair.items[0], low);
    put(pair.items[1], high);
    return __builtin_bit_cast(unsigned, pair);
}

// ---- Copies, which here are done at once ----

struct alignas(16) Chunk {
    char bytes[16];
};

DEVICE void start_copy(void *to, const void *from, bool is_present) {
    *(Chunk *)to = is_present ? *(const Chunk *)from : Chunk();
}

DEVICE void end_copy_group() {
}

template <int GROUPS_LEFT> void await_copies() {
}

// ---- The tensor cores ----

DEVICE void load_any_matrices(unsigned (&to)[4], const void *row, bool is_transposed) {
    with_warp(*(const unsigned short *)row, [&](const unsigned short *const *rows, int lane) {
        for (int matrix = 0; matrix < 4; matrix++) {
            to[matrix] = 0;
            for (int half = 0; half < 2; half++) {
                int along = lane % 4 * 2 + half;
                unsigned bits =
                    is_transposed ? rows[matrix * 8 + along][lane / 4] : rows[matrix * 8 + lane / 4][along];
                to[matrix] |= bits << 16 * half;
            }
        }
    });
}

DEVICE void load_matrices(unsigned (&to)[4], const void *row) {
    load_any_matrices(to, row, false);
}

DEVICE void load_matrices_transposed(unsigned (&to)[4], const void *row) {
    load_any_matrices(to, row, true);
}

template <typename Narrow>
void multiply_add(Narrow, float (&sums)[4], const unsigned (&left)[4], unsigned top, unsigned bottom) {
    struct Fragments {
        float registers[6][2];
    } own;
    for (int i = 0; i < 12; i++) {
        unsigned pair = i < 8 ? left[i / 2] : i < 10 ? top : bottom;
        own.registers[i / 2][i % 2] = widen(__builtin_bit_cast(Pair<Narrow>, pair).items[i % 2]);
    }
    with_warp(own, [&](const Fragments *const *all, int lane) {
        for (int i = 0; i < 4; i++) {
            int column = lane % 4 * 2 + i % 2;
            for (int k = 0; k < 16; k++)
                sums[i] += all[lane / 4 * 4 + k % 8 / 2]->registers[i / 2 + k / 8 * 2][k % 2] *
                           all[column * 4 + k % 8 / 2]->registers[4 + k / 8][k % 2];
        }
    });
}
