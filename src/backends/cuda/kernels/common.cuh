// What every kernel begins with.
//
// A kernel's source is generated text around one of the files here. The text has Index, THREADS, the
// constants that the file lists, a struct of Arguments, and functions that read an operand or write the
// result at a row-major index, a few lanes at a time, with any elementwise ops that were fused on the way.
#pragma once

#include <intrinsics.cuh>

#define UNROLLED(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

#define FLOAT_INFINITY from_bits(0x7F800000)

constexpr int WARP = 32;

DEVICE Index global_index() {
    return (Index)block_index() * THREADS + thread_index();
}

// Takes the last coordinate off an index.
DEVICE Index take(Index &rest, Index size) {
    Index quotient = (Index)((UnsignedIndex)rest / (UnsignedIndex)size);
    Index coordinate = rest - quotient * size;
    rest = quotient;
    return coordinate;
}

DEVICE bool is_within(Index index, Index size) {
    return (UnsignedIndex)index < (UnsignedIndex)size;
}

// ---- Between memory and the types that arithmetic is done in ----

DEVICE float widen(Brain x) {
    return from_bits((unsigned)x.bits << 16);
}

template <typename Type> DEVICE Type widen(Type x) {
    return x;
}

template <typename To, typename From> DEVICE void put(To &to, From x) {
    to = (To)x;
}

// A float32 that is only held narrow must stay finite, or a mask of -3.4e38 would lead to NaN.
DEVICE float saturate_at(float x, float largest) {
    return fabsf(x) > largest && fabsf(x) < FLOAT_INFINITY ? copysignf(largest, x) : x;
}

template <int COUNT> DEVICE void saturate(float (&values)[COUNT], Half) {
    UNROLLED (lane, COUNT)
        values[lane] = saturate_at(values[lane], 65504);
}

template <int COUNT> DEVICE void saturate(float (&values)[COUNT], Brain) {
    UNROLLED (lane, COUNT)
        values[lane] = saturate_at(values[lane], from_bits(0x7F7F0000));
}

template <typename Type, int COUNT>
struct alignas(sizeof(Type) * COUNT < 16 ? sizeof(Type) * COUNT : 16) Pack {
    Type items[COUNT];
};

template <typename To, typename From, int COUNT> DEVICE void fill(To (&to)[COUNT], From value) {
    UNROLLED (lane, COUNT)
        to[lane] = (To)value;
}

template <typename To, typename From, int COUNT> DEVICE void load(To (&to)[COUNT], const From *from) {
    Pack<From, COUNT> pack = *(const Pack<From, COUNT> *)from;
    UNROLLED (lane, COUNT)
        to[lane] = (To)widen(pack.items[lane]);
}

template <typename To, typename From, int COUNT>
DEVICE void load(To (&to)[COUNT], const From *from, Index step) {
    UNROLLED (lane, COUNT)
        to[lane] = (To)widen(from[lane * step]);
}

template <typename To, typename From, int COUNT> DEVICE void store(const From (&from)[COUNT], To *to) {
    Pack<To, COUNT> pack;
    UNROLLED (lane, COUNT)
        put(pack.items[lane], from[lane]);
    *(Pack<To, COUNT> *)to = pack;
}

template <typename To, typename From, int COUNT>
DEVICE void store(const From (&from)[COUNT], To *to, Index step) {
    UNROLLED (lane, COUNT)
        put(to[lane * step], from[lane]);
}

// ---- For the formulas ----

typedef unsigned long long Wrapping;

template <typename Narrow> DEVICE float rounded_to(float x) {
    Narrow narrow;
    put(narrow, x);
    return widen(narrow);
}

DEVICE long long truncated(float x) {
    const long long largest = 0x7FFFFFFFFFFFFFFF;
    return x != x ? 0 : x >= 0x1p63F ? largest : x <= -0x1p63F ? -largest - 1 : (long long)x;
}

DEVICE float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

DEVICE float softplus(float x) {
    return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
}

DEVICE float unit_clamp(float x) {
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

template <typename Type> DEVICE Type larger(Type a, Type b) {
    return a > b || a != a ? a : b;
}

template <typename Type> DEVICE Type smaller(Type a, Type b) {
    return a < b || a != a ? a : b;
}
