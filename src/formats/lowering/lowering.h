// What a lowering rule works with, in any format. A rule gets its own copy of a node's inputs and attributes;
// most edit these into the core's form and pass them on:
//
//     lowering_move_to_input(lowering, "pads", 1);
//     return lower_as_is(lowering);
//
// Others build a formula and set the outputs. The helpers' failures stick in the builder, like its own.
#pragma once

#include "formats/format.h"
#include "ops/builder.h"

typedef struct Lowering Lowering;
typedef struct CallScope CallScope;

// What lasts while a model is lowered.
typedef struct Memo {
    Arena *arena;
    Map loops; // what is known to change from trip to trip
    VECTOR(struct Variable *) variables;
    Map variables_by_name;
    Map variables_by_tensor; // for a dialect whose tensors can be variables themselves
} Memo;

// A format's part in lowering.
typedef struct Dialect {
    // Finds the node's rule, and applies it.
    Error *(*lower_node)(Lowering *lowering);
    // Gives the variables the values that they begin with. It may be NULL.
    Error *(*initialize)(const CallScope *scope, Graph *core);
    bool has_complex; // complex numbers become a last axis of 2; otherwise they are refused
} Dialect;

// Where a graph is lowered: in the model's own graph, or in one call of a function.
struct CallScope {
    const Dialect *dialect;
    const Model *model;
    Memo *memo;
    const Node *outermost_call; // the name that users can find for all that it leads to; NULL if none
    AttributeList attributes;   // the call's, and then the function's defaults
    uint64_t identity;          // a hash of the chain of calls
};

struct Lowering {
    const Model *model;
    const Node *node; // the file's
    int opset;        // of its domain, in ONNX
    Builder *builder;
    Arena *scratch;
    ValueVector inputs; // core values, NULL where omitted
    VECTOR(Attribute) attributes;
    Value **outputs;  // with room for all of the node's
    int output_count; // nothing reads those past it; 0 only for a node that has an effect
    const CallScope *scope;
};

// ---- Finishing ----

// Builds a core op from the inputs and attributes as they now stand.
Error *lower_as(Lowering *lowering, const char *op_name);
// The same for the core op of the node's own name. It is the whole rule where the two forms agree.
Error *lower_as_is(Lowering *lowering);
// For the many ops whose attribute `axes` later became their second input.
Error *lower_axes_attribute(Lowering *lowering);
// The rule for a node whose kernel the user has given.
Error *lower_custom(Lowering *lowering);
// The file's own value for an output. NULL if it is omitted or past the end.
const Value *lowering_declared_output(const Lowering *lowering, int port);
// Sets the first output.
Error *lower_to(Lowering *lowering, Value *result);
// Sets as many outputs as are read.
void lowering_set_outputs(Lowering *lowering, ValueList results);
// Builds a core op from other inputs, and the attributes as they now stand.
Value *lowering_build(Lowering *lowering, const char *op_name, ValueList inputs);

// What one of the model's inputs or constants is in the core. Fails if there is no computing with it.
Error *lowering_core_type(const Dialect *dialect, const Value *value, Tensor *out_type);
// A format's whole `lower`.
Error *lower_model(const Dialect *dialect, const Model *model, Graph *core);
// Appends the work of one of the model's graphs to a core graph, whose `inputs` stand for that graph's own.
// So it can fill a region, or inline a body. It gives the first so many outputs, and does only their work.
Error *lower_body(const CallScope *scope, const Graph *graph, Graph *core, ValueList inputs, int output_count,
                  Value **out_outputs);

// ---- Inputs ----

ValueList lowering_inputs(const Lowering *lowering);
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

// Finds a string among `choices`, which end with NULL. Any other fails, and gives 0.
int lowering_take_choice(Lowering *lowering, const char *name, const char *fallback,
                         const char *const *choices);
// From 1 to INT32_MAX. With a fallback of 0, it must be given.
Error *lowering_take_count(Lowering *lowering, const char *name, int64_t fallback, int64_t *out_count);
// For what later opsets made an input: a list of integers, or a float that takes the first input's type.
// An absent attribute changes nothing.
void lowering_move_to_input(Lowering *lowering, const char *name, int slot);
void lowering_move_float_to_input(Lowering *lowering, const char *name, int slot);
