// What a raising rule works with, in any format. The core graph is edited in place: a rule respells its node,
// or builds a formula of core ops in front of it, which are then raised in their turn.
#pragma once

#include "formats/expansions/expansions.h"

enum { NEVER = 1000 }; // later than any opset

typedef struct Raising {
    Node *node;
    int opset;
    Builder *builder;
    Arena *scratch;
    int needed_opset; // if the node is refused: the first that has it, or NEVER
} Raising;

// Replaces the node.
Error *raise_to(Raising *raising, Value *result);
// The results past the node's outputs are ignored.
Error *raise_to_all(Raising *raising, Value *const *results);
// Replaces it by its expansion, or answers false as that does. A failure sticks in the builder.
bool raising_expand(Raising *raising, Expander expand);
// `detail` follows the op's name, as in "with reduction=max". It may be "".
Error *raising_refuse(Raising *raising, int needed_opset, const char *detail)
    __attribute__((returns_nonnull));

// NULL omits it.
void raising_set_input(Raising *raising, int slot, Value *value);
bool raising_has(const Raising *raising, const char *name);
