// A few lines that tell a reader what a tensor holds.
#pragma once

#include "common.h"

void summary_print(const char *name, const rabbet_tensor *tensor);
