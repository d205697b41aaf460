// TensorFlow's tensors and shapes, to and from ours.
#pragma once

#include "base/map.h"
#include "formats/tensorflow/schema.h"
#include "graph/tensor.h"

// The types whose tensors are plain arrays.
#define TENSORFLOW_PLAIN_DTYPES (DTYPES_WHOLE_BYTES | DTYPE(COMPLEX64) | DTYPE(COMPLEX128))

typedef struct TensorDecoder {
    Arena *arena;
    Map mapped;            // by address: the data that lies in a mapped file other than `file`
    Bytes file;            // the model's own, if it is mapped
    size_t repeated_bytes; // that have been made up so far by repeating a tensor's last value
    bool copies_files;
} TensorDecoder;

// An absent shape is a scalar's.
Error *tensorflow_decode_shape(const TensorflowShape *proto, Shape *out_shape);
// Strings, resources and variants have no data.
Error *tensorflow_decode_tensor(TensorDecoder *decoder, const TensorflowTensor *proto, Tensor *out_tensor);

TensorflowShape *tensorflow_encode_shape(Arena *arena, const Shape *shape);
// Borrows the data.
TensorflowTensor *tensorflow_encode_tensor(Arena *arena, const Tensor *tensor);
