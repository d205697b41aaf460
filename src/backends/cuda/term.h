// Work that has been put off, so that it can be fused.
//
// A term is a small tree of elementwise formulas over tensors. One leaf may be a head: a product, a
// normalization or another kernel that has not been planned yet. When the term is at last needed in memory,
// the head's kernel applies the formulas to its results. A term without a head can instead be computed by
// the kernel that reads it.
#pragma once

#include "nodes.h"
#include "tensor.h"

typedef struct Planner Planner;
typedef struct Term Term;

typedef enum TermKind { TERM_TENSOR, TERM_LITERAL, TERM_FORMULA, TERM_HEAD } TermKind;

enum { MOST_OPERANDS = 3 };

struct Term {
    TermKind kind;
    DType dtype;
    Shape shape;
    const Node *node;
    int size;         // of the tree
    bool is_constant; // every leaf is
    // It comes from a value that is held in 16 bits, so it may be too. What comes from inputs, integers and
    // constants alone, as masks and positions do, stays exact until a product needs it.
    bool is_narrow;
    Term *head;

    Tensor tensor;
    Term *plain; // a dense copy in the working type, once one has been made
    float literal;
    const char *op;
    const char *formula; // in a, b and c
    Term *operands[MOST_OPERANDS];

    // Plans a head's step. `tail` is the whole term.
    void (*finish)(Planner *planner, Term *tail, Tensor destination);
    void *work;
    Term *source; // what the head's kernel computes as it reads, if anything
};

Term *term_of(Arena *arena, Tensor tensor);
Term *term_literal(Arena *arena, float number);
// At most one operand may have a head, and that one must have as many elements as the result.
Term *term_formula(Arena *arena, Term formula);
Term *term_head(Arena *arena, Term head);

// The formula in the tree that reads this part of it, or NULL for the root.
Term *term_reader(Term *tree, const Term *part);
// A copy of the tree with another term for one on the way to its head.
Term *term_replace(Arena *arena, Term *tree, const Term *part, Term *replacement);
