// What the shape rules keep of open dimensions, partial contents and ranks.
#include "ops/builder.h"
#include "support/testing.h"

#define ANY DIM_UNKNOWN

// A graph with the input x, of the shape [batch, length, 64].
typedef struct Scene {
    Builder builder;
    Dim batch;
    Dim length;
    Value *x;
    Value *shape;
} Scene;

static Value *add_input(Scene *scene, DType dtype, Shape shape) {
    return graph_add_input(scene->builder.graph, "", &(Tensor){dtype, .shape = shape});
}

static Scene create_scene(Arena *arena) {
    Graph *graph = graph_create(arena);
    Scene scene = {{graph}, graph_symbol(graph, "batch"), graph_symbol(graph, "length")};
    scene.x = add_input(&scene, RABBET_FLOAT32, SHAPE(scene.batch, scene.length, 64));
    scene.shape = build(&scene.builder, "Shape", scene.x);
    return scene;
}

// These use the test's `scene`.
#define OP(name, ...) build(&scene.builder, name, __VA_ARGS__)
#define OP_WITH(name, attribute, number, ...) \
    build_with(&scene.builder, name, ATTRIBUTES(int_attribute(attribute, number)), __VA_ARGS__)
#define INT(number) build_int(&scene.builder, number)
#define LIST(...) build_ints(&scene.builder, INTS(__VA_ARGS__))
#define assert_shape(value, ...) assert_true(has_shape(&scene, value, SHAPE(__VA_ARGS__)))

// ANY matches a symbol that is neither of the scene's.
static bool has_shape(Scene *scene, const Value *value, Shape expected) {
    assert_succeeds(builder_take_error(&scene->builder));
    Shape found = *value_shape(value);
    for (int axis = 0; axis < found.rank; axis++) {
        if (dim_is_symbol(found.dims[axis]) && !graph_symbol_name(value->graph, found.dims[axis]))
            found.dims[axis] = ANY;
    }
    return found.rank == expected.rank && memcmp(found.dims, expected.dims, found.rank * sizeof(Dim)) == 0;
}

ARENA_TEST(a_shape_can_be_taken_apart_and_put_together) {
    Scene scene = create_scene(arena);
    Value *batch = OP("Unsqueeze", OP("Gather", scene.shape, INT(0)), LIST(0));
    Value *length = OP("Slice", scene.shape, LIST(-2), LIST(-1));
    Value *target = OP_WITH("Concat", "axis", 0, batch, length, LIST(4, -1));
    assert_shape(OP("Reshape", scene.x, target), scene.batch, scene.length, 4, 16);
    assert_true(value_is_constant(OP("Gather", scene.shape, INT(-1))));
}

ARENA_TEST(contents_pass_through_casts_and_arithmetic) {
    Scene scene = create_scene(arena);
    Value *narrow = OP_WITH("Cast", "to", RABBET_INT32, scene.shape);
    Value *wide = OP_WITH("Cast", "to", RABBET_INT64, narrow);
    assert_shape(OP("ConstantOfShape", wide), scene.batch, scene.length, 64);
    assert_shape(OP("ConstantOfShape", OP("Mul", wide, LIST(1, 2, 3))), scene.batch, ANY, 192);
    assert_shape(OP("ConstantOfShape", OP("Div", wide, LIST(2, 1, 8))), ANY, scene.length, 8);
    assert_shape(OP("ConstantOfShape", OP("Add", LIST(0, 1, 1), wide)), scene.batch, ANY, 65);
    assert_shape(OP("ConstantOfShape", OP("Sub", LIST(0, 0, 70), wide)), ANY, ANY, 6);
    assert_null(OP_WITH("Cast", "to", RABBET_FLOAT32, scene.shape)->tensor.partial);
    assert_int_equal(tensor_element(&OP_WITH("Cast", "to", RABBET_BOOL, wide)->tensor, 0), DIM_UNKNOWN);
}

ARENA_TEST(int32_contents_wrap) {
    Scene scene = create_scene(arena);
    Value *large = OP("Add", scene.shape, INT((int64_t)1 << 32));
    assert_int_equal(tensor_element(&OP_WITH("Cast", "to", RABBET_INT32, large)->tensor, 2), 64);
}

ARENA_TEST(the_exporters_expand_keeps_its_symbols) {
    Scene scene = create_scene(arena);
    Value *target = OP_WITH("Concat", "axis", 0, OP("Slice", scene.shape, LIST(0), LIST(2)), LIST(-1));
    Value *is_kept = OP("Equal", target, LIST(-1, -1, -1));
    assert_true(value_is_constant(is_kept));
    Value *row = add_input(&scene, RABBET_FLOAT32, SHAPE(1, 1, 8));
    assert_shape(OP("Expand", row, OP("Where", is_kept, LIST(1, 1, 1), target)), scene.batch, scene.length,
                 8);
    assert_int_equal(tensor_element(&OP("Equal", target, INT(0))->tensor, 0), DIM_UNKNOWN);
}

ARENA_TEST(a_slice_of_a_whole_axis_keeps_its_symbol) {
    Scene scene = create_scene(arena);
    Value *x = scene.x;
    assert_shape(OP("Slice", x, LIST(0, 1, 8), LIST(INT64_MAX, INT64_MAX, INT32_MAX)), scene.batch, ANY, 56);
    assert_shape(OP("Slice", x, LIST(0, 0, 0), scene.shape), scene.batch, scene.length, 64);
    assert_shape(OP("Slice", x, LIST(-1), LIST(INT64_MIN), LIST(1), LIST(-1)), scene.batch, scene.length, 64);
    assert_shape(OP("Slice", x, LIST(0), LIST(1000), LIST(1)), scene.batch, ANY, 64);
    assert_shape(OP("Slice", x, LIST(0), LIST(1), add_input(&scene, RABBET_INT64, SHAPE(1))), ANY, ANY, ANY);
}

ARENA_TEST(a_range_from_zero_is_as_long_as_its_limit) {
    Scene scene = create_scene(arena);
    Value *length = OP("Gather", scene.shape, INT(1));
    assert_shape(OP("Range", INT(0), length, INT(1)), scene.length);
    assert_shape(OP("Range", INT(1), length, INT(1)), ANY);
    assert_shape(OP("Range", INT(INT64_MIN), INT(INT64_MAX), INT(INT64_MAX)), 3);
}

ARENA_TEST(untouched_axes_keep_their_symbols) {
    Scene scene = create_scene(arena);
    assert_shape(OP("Transpose", scene.x), 64, scene.length, scene.batch);
    assert_shape(OP_WITH("Concat", "axis", 1, scene.x, scene.x), scene.batch, ANY, 64);
    assert_shape(OP("Tile", scene.x, LIST(1, 2, 2)), scene.batch, ANY, 128);
    assert_shape(OP("Pad", scene.x, LIST(0, 1, 1, 0, -1, 2)), scene.batch, scene.length, 67);
    assert_shape(OP("ReduceSum", scene.x, LIST(-2)), scene.batch, 1, 64);
    assert_shape(OP_WITH("ArgMax", "keepdims", 0, scene.x), scene.length, 64);
}

ARENA_TEST(ranks_are_recovered_where_they_can_be) {
    Scene scene = create_scene(arena);
    Value *blank = add_input(&scene, RABBET_FLOAT32, SHAPE_UNKNOWN);
    Value *pair = add_input(&scene, RABBET_INT64, SHAPE(2));
    Attribute perm = ints_attribute("perm", INTS(1, 0));
    assert_shape(build_with(&scene.builder, "Transpose", ATTRIBUTES(perm), blank), ANY, ANY);
    assert_shape(OP_WITH("Concat", "axis", -1, blank, scene.x), scene.batch, scene.length, ANY);
    assert_shape(OP("Tile", blank, pair), ANY, ANY);
    assert_shape(OP("GatherElements", blank, pair), 2);
    assert_shape(OP_WITH("ReduceMax", "keepdims", 0, scene.x, pair), ANY);
    assert_int_equal(value_rank(OP_WITH("ReduceMax", "keepdims", 0, blank)), 0);
    Value *rankless[] = {OP("Slice", blank, pair, pair),
                         OP("Pad", blank, pair),
                         OP("Gather", blank, pair),
                         OP("GatherND", blank, pair),
                         OP("Expand", blank, pair),
                         OP("ArgMin", blank),
                         OP("Trilu", blank),
                         OP("ReduceL2", blank, pair),
                         OP("Split", blank)};
    assert_succeeds(builder_take_error(&scene.builder));
    for (int i = 0; i < COUNT_OF(rankless); i++)
        assert_int_equal(value_rank(rankless[i]), RANK_UNKNOWN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shape_can_be_taken_apart_and_put_together),
        cmocka_unit_test(contents_pass_through_casts_and_arithmetic),
        cmocka_unit_test(int32_contents_wrap),
        cmocka_unit_test(the_exporters_expand_keeps_its_symbols),
        cmocka_unit_test(a_slice_of_a_whole_axis_keeps_its_symbol),
        cmocka_unit_test(a_range_from_zero_is_as_long_as_its_limit),
        cmocka_unit_test(untouched_axes_keep_their_symbols),
        cmocka_unit_test(ranks_are_recovered_where_they_can_be),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
