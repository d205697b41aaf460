// Saving a run's outputs for NumPy.
#pragma once

#include "runner.h"

// Writes those of the given names to a .npz file.
void outputs_write(const Runner *runner, Texts names, const char *path);
