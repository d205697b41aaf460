// The convolutions, pools and normalizations in both layouts, the matrix product, and their shape rules.
#include <math.h>

#include "graph/constant.h"
#include "ops/builder.h"
#include "ops/fold.h"
#include "ops/matrix.h"
#include "support/testing.h"

static Value *add_input(Builder *builder, Shape shape) {
    return graph_add_input(builder->graph, "x", &(Tensor){RABBET_FLOAT32, .shape = shape});
}

// From 0 to 1, so that it can be a variance.
static Value *random_constant(Builder *builder, Shape shape) {
    Value *value = constant_create(builder->graph, RABBET_FLOAT32, shape);
    float *data = value->tensor.data;
    random_floats(&(uint64_t){(uint64_t)value->index}, data, shape_count(&shape));
    for (int64_t i = 0; i < shape_count(&shape); i++)
        data[i] = fabsf(data[i]);
    return value;
}

static Value *evaluate(Builder *builder, Value *value) {
    assert_succeeds(builder_take_error(builder));
    if (!value_is_constant(value))
        assert_true(node_fold(value->producer, SIZE_MAX, &value));
    return value;
}

static Value *move_channels_last(Builder *builder, Value *value) {
    int rank = value_rank(value);
    int64_t order[MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++)
        order[axis] = axis < rank - 1 ? axis + 1 : 1;
    AttributeList attributes = ATTRIBUTES(ints_attribute("perm", (Ints){order, rank}));
    return evaluate(builder, build_with(builder, "Transpose", attributes, value));
}

static void check_layouts(Builder *builder, const char *op_name, AttributeList attributes, ValueList inputs) {
    Value *first = evaluate(builder, build_value(builder, op_name, attributes, inputs));
    const Tensor *expected = &move_channels_last(builder, first)->tensor;

    Attribute extended[8] = {int_attribute("channels_last", 1)};
    for (int i = 0; i < attributes.count; i++)
        extended[i + 1] = attributes.items[i];
    Value *moved[8] = {move_channels_last(builder, inputs.items[0])};
    for (int slot = 1; slot < inputs.count; slot++)
        moved[slot] = inputs.items[slot];
    Value *last = build_value(builder, op_name, (AttributeList){extended, attributes.count + 1},
                              (ValueList){moved, inputs.count});
    const Tensor *found = &evaluate(builder, last)->tensor;

    assert_true(shape_same(&found->shape, &expected->shape));
    assert_true(tensor_count(found) > 0);
    for (int64_t i = 0; i < tensor_count(found); i++)
        assert_true(fabs(tensor_float(found, i) - tensor_float(expected, i)) < 1e-5);
}

ARENA_TEST(convolutions_agree_in_both_layouts) {
    Builder builder = {graph_create(arena)};
    Value *x = random_constant(&builder, SHAPE(2, 6, 23, 29));
    AttributeList window =
        ATTRIBUTES(int_attribute("group", 2), ints_attribute("strides", INTS(2, 1)),
                   ints_attribute("dilations", INTS(1, 2)), ints_attribute("pads", INTS(1, 0, 2, 1)));
    Value *bias = random_constant(&builder, SHAPE(10));
    check_layouts(&builder, "Conv", window, VALUES(x, random_constant(&builder, SHAPE(10, 3, 3, 2)), bias));
    check_layouts(&builder, "ConvTranspose", window,
                  VALUES(x, random_constant(&builder, SHAPE(6, 5, 3, 2)), bias));
    Value *volume = random_constant(&builder, SHAPE(1, 3, 4, 5, 6));
    check_layouts(&builder, "Conv", ATTRIBUTES(string_attribute("auto_pad", "SAME_LOWER")),
                  VALUES(volume, random_constant(&builder, SHAPE(1, 3, 2, 3, 2))));
}

ARENA_TEST(pools_agree_in_both_layouts) {
    static const char *const sliding[] = {"MaxPool", "AveragePool", "LpPool"};
    static const char *const global[] = {"GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"};
    Builder builder = {graph_create(arena)};
    Value *x = random_constant(&builder, SHAPE(2, 19, 7, 8));
    AttributeList window =
        ATTRIBUTES(ints_attribute("kernel_shape", INTS(3, 2)), ints_attribute("strides", INTS(2, 3)),
                   ints_attribute("pads", INTS(1, 0, 2, 1)), int_attribute("ceil_mode", 1));
    for (int i = 0; i < COUNT_OF(sliding); i++) {
        check_layouts(&builder, sliding[i], window, VALUES(x));
        check_layouts(&builder, global[i], NO_ATTRIBUTES, VALUES(x));
    }
}

ARENA_TEST(normalizations_agree_in_both_layouts) {
    Builder builder = {graph_create(arena)};
    Value *x = random_constant(&builder, SHAPE(2, 6, 4, 5));
    Value *scale = random_constant(&builder, SHAPE(6));
    Value *bias = random_constant(&builder, SHAPE(6));
    check_layouts(&builder, "BatchNormalization", NO_ATTRIBUTES, VALUES(x, scale, bias, scale, bias));
    check_layouts(&builder, "InstanceNormalization", NO_ATTRIBUTES, VALUES(x, scale, bias));
    check_layouts(&builder, "GroupNormalization", ATTRIBUTES(int_attribute("num_groups", 3)),
                  VALUES(x, scale, bias));
    check_layouts(&builder, "LRN", ATTRIBUTES(int_attribute("size", 4), float_attribute("alpha", 2)),
                  VALUES(x));
}

ARENA_TEST(symbols_pass_through_shape_rules) {
    Builder builder = {graph_create(arena)};
    Dim batch = graph_symbol(builder.graph, "batch");
    Dim length = graph_symbol(builder.graph, "length");
    Value *x = add_input(&builder, SHAPE(batch, 4, length, 8));
    AttributeList window =
        ATTRIBUTES(ints_attribute("pads", INTS(1, 1, 1, 1)), ints_attribute("strides", INTS(1, 2)));
    Value *convolved = build_with(&builder, "Conv", window, x, add_input(&builder, SHAPE(5, 4, 3, 3)));
    Value *product = build(&builder, "MatMul", x, add_input(&builder, SHAPE(8)));
    Value *attended = build(&builder, "Attention", x, x, x);
    Value *resized = build_with(&builder, "Resize", ATTRIBUTES(ints_attribute("axes", INTS(-1))), x, NULL,
                                NULL, build_ints(&builder, INTS(3)));
    assert_succeeds(builder_take_error(&builder));
    assert_true(shape_same(value_shape(convolved), &SHAPE(batch, 5, length, 4)));
    assert_true(shape_same(value_shape(product), &SHAPE(batch, 4, length)));
    assert_true(shape_same(value_shape(attended), value_shape(x)));
    assert_true(shape_same(value_shape(resized), &SHAPE(batch, 4, length, 3)));
}

ARENA_TEST(weights_tell_the_rank_of_an_unknown_input) {
    Builder builder = {graph_create(arena)};
    Value *y =
        build(&builder, "Conv", add_input(&builder, SHAPE_UNKNOWN), add_input(&builder, SHAPE(5, 4, 3)));
    assert_succeeds(builder_take_error(&builder));
    assert_int_equal(value_rank(y), 3);
    assert_int_equal(shape_dim(value_shape(y), 1), 5);
}

ARENA_TEST(enormous_windows_are_refused_or_cheap) {
    Builder builder = {graph_create(arena)};
    Value *x = random_constant(&builder, SHAPE(1, 1, 4));
    Value *weights = random_constant(&builder, SHAPE(1, 1, 3));
    build_with(&builder, "Conv", ATTRIBUTES(ints_attribute("dilations", INTS(MAX_ELEMENTS))), x, weights);
    assert_fails(builder_take_error(&builder), RABBET_INVALID, "too large");
    build_with(&builder, "Conv", ATTRIBUTES(ints_attribute("pads", INTS(INT64_MAX, INT64_MAX))), x, weights);
    assert_fails(builder_take_error(&builder), RABBET_INVALID, "too large");
    build_with(&builder, "ConvTranspose", ATTRIBUTES(ints_attribute("strides", INTS(MAX_ELEMENTS))), x,
               weights);
    assert_fails(builder_take_error(&builder), RABBET_INVALID, "too large");

    AttributeList window = ATTRIBUTES(ints_attribute("kernel_shape", INTS(MAX_ELEMENTS)),
                                      string_attribute("auto_pad", "SAME_UPPER"));
    Value *pooled = evaluate(&builder, build_with(&builder, "MaxPool", window, x));
    Value *largest = evaluate(&builder, build(&builder, "GlobalMaxPool", x));
    assert_true(tensor_float(&pooled->tensor, 3) == tensor_float(&largest->tensor, 0));
}

static Matrix random_matrix(Arena *arena, uint64_t *seed, int64_t rows, int64_t columns) {
    uint64_t *items = ARENA_ARRAY(arena, uint64_t, rows * columns);
    for (int64_t i = 0; i < rows * columns; i++)
        items[i] = random_below(seed, INT64_MAX);
    return random_below(seed, 2) ? (Matrix){items, columns, 1} : (Matrix){items, 1, rows};
}

static uint64_t item_at(Matrix matrix, int64_t row, int64_t column) {
    return ((const uint64_t *)matrix.data)[row * matrix.row_step + column * matrix.column_step];
}

ARENA_TEST(the_blocked_product_equals_the_plain_one) {
    Pool *pool = NULL;
    assert_succeeds(pool_create(3, &pool));
    uint64_t seed = 1;
    for (int trial = 0; trial < 12; trial++) {
        int64_t rows = 1 + (int64_t)random_below(&seed, 160);
        int64_t columns = 1 + (int64_t)random_below(&seed, 90);
        int64_t depth = trial * 27;
        MatrixProduct product = {RABBET_INT64, rows, columns, depth};
        product.left = random_matrix(arena, &seed, rows, depth);
        product.right = random_matrix(arena, &seed, depth, columns);
        product.result = random_matrix(arena, &seed, rows, columns);
        matrix_multiply(&product, pool);
        for (int64_t at = 0; at < rows * columns; at++) {
            uint64_t sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += item_at(product.left, at / columns, k) * item_at(product.right, k, at % columns);
            assert_int_equal(item_at(product.result, at / columns, at % columns), sum);
        }
    }
    pool_release(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_agree_in_both_layouts),
        cmocka_unit_test(pools_agree_in_both_layouts),
        cmocka_unit_test(normalizations_agree_in_both_layouts),
        cmocka_unit_test(symbols_pass_through_shape_rules),
        cmocka_unit_test(weights_tell_the_rank_of_an_unknown_input),
        cmocka_unit_test(enormous_windows_are_refused_or_cheap),
        cmocka_unit_test(the_blocked_product_equals_the_plain_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
