// NumPy's .npz format: a zip archive with a NAME.npy for each array.
#pragma once

#include "file.h"

#define NPZ_MAGIC "PK"

typedef struct NamedTensor {
    const char *name;
    rabbet_tensor *tensor;
} NamedTensor;

typedef struct NamedTensors {
    NamedTensor *items;
    int count;
} NamedTensors;

// Fails if the member shows that the archive is another kind of file.
const char *npz_array_name(const char *member_name, const char *path);
// The caller frees the tensors. `path` is for messages.
NamedTensors npz_decode(Bytes bytes, const char *path);
// Writes the file whole or not at all. The tensors have types that NumPy has.
void npz_write(const char *path, NamedTensors arrays);
