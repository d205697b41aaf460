// What the user is told of a finished quantization.
#pragma once

#include "quantize/search.h"

// It lives in the root, which quantization_free destroys. `method` lasts as long, and may be NULL.
rabbet_quantization *quantization_report(Arena *root, const Search *search, const char *method);
// Accepts NULL.
void quantization_free(rabbet_quantization *quantization);
