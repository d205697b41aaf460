// What is known of a tensor. At compile time that may be little; in a plan it includes the whole shape,
// and in a run the data too. One type for all three lets one shape rule serve compiling and planning.
#pragma once

#include <rabbet/backend.h>

#include "base/arena.h"
#include "base/error.h"
#include "graph/dtype.h"
#include "graph/shape.h"

enum {
    // Integer tensors up to this size may have partial contents, and are computed while planning.
    SMALL_TENSOR_ELEMENTS = 64
};

typedef enum ListKind { LIST_SEQUENCE, LIST_OPTIONAL_SEQUENCE, LIST_OPTIONAL_TENSOR } ListKind;

// The item rank of a list that is certain to be empty.
enum { RANK_OF_NO_ITEMS = RANK_UNKNOWN - 1 };

typedef struct Tensor {
    DType dtype;
    DType item_dtype; // of the tensors in a list
    Shape shape;
    void *data;         // NULL unless every element is known; never NULL just for being empty
    const Dim *partial; // at compile time, the elements of a small integer tensor of which some are open
    bool is_mapped;     // `data` lies in a mapped file
    ListKind list_kind;
    int item_rank; // that all of a list's tensors have, as far as it is known
} Tensor;

// Every value's tensor, by the value's index, for one plan.
struct rabbet_shapes {
    const Tensor *tensors;
};

static inline Dim tensor_count(const Tensor *tensor) {
    return shape_count(&tensor->shape);
}

// For a static shape.
static inline size_t tensor_bytes(const Tensor *tensor) {
    return dtype_bytes(tensor->dtype, tensor_count(tensor));
}

// Booleans count, since shape arithmetic compares and chooses.
static inline bool tensor_can_be_partial(const Tensor *tensor) {
    return dtype_in(tensor->dtype, DTYPES_INDEX | DTYPE(BOOL)) && shape_is_static(&tensor->shape) &&
           tensor_count(tensor) <= SMALL_TENSOR_ELEMENTS;
}

// The same type, with another shape and no contents.
static inline Tensor tensor_like(const Tensor *tensor, Shape shape) {
    return (Tensor){.dtype = tensor->dtype,
                    .item_dtype = tensor->item_dtype,
                    .shape = shape,
                    .list_kind = tensor->list_kind,
                    .item_rank = tensor->item_rank};
}

// With room for the caller to fill. The shape is static.
Tensor tensor_create(Arena *arena, DType dtype, Shape shape);

// What is true of a tensor that is one or the other. They have one type.
Tensor tensor_either(const Tensor *a, const Tensor *b);
int item_rank_either(int a, int b);

// An optional sequence is both a sequence and an optional.
static inline bool tensor_is_sequence(const Tensor *tensor) {
    return tensor->dtype == RABBET_LIST && tensor->list_kind != LIST_OPTIONAL_TENSOR;
}

static inline bool tensor_is_optional(const Tensor *tensor) {
    return tensor->dtype == RABBET_LIST && tensor->list_kind != LIST_SEQUENCE;
}

static inline bool tensor_is_optional_tensor(const Tensor *tensor) {
    return tensor->dtype == RABBET_LIST && tensor->list_kind == LIST_OPTIONAL_TENSOR;
}

// One element, converted. These are for parameters, not for loops; the data may be unaligned.
int64_t tensor_int(const Tensor *tensor, int64_t index);
double tensor_float(const Tensor *tensor, int64_t index);
// An integer element as far as it is known: a number, a symbol or DIM_UNKNOWN.
Dim tensor_element(const Tensor *tensor, int64_t index);

// Checks a tensor against what is known of the value that it is given for.
Error *tensor_check_fit(const Tensor *expected, const Tensor *given);
// Whether two tensors with data have the same type, shape and bytes.
bool tensor_equal(const Tensor *a, const Tensor *b);
// Says that the data will not be read again soon, so that a mapped weight stops counting as memory.
void tensor_evict(const Tensor *tensor);
