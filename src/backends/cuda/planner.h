// Turns a segment into steps, for one set of shapes. Each node's op gives its result a term, and steps are
// only added when a term has to be in memory. Planning does not touch the device, and cannot fail.
#pragma once

#include "source.h"

// Beyond this a term is settled, which bounds the recursion and a kernel's arguments.
enum { LARGEST_TERM = 24 };

typedef struct Slot {
    Term *term;
    Buffer *output; // if it leaves the engine
    int readers;
    bool is_reported; // its node is among some step's
} Slot;

struct Planner {
    Arena *arena; // goes when planning ends
    Context *context;
    Plan *plan;
    const rabbet_shapes *shapes;
    const Node *node; // the one being planned
    Slot *slots;      // by value
    VECTOR(Buffer *) scratch;
    Tensor workspace; // the libraries'
};

Error *planner_make_plan(Plan *plan, const rabbet_shapes *shapes);

// ---- The node being planned ----

// NULL if it is omitted.
Term *input_term(Planner *planner, int slot);
// For an operand that decides a shape. An omitted one has no elements.
int64_t input_length(const Planner *planner, int slot);
int64_t input_integer(const Planner *planner, int slot, int64_t index);
rabbet_view input_view(const Planner *planner, int slot);
Shape result_shape(const Planner *planner, int port);
DType result_dtype(const Planner *planner);
void define_result(Planner *planner, int port, Term *term);

// ---- Terms ----

// An elementwise op of the table in ops/elementwise.c, with the type of its first operand.
#define APPLY(planner, op, ...) apply_op(planner, op, (Term *[MOST_OPERANDS]){__VA_ARGS__})
Term *apply_op(Planner *planner, const char *op, Term *const *operands);
// Settles any operands that could not be fused with the others.
Term *apply_formula(Planner *planner, Term formula);
Term *literal(Planner *planner, float number);
Term *leaf(Planner *planner, Tensor tensor);
// A head for the node being planned, with the type of what it reads.
Term *reading_head(Planner *planner, Term *source, Shape shape,
                   void (*finish)(Planner *planner, Term *tail, Tensor destination), void *work);
// A table that planning has made, in the plan's arena.
Tensor planned_tensor(Planner *planner, DType dtype, Shape shape, const void *contents);
Tensor scratch_tensor(Planner *planner, DType dtype, DType storage, Shape shape);
// Room for a result that depends on constants alone if `is_constant`, and otherwise scratch.
Tensor fresh_tensor(Planner *planner, DType dtype, DType storage, Shape shape, bool is_constant);

// What products take and give for values of this type.
DType working_type(const Planner *planner, DType dtype);
// In memory, with any strides and storage.
Tensor settle(Planner *planner, Term *term);
// As in tensor_is_plain.
Tensor settle_plain(Planner *planner, Term *term, DType storage);
Tensor settle_reshaped(Planner *planner, Term *term, Shape shape);
// As a term that a kernel can compute while it reads.
Term *without_head(Planner *planner, Term *term);
// The term is broadcast to the destination's shape.
void assign(Planner *planner, Tensor destination, Term *term);
Launch *elementwise_launch(Planner *planner, const Term *term, const Tensor *destination);

// ---- Steps. `work` is the term whose nodes they carry out. ----

void add_step(Planner *planner, const Term *work, Methods methods);
void add_kernel_step(Planner *planner, const Term *work, const char *name, Launch *launch);
void add_method(Planner *planner, Methods *methods, Method method);
// The operands are in the order of library.h, without buffers where they are absent.
Launch *library_launch(Planner *planner, Problem problem, const Tensor operands[OPERAND_WORKSPACE]);
