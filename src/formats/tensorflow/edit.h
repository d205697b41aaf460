// Making and changing NodeDefs. A copy shares its attributes with the original, so they are replaced, and
// never changed where they lie.
#pragma once

#include "formats/tensorflow/tensors.h"

// A GraphDef cannot say what its outputs are, and its nodes cannot have every name. These attributes, which
// TensorFlow ignores, make up for that.
#define NAME_ATTRIBUTE "_rabbet_name"       // of the node's first output
#define OUTPUTS_ATTRIBUTE "_rabbet_outputs" // for each: a name in `s`; a port and a position in `i`

TensorflowNode *proto_node_create(Arena *arena, const char *name, const char *op);
// Without its inputs.
TensorflowNode *proto_node_copy(Arena *arena, const TensorflowNode *node);
// Makes it another op, with no attributes.
void proto_node_become(TensorflowNode *node, const char *op);
void proto_node_become_constant(Arena *arena, TensorflowNode *node, const Tensor *tensor);

// Adds or replaces an attribute, and gives its empty value.
TensorflowAttribute *proto_node_set(Arena *arena, TensorflowNode *node, const char *key);
void proto_node_set_type(Arena *arena, TensorflowNode *node, const char *key, int64_t data_type);
// An attribute's list, copied for changing. It is empty if there was none.
TensorflowList *proto_node_edit_list(Arena *arena, TensorflowNode *node, const char *key);
void proto_attributes_remove(Arena *arena, TensorflowAttributes *attributes, const char *key);

// Gives its first output a name, if that is not the node's own.
void proto_node_label(Arena *arena, TensorflowNode *node, const char *name);
void proto_node_declare_output(Arena *arena, TensorflowNode *node, int port, int position, const char *name);

// A name that TensorFlow allows and `taken` lacks, as near to the wanted one as may be.
const char *proto_free_name(Arena *arena, const Map *taken, const char *wanted);
