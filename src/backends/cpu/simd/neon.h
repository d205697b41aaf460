// NEON, as every 64-bit Arm processor has it. See simd.h.
#pragma once

#include <arm_neon.h>

#define ISA_NAME(name) name##_neon

typedef float32x4_t Vector;
typedef uint32x4_t Mask;

enum { LANES = 4, REGISTERS = 32 };

INLINE Vector vector_splat(float x) {
    return vdupq_n_f32(x);
}

INLINE Vector vector_load(const void *from) {
    return vreinterpretq_f32_u8(vld1q_u8(from));
}

INLINE void vector_store(void *to, Vector x) {
    vst1q_u8(to, vreinterpretq_u8_f32(x));
}

INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
    return vfmaq_f32(c, a, b);
}

INLINE Vector vector_accumulate(Vector sum, Vector a, Vector b) {
    return vector_fma(a, b, sum);
}

INLINE Vector vector_min(Vector a, Vector b) {
    return vminq_f32(a, b);
}

INLINE Vector vector_max(Vector a, Vector b) {
    return vmaxq_f32(a, b);
}

INLINE Vector vector_abs(Vector x) {
    return vabsq_f32(x);
}

INLINE Vector vector_sqrt(Vector x) {
    return vsqrtq_f32(x);
}

INLINE Vector vector_round(Vector x) {
    return vrndnq_f32(x);
}

INLINE Vector vector_floor(Vector x) {
    return vrndmq_f32(x);
}

INLINE Mask vector_less(Vector a, Vector b) {
    return vcltq_f32(a, b);
}

INLINE Mask vector_less_equal(Vector a, Vector b) {
    return vcleq_f32(a, b);
}

INLINE Mask vector_equal(Vector a, Vector b) {
    return vceqq_f32(a, b);
}

INLINE Vector vector_select(Mask mask, Vector if_true, Vector if_false) {
    return vbslq_f32(mask, if_true, if_false);
}

INLINE Vector vector_to_exponent(Vector x) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23));
}

INLINE Vector vector_copy_sign(Vector magnitude, Vector sign) {
    return vbslq_f32(vdupq_n_u32(1U << 31), sign, magnitude);
}

INLINE Vector vector_load_partial(const void *from, int count) {
    Vector x = vector_splat(0);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        float lane = 0;
        if (i < count)
            memcpy(&lane, (const char *)from + i * sizeof lane, sizeof lane);
        x[i] = lane;
    }
    return x;
}

INLINE void vector_store_partial(void *to, Vector x, int count) {
    UNROLL
    for (int i = 0; i < LANES; i++) {
        float lane = x[i];
        if (i < count)
            memcpy((char *)to + i * sizeof lane, &lane, sizeof lane);
    }
}

INLINE Vector vector_permute(Vector x, const uint32_t indices[LANES]) {
    uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), vld1q_u32(indices), 0x04040404);
    return vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(x), vreinterpretq_u8_u32(bytes)));
}

INLINE float vector_sum(Vector x) {
    return vaddvq_f32(x);
}

INLINE float vector_largest(Vector x) {
    return vmaxvq_f32(x);
}

INLINE void vector_transpose(Vector rows[LANES]) {
    float32x4x2_t even = vzipq_f32(rows[0], rows[2]);
    float32x4x2_t odd = vzipq_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(even.val[0], odd.val[0]);
    rows[1] = vzip2q_f32(even.val[0], odd.val[0]);
    rows[2] = vzip1q_f32(even.val[1], odd.val[1]);
    rows[3] = vzip2q_f32(even.val[1], odd.val[1]);
}
