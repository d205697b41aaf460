// A user's choice of where nodes go, by the op and node names of the file.
#pragma once

#include "graph/nature.h"

// The back end of the nodes that are left out of every engine.
#define NO_ENGINE "portable"

typedef struct SelectionRule {
    rabbet_match match;
    const char *pattern; // `*` stands for any text
    const char *backend; // NULL for whichever takes the node
} SelectionRule;

// Of the rules that match a node, the last holds.
typedef VECTOR(SelectionRule) Selection;

typedef struct Verdict {
    const char *backend; // as in the rule
    const char *reason;  // NULL unless the node is left out
} Verdict;

// Adds a copy, names and all.
void selection_add(Arena *arena, Selection *selection, SelectionRule rule);
bool selection_rule_matches(const SelectionRule *rule, const Node *node);

// Unless a rule names them, constants go wherever they are read, and the nodes that quantize and dequantize
// go with the op between them. Leaving one of those out by name leaves its op out too.
// A core node goes where the first of its sources does.
Verdict selection_judge(const Selection *selection, NatureOf nature_of, const Node *node);

static inline bool verdict_allows(Verdict verdict, const char *backend) {
    return !verdict.reason && (!verdict.backend || text_equal(verdict.backend, backend));
}

// Whether two nodes are bound for the same place.
static inline bool verdict_equal(Verdict a, Verdict b) {
    return a.backend && b.backend ? text_equal(a.backend, b.backend) : a.backend == b.backend;
}
