// See ../integers.h. ISA_DOT stands for the dot product extension.
#pragma once

INLINE Bits bits_load_bytes(const void *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (Bits)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
}

INLINE Bits bits_load_pairs(const void *from) {
    return (Bits)vmovl_s8(vld1_s8(from));
}

INLINE int8x8_t lowest_bytes(Bits first, Bits second) {
    return vmovn_s16(vuzp1q_s16((int16x8_t)first, (int16x8_t)second));
}

INLINE void bits_store_bytes(void *to, Bits x) {
    int8x8_t bytes = lowest_bytes(x, x);
    memcpy(to, &bytes, LANES);
}

INLINE void bits_store_bytes_twice(void *to, Bits first, Bits second) {
    vst1_s8(to, lowest_bytes(first, second));
}

INLINE Vector vector_at_least(Vector x, Vector low) {
    return vbslq_f32(vcgtq_f32(x, low), x, low);
}

INLINE Bits bits_round(Vector x) {
    return (Bits)vcvtnq_s32_f32(x);
}

INLINE Bits bits_clamp(Bits x, Bits low, Bits high) {
    return (Bits)vminq_s32(vmaxq_s32((int32x4_t)x, (int32x4_t)low), (int32x4_t)high);
}

INLINE Bits bits_multiply_high(Bits a, Bits b) {
    return (Bits)vqrdmulhq_s32((int32x4_t)a, (int32x4_t)b);
}

// A tile takes each operand apart only once.
INLINE Bits bits_dot_pairs(Bits sum, Bits a, Bits b) {
    int32x4_t lower = vmlal_s16((int32x4_t)sum, vmovn_s32((int32x4_t)a), vmovn_s32((int32x4_t)b));
    return (Bits)vmlal_s16(lower, vshrn_n_s32((int32x4_t)a, 16), vshrn_n_s32((int32x4_t)b, 16));
}

#ifdef ISA_DOT
enum { QUADS_LEFT_IS_UNSIGNED = false };

INLINE Bits bits_dot_quads(Bits sum, Bits left, Bits right) {
    return (Bits)vdotq_s32((int32x4_t)sum, (int8x16_t)left, (int8x16_t)right);
}

INLINE void octets_store_interleaved(int32_t *to, const Octets rows[4]) {
    vst4q_u8((uint8_t *)to, (uint8x16x4_t){{rows[0], rows[1], rows[2], rows[3]}});
}
#endif

INLINE Octets octets_max(Octets a, Octets b) {
    return (Octets)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE Octets octets_look_up(const uint8_t *table, Octets indices) {
    uint8x16_t found = vdupq_n_u8(0);
    UNROLL
    for (int first = 0; first < 256; first += 64, indices -= 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + first), (uint8x16_t)indices);
    return (Octets)found;
}
