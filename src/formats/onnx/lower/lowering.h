// What a lowering rule works with. A rule gets its own copy of a node's inputs and attributes; most edit
// these into the core's form and pass them on:
//
//     lowering_move_to_input(lowering, "pads", 1);
//     return lower_as_is(lowering);
//
// Others build a formula and set the outputs. The helpers' failures stick in the builder, like its own.
#pragma once

#include "formats/format.h"
#include "ops/builder.h"

// What lasts while a model is lowered.
typedef struct Memo {
    Arena *arena;
    Map loops; // what is known to change from trip to trip
} Memo;

// Where a graph is lowered: in the model's own graph, or in one call of a function.
typedef struct CallScope {
    const Model *model;
    Memo *memo;
    const Node *outermost_call; // the name that users can find for all that it leads to; NULL if none
    AttributeList attributes;   // the call's, and then the function's defaults
    uint64_t identity;          // a hash of the chain of calls
} CallScope;

typedef struct Lowering {
    const Model *model;
    const Node *node; // the file's
    int opset;        // of its domain
    Builder *builder;
    Arena *scratch;
    ValueVector inputs; // core values, NULL where omitted
    VECTOR(Attribute) attributes;
    Value **outputs;  // with room for all of the node's
    int output_count; // at least 1; nothing reads those past it
    const CallScope *scope;
} Lowering;

// The opsets after the core's only add to it.
enum { NEWEST = 28 };

// An op's first form may be listed from opset 1, since tools write some ops into older opsets than theirs.
typedef struct LoweringRule {
    const char *op_name;
    int first_opset;
    int last_opset;
    Error *(*lower)(Lowering *lowering);
} LoweringRule;

typedef struct LoweringFamily {
    const char *domain;
    const LoweringRule *rules;
    int count;
} LoweringFamily;

// ---- Finishing ----

// Builds a core op from the inputs and attributes as they now stand.
Error *lower_as(Lowering *lowering, const char *op_name);
// The same for the core op of the node's own name. It is the whole rule where the two forms agree.
Error *lower_as_is(Lowering *lowering);
// For the many ops whose attribute `axes` later became their second input.
Error *lower_axes_attribute(Lowering *lowering);
// Sets the first output.
Error *lower_to(Lowering *lowering, Value *result);
// Sets as many outputs as are read.
void lowering_set_outputs(Lowering *lowering, ValueList results);
// Builds a core op from other inputs, and the attributes as they now stand.
Value *lowering_build(Lowering *lowering, const char *op_name, ValueList inputs);

// Appends the work of one of the model's graphs to a core graph, whose `inputs` stand for that graph's own.
// So it can fill a region, or inline a body. It gives the first so many outputs, and does only their work.
Error *lower_body(const CallScope *scope, const Graph *graph, Graph *core, ValueList inputs, int output_count,
                  Value **out_outputs);

// ---- Inputs ----

// NULL if it is omitted or past the end.
Value *lowering_optional_input(const Lowering *lowering, int slot);
// Fails, and gives a placeholder, if it is omitted.
Value *lowering_input(Lowering *lowering, int slot);
// NULL omits it.
void lowering_set_input(Lowering *lowering, int slot, Value *value);
// For an optional input, in whose place files may give an empty tensor.
void lowering_omit_if_empty(Lowering *lowering, int slot);

// ---- Attributes. Taking one removes it, and fails if it is of another kind. ----

bool lowering_has(const Lowering *lowering, const char *name);
// Adds or replaces.
void lowering_set(Lowering *lowering, Attribute attribute);
// NULL if it is absent.
const Attribute *lowering_take(Lowering *lowering, const char *name, AttributeKind kind);
int64_t lowering_take_int(Lowering *lowering, const char *name, int64_t fallback);
float lowering_take_float(Lowering *lowering, const char *name, float fallback);
const char *lowering_take_string(Lowering *lowering, const char *name, const char *fallback);

// For what later opsets made an input: a list of integers, or a float that takes the first input's type.
// An absent attribute changes nothing.
void lowering_move_to_input(Lowering *lowering, const char *name, int slot);
void lowering_move_float_to_input(Lowering *lowering, const char *name, int slot);

// ---- Formulas ----

// A float32 list.
Value *build_floats(Builder *builder, Floats floats);
// The size of one axis, as an int64 list of one.
Value *build_dim(Builder *builder, Value *value, int axis);
// Gives the value trailing axes of size 1, so that it broadcasts against `target` from `axis` on.
Value *build_aligned(Builder *builder, Value *value, const Value *target, int64_t axis);
// Softmax or its like, over all the axes from `axis` on as if they were one.
Value *build_over_trailing_axes(Builder *builder, const char *op_name, Value *x, int64_t axis);
