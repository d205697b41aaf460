// Computes at compile time whatever depends only on constants and known shapes.
#include "ops/fold.h"
#include "passes/pass.h"

enum {
    // A result may be larger than what it is made from only up to this size, which is enough for a mask or a
    // table of positions. A larger ConstantOfShape, Expand or Tile is left to run time.
    GROWTH_LIMIT_BYTES = 4 << 20,
    // About what a node and its small operands take in a file.
    NODE_BYTES = 256,
    WIDEST_ELEMENT_BYTES = 8,
};

bool fold_constants(Node *node) {
    size_t input_bytes = 0;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (value_is_constant(node->inputs[slot]))
            input_bytes += tensor_bytes(&node->inputs[slot]->tensor);
    }
    // Weights that are stored narrow and cast up are wanted as constants, whatever their size.
    size_t max_bytes = node_is(node, "Cast") ? input_bytes * WIDEST_ELEMENT_BYTES : input_bytes;
    return node_fold(node, MAX(max_bytes, GROWTH_LIMIT_BYTES), NULL);
}

bool fold_without_growth(Node *node) {
    size_t freed_bytes = NODE_BYTES;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (value_is_constant(node->inputs[slot]) && value_sole_reader(node->inputs[slot]))
            freed_bytes += tensor_bytes(&node->inputs[slot]->tensor);
    }
    return node_fold(node, freed_bytes, NULL);
}
