// Sparse weights, which are stored dimension by dimension, each dense or compressed.
#pragma once

#include "formats/tflite/schema.h"
#include "graph/tensor.h"

// Puts the stored elements in their places in `dense`, which is zeroed.
Error *tflite_densify(const TfliteSparsity *sparsity, Bytes stored, const Tensor *dense);
