// Lays out buffers with known lifetimes in one piece of memory. The runtime does this for the values
// between engines, and each engine for those inside it.
#pragma once

#include <rabbet/backend.h>

#include "base/arena.h"

enum { LAYOUT_ALIGNMENT = 256 };

// Sets each offset, and returns the bytes needed in all.
size_t layout_place(Arena *scratch, rabbet_lifetime *buffers, int count);
