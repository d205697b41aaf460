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
