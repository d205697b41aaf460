// The portable matrix product, which every family that needs one shares.
#pragma once

#include "base/pool.h"
#include "graph/tensor.h"

#define MATRIX_DTYPES (DTYPE(FLOAT32) | DTYPE(FLOAT64) | DTYPE(INT64))

// Steps count elements. Exchanging them transposes the matrix.
typedef struct Matrix {
    void *data;
    int64_t row_step;
    int64_t column_step;
} Matrix;

// [rows, depth] times [depth, columns]. Integers wrap.
typedef struct MatrixProduct {
    DType dtype; // one of MATRIX_DTYPES
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Matrix left;
    Matrix right;
    Matrix result;
    bool accumulates; // adds to the result instead of replacing it
} MatrixProduct;

// The matrix that begins at an element of a tensor.
static inline Matrix matrix_at(const Tensor *tensor, int64_t offset, int64_t row_step, int64_t column_step) {
    return (Matrix){(uint8_t *)tensor->data + offset * dtype_size(tensor->dtype), row_step, column_step};
}

// It allocates nothing, so a pool's task may call it. The result does not depend on the pool.
void matrix_multiply(const MatrixProduct *product, Pool *pool);
