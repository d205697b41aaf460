// A model's variables while it is lowered. Core graphs are pure, so a variable is only a note of the value
// that it has at this point. Those that a run changes become the core graph's state.
#pragma once

#include "formats/lowering/lowering.h"

typedef struct Variable {
    const char *name;
    int index;
    bool is_read_only; // for the dialect to set, where it knows: the variable is then a plain constant
    Value *current;    // NULL until it is assigned
    Value *initial;    // a constant, or NULL
    Value *input;      // what it is as the run begins
    Shape shape;       // what is assumed of that
} Variable;

// The variable of that name, which is made if it is new.
Variable *variable_named(Memo *memo, const char *name);
// The same for an op's own state, which is declared when the op is met. `initial` is a constant of the root.
Variable *variable_of_op(Memo *memo, const char *name, Value *initial);
// A handle is a constant, so that it can be passed to functions and bodies and still be told.
Value *build_handle(Builder *builder, const Variable *variable);
Error *lowering_variable(Lowering *lowering, int slot, Variable **out_variable);
// Fails if it has no value. To assign it, set `current`.
Value *build_read(Builder *builder, const Variable *variable);

// ---- For control flow, which passes the variables to its bodies and back ----

// Those that the node may change or read: none, unless it is among its graph's effects.
typedef VECTOR(Variable *) Variables;
Variables lowering_variables(const Lowering *lowering);
ValueList variables_get(const Variables *variables, Arena *arena);
void variables_set(const Variables *variables, Value *const *values);

// ---- For the walk ----

Error *variables_take_initial_values(Memo *memo);
void variables_begin_run(Memo *memo, Graph *core);
// Gives up what the run has shown to be wrong of their shapes, and says whether there was any such thing.
bool variables_widen(Memo *memo);
// Adds the state to the core graph, which has its visible inputs and outputs.
Error *variables_end_run(Memo *memo, Graph *core);
