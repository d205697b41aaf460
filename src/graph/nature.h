// The little that dialect-blind code, such as the partitioner, needs to know of a node. Each format tells.
#pragma once

#include "graph/graph.h"

typedef enum Nature {
    NATURE_ORDINARY,
    NATURE_FREE, // it passes its input on, as Identity does
    NATURE_CONSTANT,
    NATURE_QUANTIZE,
    NATURE_DEQUANTIZE,
} Nature;

typedef Nature (*NatureOf)(const Node *node);

// Where control flow is made of plain nodes, only those of one zone are certain to run together. Zones are
// numbered from 1.
enum {
    ZONE_NONE = -1, // the node can be in no engine
    ZONE_ANY = 0,
};
