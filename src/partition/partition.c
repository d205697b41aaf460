#include "partition/partition.h"

#include <stdlib.h>

#include "partition/order.h"

// Each node has one. Merged clusters form a tree, whose root stands for them all.
typedef struct Cluster {
    OrderEntry place; // first, so that an entry is its cluster
    Piece piece;
    Node *node;
    struct Cluster *parent;
    VECTOR(struct Cluster *) readers;    // of the node's outputs
    VECTOR(struct Cluster *) followers;  // the readers, and those that wait for the node
    VECTOR(struct Cluster *) successors; // of a root: all its nodes' followers, some perhaps inside it
    int64_t last_search;
    Nature nature;
    bool is_candidate;
    int group; // of a root
    int zone;  // likewise
    int size;  // likewise
} Cluster;

struct Partition {
    Arena *arena;
    Cluster *clusters; // in the graph's order
    int count;
    Cluster **of_node; // by node index
    OrderEntry head;
    int64_t searches;
    VECTOR(Cluster *) reached;
};

static Cluster *root_of(Cluster *cluster) {
    while (cluster->parent != cluster) {
        cluster->parent = cluster->parent->parent;
        cluster = cluster->parent;
    }
    return cluster;
}

static void stand_alone(Partition *partition, Cluster *cluster, OrderEntry *after) {
    cluster->parent = cluster;
    cluster->piece = (Piece){0};
    VECTOR_PUSH(partition->arena, &cluster->piece.nodes, cluster->node);
    cluster->successors.count = 0;
    for (int i = 0; i < cluster->followers.count; i++)
        VECTOR_PUSH(partition->arena, &cluster->successors, cluster->followers.items[i]);
    order_insert_after(after, &cluster->place);
}

static void add_edge(Partition *partition, const Node *from, Cluster *to, bool carries_data) {
    Cluster *source = from ? partition->of_node[from->index] : NULL;
    if (!source)
        return;
    VECTOR_PUSH(partition->arena, &source->followers, to);
    if (carries_data)
        VECTOR_PUSH(partition->arena, &source->readers, to);
}

Partition *partition_create(Arena *arena, const NodeVector *nodes, NatureOf nature_of) {
    Partition *partition = ARENA_NEW(arena, Partition);
    partition->arena = arena;
    partition->count = nodes->count;
    partition->clusters = ARENA_ARRAY(arena, Cluster, nodes->count);
    partition->of_node = ARENA_ARRAY(arena, Cluster *, nodes->count ? nodes->items[0]->graph->node_count : 0);
    for (int i = 0; i < nodes->count; i++) {
        Cluster *cluster = &partition->clusters[i];
        Node *node = cluster->node = nodes->items[i];
        cluster->nature = nature_of ? nature_of(node) : NATURE_ORDINARY;
        for (int slot = 0; slot < node->input_count; slot++)
            add_edge(partition, node->inputs[slot] ? node->inputs[slot]->producer : NULL, cluster, true);
        for (int edge = 0; edge < node->control_inputs.count; edge++)
            add_edge(partition, node->control_inputs.items[edge], cluster, false);
        partition->of_node[node->index] = cluster;
    }
    for (int i = 0; i < nodes->count; i++)
        stand_alone(partition, &partition->clusters[i],
                    i ? &partition->clusters[i - 1].place : &partition->head);
    return partition;
}

// Adds the successors that lie before `end` to those reached, and forgets edges that have become inner.
// Returns whether `end` itself is a successor.
static bool reach_successors(Partition *partition, Cluster *cluster, const Cluster *end) {
    bool touches_end = false;
    int kept = 0;
    for (int i = 0; i < cluster->successors.count; i++) {
        Cluster *successor = root_of(cluster->successors.items[i]);
        if (successor == cluster || (successor == end && touches_end))
            continue;
        cluster->successors.items[kept++] = successor;
        touches_end |= successor == end;
        if (order_precedes(&successor->place, &end->place) && successor->last_search != partition->searches) {
            successor->last_search = partition->searches;
            VECTOR_PUSH(partition->arena, &partition->reached, successor);
        }
    }
    cluster->successors.count = kept;
    return touches_end;
}

// If there is none, `reached` holds all that depends on `from` and lies before `to`.
static bool has_detour(Partition *partition, Cluster *from, const Cluster *to) {
    partition->searches++;
    partition->reached.count = 0;
    reach_successors(partition, from, to);
    for (int i = 0; i < partition->reached.count; i++) {
        if (reach_successors(partition, partition->reached.items[i], to))
            return true;
    }
    return false;
}

static int later_first(const void *left, const void *right) {
    const Cluster *a = *(Cluster *const *)left;
    const Cluster *b = *(Cluster *const *)right;
    return order_precedes(&a->place, &b->place) - order_precedes(&b->place, &a->place);
}

// The merged cluster takes the place of `to`, so what was reached from `from` moves behind it.
static void merge(Partition *partition, Cluster *from, Cluster *to) {
    if (partition->reached.count > 1)
        qsort(partition->reached.items, partition->reached.count, sizeof(Cluster *), later_first);
    for (int i = 0; i < partition->reached.count; i++) {
        order_remove(&partition->reached.items[i]->place);
        order_insert_after(&to->place, &partition->reached.items[i]->place);
    }
    order_remove(&from->place);
    from->parent = to;
    to->group = MAX(to->group, from->group);
    to->zone = MAX(to->zone, from->zone);
    to->size += from->size;
    for (int i = 0; i < from->successors.count; i++) {
        if (from->successors.items[i] != to)
            VECTOR_PUSH(partition->arena, &to->successors, from->successors.items[i]);
    }
}

static bool agree(int a, int b) {
    return a == b || a == 0 || b == 0;
}

static bool try_merge(Partition *partition, Cluster *from, Cluster *to) {
    if (from == to || !to->is_candidate || !agree(from->group, to->group) || !agree(from->zone, to->zone) ||
        has_detour(partition, from, to))
        return false;
    merge(partition, from, to);
    return true;
}

// Joining one reader may remove the detour to another, so the edges are tried until none gives way.
static void join_readers(Partition *partition, const Claim *claim, Cluster *cluster) {
    Cluster **readers = claim->follows_controls ? cluster->followers.items : cluster->readers.items;
    int count = claim->follows_controls ? cluster->followers.count : cluster->readers.count;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int i = 0; i < count; i++)
            has_grown |= try_merge(partition, root_of(cluster), root_of(readers[i]));
    }
}

static void join_sole_reader(Partition *partition, Cluster *constant) {
    Cluster *reader = constant->readers.count > 0 ? root_of(constant->readers.items[0]) : constant;
    bool is_shared = false;
    for (int i = 0; i < constant->readers.count; i++)
        is_shared |= root_of(constant->readers.items[i]) != reader;
    for (int port = 0; port < constant->node->output_count; port++)
        is_shared |= constant->node->outputs[port] && value_is_output(constant->node->outputs[port]);
    if (is_shared || !try_merge(partition, constant, reader)) {
        constant->is_candidate = false;
        constant->piece.reason = "it is a constant that no engine alone reads";
    }
}

static void gather_nodes(Partition *partition) {
    for (int i = 0; i < partition->count; i++) {
        if (partition->clusters[i].is_candidate)
            partition->clusters[i].piece.nodes.count = 0;
    }
    for (int i = 0; i < partition->count; i++) {
        Cluster *cluster = &partition->clusters[i];
        NodeVector *nodes = &root_of(cluster)->piece.nodes;
        if (cluster->is_candidate)
            VECTOR_PUSH(partition->arena, nodes, cluster->node);
    }
}

static bool joins_last(const Claim *claim, const Cluster *cluster) {
    return cluster->nature == NATURE_CONSTANT &&
           !(claim->follows_controls && cluster->node->control_inputs.count > 0);
}

static void join_candidates(Partition *partition, const Claim *claim) {
    for (int i = 0; i < partition->count; i++) {
        Cluster *cluster = &partition->clusters[i];
        cluster->is_candidate = !root_of(cluster)->piece.owner &&
                                claim->takes(claim->owner, cluster->node, &cluster->piece.reason);
        cluster->zone = claim->zones ? claim->zones[cluster->node->index] : ZONE_ANY;
        if (cluster->is_candidate && cluster->zone == ZONE_NONE) {
            cluster->is_candidate = false;
            cluster->piece.reason = "it steers control flow, or is not certain to run";
        }
        cluster->group =
            cluster->is_candidate && claim->group ? claim->group(claim->owner, cluster->node) : 0;
        cluster->size = cluster->nature != NATURE_FREE;
    }
    for (int i = partition->count - 1; i >= 0; i--) {
        if (partition->clusters[i].is_candidate && !joins_last(claim, &partition->clusters[i]))
            join_readers(partition, claim, &partition->clusters[i]);
    }
    for (int i = 0; i < partition->count; i++) {
        if (partition->clusters[i].is_candidate && joins_last(claim, &partition->clusters[i]))
            join_sole_reader(partition, &partition->clusters[i]);
    }
    gather_nodes(partition);
}

// Equal ones stay in the graph's order.
static int larger_first(const void *left, const void *right) {
    const Cluster *a = *(Cluster *const *)left;
    const Cluster *b = *(Cluster *const *)right;
    return a->size != b->size ? b->size - a->size : (a > b) - (a < b);
}

static void release_small_segments(Partition *partition, const Claim *claim) {
    VECTOR(Cluster *) roots = {0};
    for (int i = 0; i < partition->count; i++) {
        Cluster *cluster = &partition->clusters[i];
        if (cluster->is_candidate && cluster->parent == cluster)
            VECTOR_PUSH(partition->arena, &roots, cluster);
    }
    if (roots.count > 1)
        qsort(roots.items, roots.count, sizeof(Cluster *), larger_first);
    for (int i = 0; i < roots.count; i++) {
        Piece *segment = &roots.items[i]->piece;
        if (roots.items[i]->size < claim->min_size)
            partition_release(partition, segment, "its segment is too small");
        else if (claim->max_segments > 0 && i >= claim->max_segments)
            partition_release(partition, segment, "its segment is not among the largest");
        else
            segment->owner = claim->owner;
    }
}

PieceVector partition_claim(Partition *partition, const Claim *claim) {
    join_candidates(partition, claim);
    release_small_segments(partition, claim);
    PieceVector segments = {0};
    for (OrderEntry *entry = partition->head.next; entry; entry = entry->next) {
        Cluster *cluster = (Cluster *)entry;
        if (cluster->is_candidate && cluster->piece.owner)
            VECTOR_PUSH(partition->arena, &segments, &cluster->piece);
    }
    return segments;
}

void partition_release(Partition *partition, Piece *segment, const char *reason) {
    NodeVector nodes = segment->nodes;
    Cluster *root = root_of(partition->of_node[nodes.items[0]->index]);
    OrderEntry *after = root->place.previous;
    order_remove(&root->place);
    for (int i = 0; i < nodes.count; i++) {
        Cluster *cluster = partition->of_node[nodes.items[i]->index];
        stand_alone(partition, cluster, after);
        cluster->piece.reason = reason;
        after = &cluster->place;
    }
}

PieceVector partition_pieces(const Partition *partition) {
    PieceVector pieces = {0};
    for (OrderEntry *entry = partition->head.next; entry; entry = entry->next)
        VECTOR_PUSH(partition->arena, &pieces, &((Cluster *)entry)->piece);
    return pieces;
}
