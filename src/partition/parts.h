// Cuts the pieces of a partition out of their graph, in any dialect.
#pragma once

#include "partition/partition.h"

// A constant, or a node that dequantizes, is copied into each part that reads it from outside. So weights
// never cross a boundary, and quantized values cross it as integers.
typedef struct Part {
    const Piece *piece;
    ValueVector inputs; // each once, as first read; constants are not among them
    ValueVector outputs;
    NodeVector control_inputs; // each once
} Part;

// A part for each piece. The pieces cover the graph. One of nodes that are not needed has no boundary.
Part *parts_find(Arena *arena, const Graph *graph, const PieceVector *pieces, NatureOf nature_of,
                 const bool *is_needed);

// The part as a graph of its own, which shares records, regions and weights with the original. `types` has
// the type of each input and output, by the value's index.
Graph *part_extract(Arena *arena, const Graph *graph, const Part *part, const Tensor *types);
