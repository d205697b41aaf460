// From an operator's options to a node's attributes.
#pragma once

#include "formats/tflite/schema.h"
#include "graph/graph.h"

// For any option that is not a subgraph.
void tflite_read_option(Arena *scratch, Node *node, const FlatField *field, const union FlatMember *member);
// Options that are no FlexBuffers map give no attributes, and nor do entries that are maps or blobs.
void tflite_read_custom_options(Arena *scratch, Node *node, Bytes options);
