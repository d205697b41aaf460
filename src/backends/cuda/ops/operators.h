// The ops that the back end takes, a file for each family, and what the families ask of one another.
#pragma once

#include "planner.h"

typedef struct Operator {
    const char *name;
    void (*plan)(Planner *planner);
    const char *(*refusal)(const Node *node); // optional; NULL if the node is taken
} Operator;

// Each ends with an operator that has no name.
extern const Operator attention_operators[];
extern const Operator convolution_operators[];
extern const Operator gather_operators[];
extern const Operator normalization_operators[];
extern const Operator pooling_operators[];
extern const Operator product_operators[];
extern const Operator reduction_operators[];
extern const Operator remap_operators[];
extern const Operator view_operators[];

// NULL for a node that is not elementwise.
const Operator *elementwise_operator(const Node *node);

const Operator *operator_find(const Node *node);
// Why the back end does not take the node, or NULL if it does.
const char *operator_refusal(const Node *node);

// The term, as a step of the node being planned rather than of the one that made it.
Term *copy_of(Planner *planner, Term *term);
// The axes are bits, and the result may have any shape with the right number of elements.
Term *reduce_mean(Planner *planner, Term *term, unsigned axes, Shape shape);
// Sums the middle axis of a term that is seen as outer x length x inner.
Launch *sum_launch(Planner *planner, const Term *term, int64_t length, int64_t inner, const Term *tail,
                   const Tensor *destination);
Term *softmax(Planner *planner, Term *term, int axis, bool is_logarithmic);
// Both have at least two axes, and the result may have any shape with the right number of elements.
Term *multiply_matrices(Planner *planner, Term *left, Term *right, Shape shape);
