// NumPy's .npy format: a header in Python's syntax, then the elements.
#pragma once

#include "file.h"

#define NPY_MAGIC "\x93NUMPY"

// `origin` names the array in messages.
rabbet_tensor *npy_decode(Bytes bytes, const char *origin);
// What goes before the elements of a tensor whose type NumPy has. It lasts until the process ends.
Bytes npy_header(const rabbet_tensor *tensor);
