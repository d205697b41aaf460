// Constants, and who holds their data.
//
// A file's weights stay where they are mapped, where they may be unaligned. Large computed ones each have
// storage of their own, so that a weight that was folded into another can be freed.
#pragma once

#include "graph/graph.h"

// Borrows the tensor's data, which must outlive the graph. Small tensors are copied, so they are aligned.
Value *constant_borrow(Graph *graph, const char *name, const Tensor *tensor);
// With room for the caller to fill. The shape is static.
Value *constant_create(Graph *graph, DType dtype, Shape shape);
// The data of another constant, under this root or one that outlives it, with as many elements.
Value *constant_view(Graph *graph, const Value *constant, Shape shape);

// The data, aligned for its type; it is copied if need be.
const void *constant_data(Value *constant);

// For a reader that has made its own copy. A mapped weight stops counting as memory, and a computed one is
// freed if nothing else reads it, which the answer tells. It stays a constant, whose data must not be read
// again.
bool constant_release(Value *constant);
bool constant_is_released(const Value *value);

// Forgets the constants that nothing reads, in a root and its regions, and frees their storage.
void constants_collect(Graph *root);
