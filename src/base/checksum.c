#include "base/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum(uint64_t seed, const void *data, size_t size) {
    return XXH3_64bits_withSeed(size > 0 ? data : "", size, seed);
}
