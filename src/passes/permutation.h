// Orders of axes, as Transpose has them: axis i of the result is axis `axes[i]` of the operand.
#pragma once

#include "ops/builder.h"

typedef struct Permutation {
    int rank;
    int64_t axes[MAX_RANK];
} Permutation;

#define PERMUTATION(...) ((Permutation){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

Permutation permutation_identity(int rank);
// Takes one axis to another place, and keeps the order of the rest.
Permutation permutation_moving(int rank, int from, int to);
Permutation permutation_inverse(const Permutation *order);
// The effect of one and then the other.
Permutation permutation_then(const Permutation *first, const Permutation *second);
// What is left of it when the operand loses these axes, given as bits.
Permutation permutation_without(const Permutation *order, unsigned dropped);
bool permutation_equal(const Permutation *a, const Permutation *b);
bool permutation_is_identity(const Permutation *order);
// Whether it moves only axes of size 1, so that the elements stay where they are.
bool permutation_keeps_elements(const Permutation *order, const Shape *operand);
Shape permutation_apply(const Permutation *order, const Shape *operand);

// If the value is a Transpose of known rank, gives its operand.
Value *match_transpose(const Value *value, Permutation *out_order);
// Merges with a Transpose that produces the value, and adds nothing if the two cancel.
Value *build_transposed(Builder *builder, Value *value, const Permutation *order);
// Does that to a Transpose in the graph, and says whether anything changed.
bool merge_transposes(Node *node);
