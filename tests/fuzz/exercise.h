// Takes a model as far as it will go: opened, compiled and run for a moment, and sometimes written or split.
#pragma once

#include "base/common.h"

// Opens `path`, or without one the input itself. The input's checksum chooses the options and the data.
// Errors are expected, but one that admits a fault in Rabbet aborts.
void exercise(const char *path, Bytes input);
