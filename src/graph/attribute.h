// A node's attributes: named constants of a few kinds.
#pragma once

#include "base/arena.h"
#include "graph/tensor.h"

typedef enum AttributeKind {
    ATTRIBUTE_OPAQUE, // only its format understands it
    ATTRIBUTE_INT,
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_INTS,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_REGION, // `integer` is an index into the node's regions
} AttributeKind;

typedef struct Attribute {
    const char *name;
    AttributeKind kind;
    int count; // of a list
    union {
        int64_t integer;
        float real;
        const char *string;
        const Tensor *tensor;
        const int64_t *integers;
        const float *reals;
        const char *const *strings;
    };
    const void *record; // the format's own, as in graph.h
} Attribute;

typedef struct AttributeList {
    const Attribute *items;
    int count;
} AttributeList;

typedef struct Ints {
    const int64_t *items;
    int count;
} Ints;

typedef struct Floats {
    const float *items;
    int count;
} Floats;

// Literals, which last until the end of their block.
#define LIST_LITERAL(List, Item, ...) ((List){(Item[]){__VA_ARGS__}, COUNT_OF(((Item[]){__VA_ARGS__}))})
#define INTS(...) LIST_LITERAL(Ints, int64_t, __VA_ARGS__)
#define ATTRIBUTES(...) LIST_LITERAL(AttributeList, Attribute, __VA_ARGS__)
#define NO_ATTRIBUTES ((AttributeList){0})

// These borrow what they are given; a node makes its own copy.
static inline Attribute int_attribute(const char *name, int64_t integer) {
    return (Attribute){name, ATTRIBUTE_INT, .integer = integer};
}

static inline Attribute float_attribute(const char *name, float real) {
    return (Attribute){name, ATTRIBUTE_FLOAT, .real = real};
}

static inline Attribute string_attribute(const char *name, const char *string) {
    return (Attribute){name, ATTRIBUTE_STRING, .string = string};
}

static inline Attribute tensor_attribute(const char *name, const Tensor *tensor) {
    return (Attribute){name, ATTRIBUTE_TENSOR, .tensor = tensor};
}

static inline Attribute ints_attribute(const char *name, Ints ints) {
    return (Attribute){name, ATTRIBUTE_INTS, ints.count, .integers = ints.items};
}

static inline Attribute floats_attribute(const char *name, Floats floats) {
    return (Attribute){name, ATTRIBUTE_FLOATS, floats.count, .reals = floats.items};
}

// NULL if it is absent.
const Attribute *attribute_find(AttributeList attributes, const char *name);
// Copies all but the record and the data of a large tensor, which must outlive the arena.
Attribute attribute_copy(Arena *arena, const Attribute *attribute);
// By name and value. Opaque attributes and regions equal nothing.
bool attribute_equal(const Attribute *a, const Attribute *b);
// For messages: "a list of integers".
const char *attribute_kind_name(AttributeKind kind);
