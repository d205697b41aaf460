// The last step of every rewrite: putting what was built in the place of what was matched.
//
//     Builder builder = builder_before(node);
//     return rewrite_as(&builder, node, build(&builder, "Mish", x));
//
// Nodes are never changed in place, and go only when nothing reads them, so other readers lose nothing.
#pragma once

#include "ops/builder.h"

// Makes the readers of each of the node's outputs read its replacement. The nodes that this leaves unread are
// removed, and the first replacement's producer inherits their sources. If the builder has failed, nothing is
// replaced and the answer is false: a rewrite that cannot be built is merely not made.
bool rewrite_outputs(Builder *builder, Node *node, Value *const *replacements);
// For a node with one output.
bool rewrite_as(Builder *builder, Node *node, Value *replacement);
// For one that is to be replaced by a value that exists already.
bool rewrite_as_existing(Node *node, Value *replacement);

// Builds a node like this one, but with these attributes and these first inputs. It has one output.
Value *build_variant(Builder *builder, const Node *node, AttributeList changes, ValueList first_inputs);

bool node_is_read(const Node *node);
