#include "ops/builder.h"

#include "graph/verify.h"
#include "support/testing.h"

static Value *add_input(Graph *graph, Shape shape) {
    return graph_add_input(graph, "x", &(Tensor){RABBET_FLOAT32, .shape = shape});
}

ARENA_TEST(small_constants_fold_at_once) {
    Builder builder = {graph_create(arena)};
    Value *sum = build(&builder, "Add", build_ints(&builder, INTS(1, 2)), build_int(&builder, INT64_MAX - 2));
    assert_succeeds(builder_take_error(&builder));
    assert_true(value_is_constant(sum));
    assert_int_equal(tensor_int(&sum->tensor, 1), INT64_MAX);
    assert_null(node_or_next_live(builder.graph->first));
}

ARENA_TEST(symbols_survive_a_trip_through_a_shape_tensor) {
    Builder builder = {graph_create(arena)};
    Dim batch = graph_symbol(builder.graph, "batch");
    Value *x = add_input(builder.graph, SHAPE(batch, 6, 4));
    Value *flat = build(&builder, "Reshape", x, build_ints(&builder, INTS(-1, 24)));
    Value *back = build(&builder, "Reshape", flat, build(&builder, "Identity", build(&builder, "Shape", x)));
    assert_succeeds(builder_take_error(&builder));
    assert_true(shape_same(value_shape(flat), &SHAPE(batch, 24)));
    assert_true(shape_same(value_shape(back), value_shape(x)));
    assert_succeeds(graph_verify(builder.graph));
}

ARENA_TEST(the_known_part_of_an_open_shape_is_a_constant) {
    Builder builder = {graph_create(arena)};
    Value *x = add_input(builder.graph, SHAPE(graph_symbol(builder.graph, NULL), 6));
    Value *tail = build_with(&builder, "Shape", ATTRIBUTES(int_attribute("start", 1)), x);
    assert_true(value_is_constant(tail));
    assert_int_equal(tensor_int(&tail->tensor, 0), 6);
}

ARENA_TEST(the_first_failure_sticks) {
    Builder builder = {graph_create(arena)};
    Value *bad =
        build(&builder, "Add", add_input(builder.graph, SHAPE(2)), add_input(builder.graph, SHAPE(3)));
    assert_int_equal(value_rank(build(&builder, "Flatten", bad, bad)), RANK_UNKNOWN);
    assert_fails(builder_take_error(&builder), RABBET_INVALID, "[2] and [3] do not broadcast");
    assert_succeeds(graph_verify(builder.graph));
}

ARENA_TEST(attributes_are_checked_and_completed) {
    Builder builder = {graph_create(arena)};
    Value *x = add_input(builder.graph, SHAPE(2, 3));
    assert_int_equal(node_int_or(build(&builder, "Flatten", x)->producer, "axis", -7), 1);
    build_with(&builder, "Flatten", ATTRIBUTES(float_attribute("axis", 1)), x);
    assert_fails(builder_take_error(&builder), RABBET_INVALID, "must be an integer");
    build_with(&builder, "Flatten", ATTRIBUTES(int_attribute("axes", 1)), x);
    assert_fails(builder_take_error(&builder), RABBET_UNSUPPORTED, "no attribute 'axes'");
}

ARENA_TEST(narrow_types_compute_in_a_wider_one) {
    Builder builder = {graph_create(arena)};
    Value *half = build_scalar(&builder, RABBET_FLOAT16, 1.5);
    assert_true(tensor_float(&build(&builder, "Mul", half, half)->tensor, 0) == 2.25);
    Value *byte = build_scalar(&builder, RABBET_UINT8, 200);
    assert_int_equal(tensor_int(&build(&builder, "Add", byte, byte)->tensor, 0), 144);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_constants_fold_at_once),
        cmocka_unit_test(symbols_survive_a_trip_through_a_shape_tensor),
        cmocka_unit_test(the_known_part_of_an_open_shape_is_a_constant),
        cmocka_unit_test(the_first_failure_sticks),
        cmocka_unit_test(attributes_are_checked_and_completed),
        cmocka_unit_test(narrow_types_compute_in_a_wider_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
