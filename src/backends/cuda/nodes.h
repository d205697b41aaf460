// The graph, as Rabbet shows it to a module.
#pragma once

#include <rabbet/backend.h>

#include "base/common.h"

typedef rabbet_node Node;
typedef rabbet_value Value;

// Set once, when the module is entered.
extern const rabbet_host *host;

static inline bool node_is(const Node *node, const char *op) {
    return text_equal(host->node_op(node), op);
}

static inline bool node_says(const Node *node, const char *name, const char *text) {
    const char *actual = host->node_string(node, name);
    return actual && text_equal(actual, text);
}

static inline int node_list_length(const Node *node, const char *name) {
    int count = 0;
    host->node_ints(node, name, &count);
    return count;
}

static inline int64_t node_item(const Node *node, const char *name, int index, int64_t fallback) {
    int count = 0;
    const int64_t *items = host->node_ints(node, name, &count);
    return index < count ? items[index] : fallback;
}

static inline int64_t node_int(const Node *node, const char *name) {
    return node_item(node, name, 0, 0);
}

static inline float node_float(const Node *node, const char *name, float fallback) {
    int count = 0;
    const float *items = host->node_floats(node, name, &count);
    return count > 0 ? items[0] : fallback;
}

static inline int axis_from_front(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}

static inline rabbet_dtype node_input_dtype(const Node *node, int slot) {
    return host->value_dtype(host->node_input(node, slot));
}
