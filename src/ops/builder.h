// Adds core nodes to a graph. Each is checked, gets its default attributes and its shapes, and is folded
// if it is small and constant. Lowerings, passes and raisers all build this way.
//
// The first failure sticks. From then on nothing is added, and each call returns a placeholder of unknown
// type and rank, so a formula needs no checks along the way:
//
//     Value *gate = build(builder, "Sigmoid", x);
//     Value *swish = build(builder, "Mul", x, gate);
//     TRY(builder_take_error(builder));
#pragma once

#include "ops/op.h"

typedef struct Builder {
    Graph *graph;
    Node *before;                 // where nodes go; NULL for the end
    VECTOR(const Node *) sources; // what they are made from
    Error *error;
} Builder;

// Builds in front of a core node, and from its sources.
Builder builder_before(Node *node);
// Builds just after a value is made, from no sources.
Builder builder_after(const Value *value);
// Adds a core node's sources, for a rewrite that merges it with others.
void builder_inherit(Builder *builder, const Node *node);
// For a lowering: what follows is made from this node of the file, and from no other.
void builder_set_source(Builder *builder, const Node *source);

// Records a failure unless there is one, and returns the placeholder.
Value *builder_fail(Builder *builder, Error *error);
// The first failure, which the caller now owns; the builder starts afresh.
Error *builder_take_error(Builder *builder);

void build_node(Builder *builder, const char *op_name, AttributeList attributes, ValueList inputs,
                int output_count, Value **out_outputs);
// The same for an op that is in no table.
void build_op(Builder *builder, const Op *op, AttributeList attributes, ValueList inputs, int output_count,
              Value **out_outputs);
Value *build_value(Builder *builder, const char *op_name, AttributeList attributes, ValueList inputs);

#define build(builder, op_name, ...) build_value(builder, op_name, NO_ATTRIBUTES, VALUES(__VA_ARGS__))
#define build_with(builder, op_name, attributes, ...) \
    build_value(builder, op_name, attributes, VALUES(__VA_ARGS__))

// If or Loop. The inputs end with the captures, and the regions are complete.
void build_control_flow(Builder *builder, const char *op_name, ValueList inputs, int capture_count,
                        Graph *const *regions, int region_count, int output_count, Value **out_outputs);

// The value itself if it has that type.
Value *build_cast(Builder *builder, Value *value, DType dtype);

// Constants: an int64 scalar, an int64 list, and a scalar of any type.
Value *build_int(Builder *builder, int64_t integer);
Value *build_ints(Builder *builder, Ints ints);
Value *build_scalar(Builder *builder, DType dtype, double number);
