// What the passes do that cannot be seen from outside: sources, regions and the freeing of weights.
#include "passes/passes.h"

#include "graph/constant.h"
#include "ops/builder.h"
#include "support/testing.h"

static const Tensor vector = {RABBET_FLOAT32, .shape = {1, {4}}};

static void optimize(Builder *builder, Value *output) {
    assert_succeeds(builder_take_error(builder));
    graph_add_output(builder->graph, "y", output);
    assert_succeeds(passes_optimize(builder->graph, &(PassOptions){0}));
}

ARENA_TEST(a_fused_node_has_the_sources_of_its_parts) {
    Graph *file = graph_create(arena);
    Builder builder = {.graph = graph_create(arena)};
    Value *x = graph_add_input(builder.graph, "x", &vector);
    builder_set_source(&builder, graph_add_node(file, NULL, "Sigmoid", (ValueList){0}, 0));
    Value *gate = build(&builder, "Sigmoid", x);
    builder_set_source(&builder, graph_add_node(file, NULL, "Mul", (ValueList){0}, 0));
    optimize(&builder, build(&builder, "Mul", x, gate));

    const Node *swish = builder.graph->first;
    assert_true(node_is(swish, "Swish") && !swish->next);
    assert_int_equal(swish->sources.count, 2);
}

// Gives `op(x, c)` of its captures, which are an unread one, c and x.
static Graph *make_branch(Graph *outer, const char *op_name) {
    Builder builder = {.graph = graph_create_region(outer)};
    graph_add_input(builder.graph, "unread", &vector);
    Value *c = graph_add_input(builder.graph, "c", &(Tensor){RABBET_FLOAT32});
    Value *x = graph_add_input(builder.graph, "x", &(Tensor){RABBET_FLOAT32, .shape = SHAPE_UNKNOWN});
    graph_add_output(builder.graph, "", build(&builder, op_name, build(&builder, "Identity", x), c));
    assert_succeeds(builder_take_error(&builder));
    return builder.graph;
}

static void optimize_if(Builder *builder, Value *condition) {
    Graph *graph = builder->graph;
    Value *x = graph_add_input(graph, "x", &vector);
    Graph *branches[] = {make_branch(graph, "Add"), make_branch(graph, "Mul")};
    ValueList inputs =
        VALUES(condition, build(builder, "Neg", x), build_scalar(builder, RABBET_FLOAT32, 3), x);
    Value *y = NULL;
    build_control_flow(builder, "If", inputs, 3, branches, 2, 1, &y);
    optimize(builder, y);
}

ARENA_TEST(regions_get_constants_and_shapes_and_are_optimized) {
    Builder builder = {.graph = graph_create(arena)};
    optimize_if(&builder, graph_add_input(builder.graph, "condition", &(Tensor){RABBET_BOOL}));

    const Node *node = builder.graph->first;
    assert_true(node_is(node, "If") && !node->next);
    assert_int_equal(node->capture_count, 1);
    assert_true(shape_same(value_shape(node->outputs[0]), &vector.shape));
    const Node *sum = node->regions.items[0]->first;
    assert_true(node_is(sum, "Add") && !sum->next && value_is_constant(sum->inputs[1]));
}

ARENA_TEST(a_constant_condition_leaves_its_branch) {
    Builder builder = {.graph = graph_create(arena)};
    optimize_if(&builder, build_scalar(&builder, RABBET_BOOL, 0));
    assert_true(node_is(builder.graph->first, "Mul") && !builder.graph->first->next);
}

// Unread captures are dropped, so none may stand in the place of a node's own inputs.
ARENA_TEST(captures_do_not_overlap_a_node_s_own_inputs) {
    for (int is_loop = 0; is_loop < 2; is_loop++) {
        Builder builder = {.graph = graph_create(arena)};
        Value *condition = graph_add_input(builder.graph, "condition", &(Tensor){RABBET_BOOL});
        Value *x = graph_add_input(builder.graph, "x", &vector);
        Graph *regions[] = {make_branch(builder.graph, "Add"), make_branch(builder.graph, "Mul")};
        Value *y = NULL;
        build_control_flow(&builder, is_loop ? "Loop" : "If", VALUES(condition, x, x), 3, regions,
                           2 - is_loop, 1, &y);
        assert_fails(builder_take_error(&builder), RABBET_INVALID, is_loop ? "two inputs" : "one condition");
    }
}

ARENA_TEST(folded_weights_are_forgotten) {
    Builder builder = {.graph = graph_create(arena)};
    Value *x = graph_add_input(builder.graph, "x", &vector);
    Value *weights = constant_create(builder.graph, RABBET_FLOAT32, SHAPE(1 << 18, 4));
    memset(weights->tensor.data, 0, tensor_bytes(&weights->tensor));
    optimize(&builder, build(&builder, "Add", x, build(&builder, "Exp", build(&builder, "Neg", weights))));

    assert_int_equal(builder.graph->constants.count, 1);
    assert_true(tensor_float(&builder.graph->constants.items[0]->tensor, 5) == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fused_node_has_the_sources_of_its_parts),
        cmocka_unit_test(regions_get_constants_and_shapes_and_are_optimized),
        cmocka_unit_test(a_constant_condition_leaves_its_branch),
        cmocka_unit_test(captures_do_not_overlap_a_node_s_own_inputs),
        cmocka_unit_test(folded_weights_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
