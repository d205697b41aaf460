// What the command knows of element types, and small helpers for tensors.
#pragma once

#include "common.h"

// The letters are NumPy's.
typedef enum Kind {
    KIND_NONE = 0, // strings, lists and complex numbers
    KIND_BOOL = 'b',
    KIND_SIGNED = 'i',
    KIND_UNSIGNED = 'u',
    KIND_FLOAT = 'f',
} Kind;

typedef struct ElementType {
    rabbet_dtype dtype;
    Kind kind;
    int bits;
    int precision;      // the bits of a magnitude that it holds exactly
    rabbet_dtype numpy; // itself, or the NumPy type that holds all its values
} ElementType;

ElementType element_type(rabbet_dtype dtype);
// RABBET_UNDEFINED if there is none.
rabbet_dtype element_type_from_numpy(char kind, int bytes);

static inline bool kind_is_integer(Kind kind) {
    return kind == KIND_SIGNED || kind == KIND_UNSIGNED;
}

int64_t tensor_count(const rabbet_tensor *tensor);
// "float32[1, 3]"
const char *tensor_describe(const rabbet_tensor *tensor);
rabbet_tensor *tensor_copy_as(const rabbet_tensor *tensor, rabbet_dtype dtype);
// Consumes the tensor.
rabbet_tensor *tensor_cast(rabbet_tensor *tensor, rabbet_dtype dtype);

// The caller frees it.
rabbet_tensor *item_of_list(const rabbet_tensor *list, int64_t index);
// "boxes.2", as an item is called in files and in summaries.
const char *list_item_name(const char *list_name, int64_t index);
