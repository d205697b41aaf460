#include "graph/sort.h"

typedef enum Mark { UNSEEN, OPEN, PLACED } Mark;

typedef struct Visit {
    Node *node;
    int next_edge;
} Visit;

typedef struct Sorter {
    Mark *marks;
    Visit *path; // an explicit stack, since a chain of nodes may be very long
    Node **order;
    int placed;
} Sorter;

static Node *predecessor(const Node *node, int edge) {
    if (edge >= node->input_count)
        return node->control_inputs.items[edge - node->input_count];
    Node *producer = node->inputs[edge] ? node->inputs[edge]->producer : NULL;
    return producer && producer->runs_back ? NULL : producer;
}

static Error *place_with_predecessors(Sorter *sorter, Node *start) {
    int depth = 0;
    sorter->path[0] = (Visit){start, 0};
    sorter->marks[start->index] = OPEN;
    while (depth >= 0) {
        Visit *visit = &sorter->path[depth];
        if (visit->next_edge == visit->node->input_count + visit->node->control_inputs.count) {
            sorter->marks[visit->node->index] = PLACED;
            sorter->order[sorter->placed++] = visit->node;
            depth--;
            continue;
        }
        Node *earlier = predecessor(visit->node, visit->next_edge++);
        if (!earlier || sorter->marks[earlier->index] == PLACED)
            continue;
        if (sorter->marks[earlier->index] == OPEN)
            return node_error(earlier, error_invalid("the graph has a cycle through this node"));
        sorter->marks[earlier->index] = OPEN;
        sorter->path[++depth] = (Visit){earlier, 0};
    }
    return NULL;
}

static void relink(Graph *graph, Node **order, int count) {
    graph->first = count > 0 ? order[0] : NULL;
    graph->last = count > 0 ? order[count - 1] : NULL;
    for (int i = 0; i < count; i++) {
        order[i]->previous = i > 0 ? order[i - 1] : NULL;
        order[i]->next = i + 1 < count ? order[i + 1] : NULL;
    }
}

Error *graph_sort(Graph *graph) {
    Arena *scratch = arena_child(graph->arena);
    Sorter sorter = {
        .marks = ARENA_ARRAY(scratch, Mark, graph->node_count),
        .path = ARENA_ARRAY(scratch, Visit, graph->node_count),
        .order = ARENA_ARRAY(scratch, Node *, graph->node_count),
    };
    Error *error = NULL;
    FOR_EACH_NODE (node, graph) {
        if (!error && sorter.marks[node->index] == UNSEEN)
            error = place_with_predecessors(&sorter, node);
    }
    if (!error)
        relink(graph, sorter.order, sorter.placed);
    arena_destroy(scratch);
    return error;
}
