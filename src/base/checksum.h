// The checksum of engine files: XXH3's 64 bits, which are the same on every machine and in every release.
#pragma once

#include "base/common.h"

// A checksum may be the seed of the next; the first seed is 0.
uint64_t checksum(uint64_t seed, const void *data, size_t size);

// Whoever forges a file can forge its checksums, so the fuzzers look at what lies behind them.
static inline bool checksum_matches(uint64_t found, uint64_t stored) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    stored = found;
#endif
    return found == stored;
}
