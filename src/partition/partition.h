// Groups nodes into segments, in any dialect.
//
// Owners claim in turn. Each says which nodes it takes; those are visited consumers first, and a data edge
// between two of them is contracted unless that would close a cycle. Control edges count as paths, and
// never cause a merge. The pieces are kept in an order that can run, so the search for a cycle looks only
// at what lies between the two ends of the edge.
//
// A constant joins a segment only if nothing else reads it. Free nodes do not count towards a size.
#pragma once

#include "graph/nature.h"

typedef struct Partition Partition;

// A segment, or one node that nobody took.
typedef struct Piece {
    NodeVector nodes;   // in the graph's order
    const void *owner;  // NULL if nobody took it
    const char *reason; // why the last to be asked did not
    void *engine;       // for the owner's use
} Piece;

typedef VECTOR(Piece *) PieceVector;

typedef struct Claim {
    const void *owner;
    bool (*takes)(const void *owner, const Node *node, const char **out_reason);
    int min_size;     // smaller segments are left for the next owner,
    int max_segments; // and so are all but this many of the largest, unless it is 0
    // Optional. Nodes of different groups never share a segment; those of group 0 may join any.
    int (*group)(const void *owner, const Node *node);
    const int *zones;      // optional, by node index; they keep nodes apart as groups do
    bool follows_controls; // control edges join nodes too, so that what they tie together stays together
} Claim;

// The nodes are of one graph, and in its order. Paths through other nodes are not seen. Without `nature_of`,
// every node is ordinary.
Partition *partition_create(Arena *arena, const NodeVector *nodes, NatureOf nature_of);
// Returns the new segments.
PieceVector partition_claim(Partition *partition, const Claim *claim);
// Gives a segment's nodes up, for the next claim.
void partition_release(Partition *partition, Piece *segment, const char *reason);
// Every piece, producers first.
PieceVector partition_pieces(const Partition *partition);
