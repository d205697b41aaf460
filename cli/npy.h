// NumPy's .npy format: a header in Python's syntax, then the elements.
#pragma once

#include "file.h"

#define NPY_MAGIC "\x93NUMPY"

// The header says, for example: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
typedef struct NpyHeader {
    rabbet_dtype dtype;
    bool is_big_endian;
    bool is_column_major;
    int64_t *dims;
    int rank;
} NpyHeader;

// `origin` names the array in messages.
rabbet_tensor *npy_decode(Bytes bytes, const char *origin);
// The same in two steps. The first leaves the elements in `bytes`.
NpyHeader npy_take_header(Bytes *bytes, const char *origin);
rabbet_tensor *npy_decode_elements(NpyHeader header, Bytes bytes, const char *origin);
// Fails if so many bytes are too few for the elements.
void npy_check_size(const NpyHeader *header, size_t size, const char *origin);
// What goes before the elements of a tensor whose type NumPy has. It lasts until the process ends.
Bytes npy_header(const rabbet_tensor *tensor);
