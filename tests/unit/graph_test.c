#include "graph/graph.h"

#include "graph/constant.h"
#include "graph/sort.h"
#include "graph/verify.h"
#include "support/testing.h"

static Value *add_step(Graph *graph, Node *before, const char *op_name, Value *input) {
    Node *node = graph_add_node(graph, before, op_name, VALUES(input), 1);
    node_set_output(node, 0, graph_add_value(graph, op_name));
    return node->outputs[0];
}

// A node for each letter, each reading the one before.
static Graph *chain_of(Arena *arena, const char *letters) {
    Graph *graph = graph_create(arena);
    Value *value = graph_add_input(graph, "x", &(Tensor){RABBET_FLOAT32});
    for (const char *letter = letters; *letter; letter++)
        value = add_step(graph, NULL, (char[]){*letter, 0}, value);
    graph_add_output(graph, "y", value);
    return graph;
}

static const char *letters_of(const Graph *graph) {
    char *letters = ARENA_ARRAY(graph->arena, char, graph->node_count + 1);
    int count = 0;
    FOR_EACH_NODE (node, graph)
        letters[count++] = node->op_name[0];
    FOR_EACH_NODE_BACKWARDS (node, graph)
        assert_int_equal(letters[--count], node->op_name[0]);
    assert_int_equal(count, 0);
    return letters;
}

static void bypass(Node *node) {
    value_replace(node->outputs[0], node->inputs[0]);
    node_remove(node);
}

ARENA_TEST(a_walk_sees_added_nodes_and_skips_removed_ones) {
    Graph *graph = chain_of(arena, "abcde");
    char seen[8] = "";
    FOR_EACH_NODE (node, graph) {
        seen[strlen(seen)] = node->op_name[0];
        if (node_is(node, "a")) {
            bypass(node->next);
            bypass(node);
        } else if (node_is(node, "c")) {
            Node *reader = node->next;
            node_set_input(reader, 0, add_step(graph, reader, "n", node->outputs[0]));
        } else if (node_is(node, "e")) {
            bypass(node);
        }
    }
    assert_string_equal(seen, "acnde");
    assert_string_equal(letters_of(graph), "cnd");
    graph_sweep(graph);
    assert_true(node_is(graph->first, "c") && node_is(graph->last, "d"));
    assert_ptr_equal(graph->outputs.items[0].value, graph->last->outputs[0]);
    assert_succeeds(graph_verify(graph));
}

ARENA_TEST(uses_follow_edits) {
    Graph *graph = chain_of(arena, "ab");
    Value *middle = graph->first->outputs[0];
    assert_ptr_equal(value_sole_reader(middle), graph->last);
    node_set_inputs(graph->last, VALUES(middle, NULL, middle));
    assert_null(value_sole_reader(middle));
    node_set_input(graph->last, 0, graph->inputs.items[0]);
    assert_ptr_equal(value_sole_reader(middle), graph->last);
    graph_add_output(graph, "middle", middle);
    assert_true(value_is_output(middle));
    graph_clear_outputs(graph);
    assert_false(value_is_output(middle));
    assert_succeeds(graph_verify(graph));
}

ARENA_TEST(sorting_keeps_a_right_order_and_obeys_control_inputs) {
    Graph *graph = chain_of(arena, "ab");
    Node *free_node = add_step(graph, NULL, "c", graph->inputs.items[0])->producer;
    assert_succeeds(graph_sort(graph));
    assert_string_equal(letters_of(graph), "abc");
    VECTOR_PUSH(arena, &graph->first->control_inputs, free_node);
    assert_fails(graph_verify(graph), RABBET_INTERNAL, "control input");
    assert_succeeds(graph_sort(graph));
    assert_string_equal(letters_of(graph), "cab");
}

ARENA_TEST(a_cycle_is_an_error_and_changes_nothing) {
    Graph *graph = chain_of(arena, "abc");
    node_set_input(graph->first, 0, graph->last->outputs[0]);
    assert_fails(graph_sort(graph), RABBET_INVALID, "cycle");
    node_set_input(graph->first, 0, graph->first->outputs[0]);
    assert_fails(graph_sort(graph), RABBET_INVALID, "cycle");
    assert_string_equal(letters_of(graph), "abc");
}

ARENA_TEST(a_long_chain_in_reverse_sorts_without_recursion) {
    Graph *graph = chain_of(arena, "");
    Value *value = graph->inputs.items[0];
    for (int i = 0; i < 200000; i++)
        value = add_step(graph, graph->first, "step", value);
    assert_succeeds(graph_sort(graph));
    assert_ptr_equal(graph->last, value->producer);
    assert_succeeds(graph_verify(graph));
}

ARENA_TEST(the_verifier_catches_broken_graphs) {
    Graph *graph = chain_of(arena, "ab");
    node_remove(graph->first);
    assert_fails(graph_verify(graph), RABBET_INTERNAL, "reads 'a' before");

    graph = chain_of(arena, "ab");
    node_remove(graph->last);
    assert_fails(graph_verify(graph), RABBET_INTERNAL, "output 'y'");

    graph = chain_of(arena, "ab");
    graph->last->inputs[0] = graph->inputs.items[0];
    assert_fails(graph_verify(graph), RABBET_INTERNAL, "stale use");

    graph = chain_of(arena, "ab");
    graph->last->outputs[0]->producer = graph->first;
    assert_fails(graph_verify(graph), RABBET_INTERNAL, "another producer");

    graph = chain_of(arena, "a");
    Graph *region = graph_create_region(graph);
    add_step(region, NULL, "inner", graph->inputs.items[0]);
    VECTOR_PUSH(arena, &graph->first->regions, region);
    assert_fails(graph_verify(graph), RABBET_INTERNAL, "another graph");
}

ARENA_TEST(collecting_keeps_the_storage_that_a_view_reads) {
    enum { COUNT = 1 << 14 };
    Graph *graph = chain_of(arena, "a");
    constant_create(graph, RABBET_UINT8, SHAPE(COUNT));
    Value *weight = constant_create(graph, RABBET_UINT8, SHAPE(COUNT));
    memset(weight->tensor.data, 7, COUNT);
    Graph *region = graph_create_region(graph);
    VECTOR_PUSH(arena, &graph->first->regions, region);
    Value *view = constant_view(region, weight, SHAPE(2, COUNT / 2));
    graph_add_output(region, "view", view);

    constants_collect(graph);
    assert_int_equal(graph->constants.count, 0);
    assert_non_null(graph->storages);
    assert_int_equal(tensor_int(&view->tensor, COUNT - 1), 7);
    graph_clear_outputs(region);
    constants_collect(graph);
    assert_int_equal(region->constants.count, 0);
    assert_null(graph->storages);
}

ARENA_TEST(an_unaligned_weight_is_copied_only_on_demand) {
    enum { COUNT = 1 << 12 };
    uint8_t *file = ARENA_ARRAY(arena, uint8_t, COUNT * sizeof(float) + 1);
    memcpy(file + 1, &(float){2.5F}, sizeof(float));
    Tensor tensor = {RABBET_FLOAT32, .shape = SHAPE(COUNT), .data = file + 1};
    Value *weight = constant_borrow(graph_create(arena), "w", &tensor);
    assert_ptr_equal(weight->tensor.data, file + 1);
    const float *data = constant_data(weight);
    assert_int_equal((uintptr_t)data % sizeof(float), 0);
    assert_true(data[0] == 2.5F);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_sees_added_nodes_and_skips_removed_ones),
        cmocka_unit_test(uses_follow_edits),
        cmocka_unit_test(sorting_keeps_a_right_order_and_obeys_control_inputs),
        cmocka_unit_test(a_cycle_is_an_error_and_changes_nothing),
        cmocka_unit_test(a_long_chain_in_reverse_sorts_without_recursion),
        cmocka_unit_test(the_verifier_catches_broken_graphs),
        cmocka_unit_test(collecting_keeps_the_storage_that_a_view_reads),
        cmocka_unit_test(an_unaligned_weight_is_copied_only_on_demand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
