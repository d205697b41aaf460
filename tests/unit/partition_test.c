#include "partition/partition.h"

#include "partition/order.h"
#include "support/testing.h"

// A node's op is the name of the owner that takes it.
static bool takes_its_own(const void *owner, const Node *node, const char **out_reason) {
    *out_reason = "it is another's";
    return node_is(node, owner);
}

static Node *add(Graph *graph, NodeVector *nodes, const char *op, const Node *left, const Node *right) {
    ValueList inputs = VALUES(left ? left->outputs[0] : NULL, right ? right->outputs[0] : NULL);
    Node *node = graph_add_node(graph, NULL, op, inputs, 1);
    node_set_output(node, 0, graph_add_value(graph, ""));
    VECTOR_PUSH(graph->arena, nodes, node);
    return node;
}

static PieceVector claim(Partition *partition, const char *owner, int min_size) {
    return partition_claim(partition, &(Claim){owner, takes_its_own, min_size});
}

ARENA_TEST(a_detour_through_another_node_keeps_neighbours_apart) {
    Graph *graph = graph_create(arena);
    NodeVector nodes = {0};
    Node *top = add(graph, &nodes, "a", NULL, NULL);
    add(graph, &nodes, "a", top, add(graph, &nodes, "other", top, NULL));
    assert_int_equal(claim(partition_create(arena, &nodes, NULL), "a", 1).count, 2);
}

ARENA_TEST(control_edges_are_paths_but_never_join) {
    Graph *graph = graph_create(arena);
    NodeVector nodes = {0};
    Node *top = add(graph, &nodes, "a", NULL, NULL);
    Node *middle = add(graph, &nodes, "other", NULL, NULL);
    Node *bottom = add(graph, &nodes, "a", top, NULL);
    Node *apart = add(graph, &nodes, "a", NULL, NULL);
    VECTOR_PUSH(arena, &middle->control_inputs, top);
    VECTOR_PUSH(arena, &bottom->control_inputs, middle);
    VECTOR_PUSH(arena, &apart->control_inputs, bottom);
    assert_int_equal(claim(partition_create(arena, &nodes, NULL), "a", 1).count, 3);
}

ARENA_TEST(small_and_released_segments_go_to_the_next_owner) {
    Graph *graph = graph_create(arena);
    NodeVector nodes = {0};
    add(graph, &nodes, "a", add(graph, &nodes, "a", NULL, NULL), NULL);
    Partition *partition = partition_create(arena, &nodes, NULL);
    assert_int_equal(claim(partition, "a", 3).count, 0);
    assert_string_equal(partition_pieces(partition).items[1]->reason, "its segment is too small");
    partition_release(partition, claim(partition, "a", 2).items[0], "it failed");
    assert_int_equal(partition_pieces(partition).count, 2);
    assert_int_equal(claim(partition, "a", 1).items[0]->nodes.count, 2);
}

// Whether some path leads from one piece to another through a third.
static bool has_detour(Arena *arena, const PieceVector *pieces, const int *piece_of, int from, int to) {
    bool *is_reached = ARENA_ARRAY(arena, bool, pieces->count);
    for (int i = from + 1; i <= to; i++) {
        const NodeVector *nodes = &pieces->items[i]->nodes;
        for (int edge = 0; edge < 2 * nodes->count; edge++) {
            const Value *input = nodes->items[edge / 2]->inputs[edge % 2];
            int source = input ? piece_of[input->producer->index] : i;
            is_reached[i] |= source != i && (is_reached[source] || (source == from && i != to));
        }
    }
    return is_reached[to];
}

static void check_pieces(Arena *arena, const NodeVector *nodes, const PieceVector *pieces) {
    int *piece_of = ARENA_ARRAY(arena, int, nodes->count);
    int total = 0;
    for (int i = 0; i < pieces->count; i++) {
        const Piece *piece = pieces->items[i];
        for (int j = 0; j < piece->nodes.count; j++, total++) {
            piece_of[piece->nodes.items[j]->index] = i;
            assert_true(node_is(piece->nodes.items[j], piece->owner ? piece->owner : "other"));
        }
    }
    assert_int_equal(total, nodes->count);
    for (int edge = 0; edge < 2 * nodes->count; edge++) {
        const Value *input = nodes->items[edge / 2]->inputs[edge % 2];
        int to = piece_of[edge / 2];
        int from = input ? piece_of[input->producer->index] : to;
        assert_true(from <= to);
        if (from != to && pieces->items[to]->owner && pieces->items[from]->owner == pieces->items[to]->owner)
            assert_true(has_detour(arena, pieces, piece_of, from, to));
    }
}

ARENA_TEST(random_graphs_give_ordered_pieces_that_cannot_grow) {
    static const char *const ops[] = {"a", "b", "a", "other", "a"};
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        Graph *graph = graph_create(arena);
        NodeVector nodes = {0};
        add(graph, &nodes, "other", NULL, NULL);
        while (nodes.count < 40) {
            const Node *left = nodes.items[nodes.count - 1 - random_below(&seed, MIN(nodes.count, 6))];
            const Node *right = random_below(&seed, 2) ? nodes.items[random_below(&seed, nodes.count)] : NULL;
            add(graph, &nodes, ops[random_below(&seed, COUNT_OF(ops))], left, right);
        }
        Partition *partition = partition_create(arena, &nodes, NULL);
        claim(partition, ops[0], 1);
        claim(partition, ops[1], 1);
        PieceVector pieces = partition_pieces(partition);
        check_pieces(arena, &nodes, &pieces);
    }
}

ARENA_TEST(a_long_chain_with_side_branches_is_one_segment) {
    Graph *graph = graph_create(arena);
    NodeVector nodes = {0};
    Node *last = NULL;
    for (int i = 0; i < 50000; i++) {
        last = add(graph, &nodes, "a", last, NULL);
        add(graph, &nodes, "other", last, NULL);
    }
    assert_int_equal(claim(partition_create(arena, &nodes, NULL), "a", 1).items[0]->nodes.count, 50000);
}

ARENA_TEST(labels_stay_ordered_when_entries_crowd_one_place) {
    enum { COUNT = 20000 };
    OrderEntry *entries = ARENA_ARRAY(arena, OrderEntry, COUNT);
    for (int i = 1; i < COUNT; i++)
        order_insert_after(&entries[i % 3 ? i - 1 : i / 100], &entries[i]);
    int count = 1;
    for (const OrderEntry *entry = entries; entry->next; entry = entry->next, count++)
        assert_true(order_precedes(entry, entry->next));
    assert_int_equal(count, COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_detour_through_another_node_keeps_neighbours_apart),
        cmocka_unit_test(control_edges_are_paths_but_never_join),
        cmocka_unit_test(small_and_released_segments_go_to_the_next_owner),
        cmocka_unit_test(random_graphs_give_ordered_pieces_that_cannot_grow),
        cmocka_unit_test(a_long_chain_with_side_branches_is_one_segment),
        cmocka_unit_test(labels_stay_ordered_when_entries_crowd_one_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
