// See ../integers.h.
#pragma once

INLINE Bits bits_load_bytes(const void *from) {
    return (Bits){*(const uint8_t *)from};
}

INLINE Bits bits_load_pairs(const void *from) {
    const int8_t *bytes = from;
    return (Bits)(Words){(uint16_t)bytes[0] | (uint32_t)(uint16_t)bytes[1] << 16};
}

INLINE void bits_store_bytes(void *to, Bits x) {
    *(uint8_t *)to = (uint8_t)x[0];
}

INLINE void bits_store_bytes_twice(void *to, Bits first, Bits second) {
    bits_store_bytes(to, first);
    bits_store_bytes((char *)to + LANES, second);
}

INLINE Vector vector_at_least(Vector x, Vector low) {
    return x > low ? x : low;
}

INLINE Bits bits_round(Vector x) {
    return (Bits){(int32_t)lrintf(x)};
}

INLINE Bits bits_clamp(Bits x, Bits low, Bits high) {
    return (Bits){CLAMP(x[0], low[0], high[0])};
}

INLINE Bits bits_multiply_high(Bits a, Bits b) {
    return (Bits){(int32_t)(((int64_t)a[0] * b[0] + (1 << 30)) >> 31)};
}

INLINE Bits bits_dot_pairs(Bits sum, Bits a, Bits b) {
    return (Bits)((Words)sum + (uint32_t)((int16_t)a[0] * (int16_t)b[0] + (a[0] >> 16) * (b[0] >> 16)));
}

INLINE Octets octets_max(Octets a, Octets b) {
    return (Octets){MAX(a[0], b[0]), MAX(a[1], b[1]), MAX(a[2], b[2]), MAX(a[3], b[3])};
}

INLINE Octets octets_look_up(const uint8_t *table, Octets indices) {
    return (Octets){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}
