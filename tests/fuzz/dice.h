// Random choices that depend on a seed alone, so that a finding can be repeated.
#pragma once

#include "base/common.h"

typedef struct Dice {
    uint64_t state;
} Dice;

// From 0 up to `sides`, which is not among them.
static inline size_t roll(Dice *dice, size_t sides) {
    dice->state = dice->state * 6364136223846793005U + 1442695040888963407U;
    return (dice->state >> 33) % MAX(sides, 1);
}

// Mostly a small integer, and otherwise one at which sizes and indices go wrong.
static inline int64_t roll_integer(Dice *dice) {
    static const int bits[] = {4, 5, 6, 7, 8, 12, 15, 16, 24, 30, 31, 32, 33, 40, 48, 62, 63};
    if (roll(dice, 3) > 0)
        return (int64_t)roll(dice, 18) - 4;
    uint64_t near_power = ((uint64_t)1 << bits[roll(dice, COUNT_OF(bits))]) + roll(dice, 3) - 1;
    return (int64_t)(roll(dice, 3) > 0 ? near_power : -near_power);
}
