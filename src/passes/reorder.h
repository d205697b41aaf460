// Ops that work as well on tensors whose axes are in another order, and how to tell them of it.
#pragma once

#include "passes/permutation.h"

typedef struct Reordering {
    int rank;
    int data_count;   // so many of the first inputs have the axes; the others are parameters
    unsigned dropped; // the axes that the outputs lack, as bits
} Reordering;

// False if the node depends on the order of axes, or too little is known of it.
bool node_can_reorder(const Node *node, Reordering *out_reordering);
// Replaces such a node with one that works on its data transposed, and Transposes that undo that.
bool node_reorder(Node *node, const Permutation *order);
