// Help with the wording of messages.
#pragma once

#include "base/vector.h"

enum { NAMES_IN_A_MESSAGE = 12 };

typedef VECTOR(const char *) StringVector;

// "a, b and c", each between `quote`s. Past `limit` items, the rest are only counted.
const char *text_join(Arena *arena, const StringVector *items, const char *quote, int limit);

// Of the candidates, the one that a mistyped name most likely meant; NULL if none is near.
const char *text_nearest(const char *name, const StringVector *candidates);
