// Tensors and attributes, to and from their messages.
#pragma once

#include "formats/engine/schema.h"
#include "graph/graph.h"

// The type and shape alone. Dimensions keep the names that they have in `graph`, which may be NULL.
EngineTensor *engine_describe(Arena *arena, const Graph *graph, const Tensor *tensor);
// With its data, if it has any, which is borrowed.
EngineTensor *engine_tensor_message(Arena *arena, const Tensor *tensor);
// Leaves out those that only a format understands.
void engine_add_attribute(Arena *arena, const Attribute *attribute, EngineAttributes *attributes);

// The type and shape alone.
Error *engine_read_type(Graph *graph, const EngineTensor *message, Tensor *out_type);
// Gives a type its elements, if they are as many as it needs.
Error *engine_set_data(Tensor *tensor, Bytes data);
// With an aligned copy of its data.
Error *engine_read_tensor(Graph *graph, const EngineTensor *message, Tensor *out_tensor);
Error *engine_read_attributes(const EngineAttributes *messages, Node *node);
