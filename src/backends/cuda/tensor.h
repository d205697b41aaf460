// Strided views of device memory, whose addresses are not known until a run. Transposing, slicing and
// broadcasting only change a view, and cost nothing until something needs it dense.
#pragma once

#include <rabbet/backend.h>

#include "base/vector.h"

// Rabbet's limit, and room for the axes that planning adds.
enum { MAX_RANK = 14 };
// What a thread loads at once, and what the libraries ask for.
enum { VECTOR_BYTES = 16, MOST_LANES = 8 };

typedef rabbet_dtype DType;

typedef struct DTypeFacts {
    int size; // 0 for a type that the back end does not have
    const char *stored_as;
    const char *computed_as;
} DTypeFacts;

DTypeFacts dtype_facts(DType dtype);

static inline bool dtype_is_narrow(DType dtype) {
    return dtype == RABBET_FLOAT16 || dtype == RABBET_BFLOAT16;
}

static inline bool dtype_is_float(DType dtype) {
    return dtype == RABBET_FLOAT32 || dtype_is_narrow(dtype);
}

typedef struct Shape {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

#define SHAPE(...) ((Shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

int64_t shape_product(const Shape *shape, int first, int end);
int64_t shape_count(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
Shape shape_broadcast(const Shape *a, const Shape *b);

typedef enum BufferKind {
    BUFFER_SCRATCH,
    BUFFER_BOUNDARY, // an input or an output of the engine
    BUFFER_CONSTANT, // on the host, and uploaded once for the program
    BUFFER_PLANNED,  // on the host, and uploaded once for the plan
    BUFFER_PACKED,   // made once for the program, from constants
    BUFFER_FAULT,    // the stream's
} BufferKind;

typedef struct Buffer {
    BufferKind kind;
    rabbet_lifetime life;
    bool is_used;
    const void *contents;
    VECTOR(struct Launch *) packing;
    int generation; // 1 if it is packed from constants alone, and so on
    uint8_t *address;
    void *stand_in; // for a boundary whose memory is not aligned to VECTOR_BYTES
} Buffer;

typedef struct Tensor {
    Buffer *buffer;
    DType dtype;
    DType storage; // narrower than the type, for float32 in a lower precision
    Shape shape;
    int64_t offset; // in elements, like the strides
    int64_t strides[MAX_RANK];
} Tensor;

Tensor tensor_dense(Buffer *buffer, DType dtype, DType storage, Shape shape);
bool tensor_is_dense(const Tensor *tensor);
// Dense, aligned to VECTOR_BYTES, and in this storage.
bool tensor_is_plain(const Tensor *tensor, DType storage);
// Whether each row along the last axis is dense, and starts at a multiple of this many elements.
bool tensor_has_aligned_rows(const Tensor *tensor, int64_t multiple);
bool tensor_is_constant(const Tensor *tensor);

Tensor tensor_broadcast(Tensor tensor, const Shape *shape);
Tensor tensor_permute(Tensor tensor, const int *order);
Tensor tensor_swap(Tensor tensor, int axis, int other_axis);
Tensor tensor_slice(Tensor tensor, int axis, int64_t start, int64_t count);
// Leaves it as it is if the strides cannot express the new shape.
bool tensor_reshape(Tensor *tensor, Shape shape);
