// Ops that rearrange, join, split and repeat tensors.
#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/indices.h"

enum { TRANSPOSE_RANK = 6 };

// Axes that stay neighbors move as one, which may bring the rank within LiteRT's limit.
static Error *raise_long_transpose(Raising *raising, Ints order) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    bool begins_run[MAX_RANK] = {0};
    for (int i = 0; i < order.count; i++)
        begins_run[order.items[i]] = i == 0 || order.items[i] != order.items[i - 1] + 1;
    Value *run_sizes[MAX_RANK];
    int64_t run_of[MAX_RANK] = {0};
    int run_count = 0;
    for (int begin = 0, end = 1; begin < order.count; begin = end++) {
        while (end < order.count && !begins_run[end])
            end++;
        run_of[begin] = run_count;
        run_sizes[run_count++] = build_volume(builder, x, begin, end);
    }
    if (run_count > TRANSPOSE_RANK)
        return tflite_refuse(raising, arena_format(raising->scratch, "of more than %d axes", TRANSPOSE_RANK));
    int64_t run_order[MAX_RANK];
    for (int i = 0, run = 0; i < order.count; i++) {
        if (begins_run[order.items[i]])
            run_order[run++] = run_of[order.items[i]];
    }
    Value *merged = build_reshaped(builder, x, (ValueList){run_sizes, run_count});
    Value *moved = build_permuted(builder, merged, (Ints){run_order, run_count});
    Value *shape = build_taken(builder, build(builder, "Shape", x), 0, build_ints(builder, order));
    return tflite_raise_to_formula(raising, build_reshaped(builder, moved, VALUES(shape)));
}

static Error *raise_transpose(Raising *raising) {
    Value *x = raising->node->inputs[0];
    Ints given = node_ints(raising->node, "perm");
    int rank = given.count > 0 ? given.count : value_rank(x);
    if (rank == RANK_UNKNOWN || rank > MAX_RANK)
        return tflite_refuse(raising, "of unknown rank");
    if (rank < 2)
        return raise_to(raising, x);
    int64_t order[MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = known_axis(raising->builder, given.count > 0 ? given.items[i] : rank - 1 - i, rank);
    if (rank > TRANSPOSE_RANK) {
        TRY(tflite_require_rank(raising, x, MAX_RANK));
        return raise_long_transpose(raising, (Ints){order, rank});
    }
    return tflite_raise_as(raising, "TRANSPOSE", NO_ATTRIBUTES,
                           VALUES(x, build_int32_list(raising->builder, (Ints){order, rank})));
}

static Error *raise_concat(Raising *raising) {
    const Node *node = raising->node;
    Value **parts = ARENA_ARRAY(raising->scratch, Value *, node->input_count);
    int count = 0;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (shape_dim(value_shape(node->inputs[slot]), (int)axis_of(node)) != 0)
            parts[count++] = node->inputs[slot];
    }
    if (count < 2)
        return raise_to(raising, count == 1 ? parts[0] : node->inputs[0]);
    return tflite_raise_as(raising, "CONCATENATION",
                           ATTRIBUTES(int_attribute("axis", axis_of(node)), no_activation()),
                           (ValueList){parts, count});
}

// The last part takes what is left.
static Value *build_even_sizes(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    int count = node->output_count;
    Value *whole = build_dim(builder, node->inputs[0], (int)axis_of(node));
    Value *part =
        build_with_number(builder, "Div", build_with_number(builder, "Add", whole, count - 1), count);
    Value *starts = build(builder, "Mul", part, build_counting(builder, build_size(builder, count)));
    Value *left = build_with_number(builder, "Max", build(builder, "Sub", whole, starts), 0);
    return build(builder, "Min", left, part);
}

static Error *raise_split(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    if (node->output_count == 1)
        return raise_to(raising, x);
    int64_t *sizes = ARENA_ARRAY(raising->scratch, int64_t, node->output_count);
    bool are_known = true;
    bool are_equal = true;
    for (int port = 0; port < node->output_count; port++) {
        sizes[port] = shape_dim(value_shape(node->outputs[port]), (int)axis_of(node));
        are_known &= dim_is_known(sizes[port]);
        are_equal &= dim_same(sizes[port], sizes[0]);
    }
    Value *axis = build_int32_scalar(builder, axis_of(node));
    Attribute count = int_attribute("num_splits", node->output_count);
    if (are_equal && x->tensor.dtype != RABBET_INT64)
        return tflite_raise_as(raising, "SPLIT", ATTRIBUTES(count), VALUES(axis, x));
    Value *list = are_known ? build_ints(builder, (Ints){sizes, node->output_count}) : node_input(node, 1);
    list = list ? list : build_even_sizes(raising);
    return tflite_raise_as(raising, "SPLIT_V", ATTRIBUTES(count),
                           VALUES(x, build_int32(builder, list), axis));
}

// Puts ones in front of a list of sizes.
static Value *build_lengthened(Builder *builder, Value *sizes, int length) {
    int64_t ones[MAX_RANK];
    int missing = length - known_length(builder, sizes);
    for (int i = 0; i < missing; i++)
        ones[i] = 1;
    return missing > 0 ? build_joined(builder, 0, VALUES(build_ints(builder, (Ints){ones, missing}), sizes))
                       : sizes;
}

// BROADCAST_TO takes the whole shape, where Expand's may have a 1 for any size of the input.
static Error *raise_expand(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *sizes = raising->node->inputs[1];
    const Shape *output = value_shape(raising->node->outputs[0]);
    if (shape_same(value_shape(x), output))
        return raise_to(raising, x);
    if (shape_is_static(output)) {
        sizes = build_ints(builder, (Ints){output->dims, output->rank});
    } else if (value_rank(x) != 0) {
        TRY(tflite_require_rank(raising, raising->node->outputs[0], MAX_RANK));
        sizes = build_lengthened(builder, sizes, output->rank);
        Value *own = build_lengthened(builder, build(builder, "Shape", x), output->rank);
        sizes = build(builder, "Where", build_with_number(builder, "Equal", sizes, 1), own, sizes);
    }
    return tflite_raise_as(raising, "BROADCAST_TO", NO_ATTRIBUTES, VALUES(x, build_int32(builder, sizes)));
}

static Error *raise_tile(Raising *raising) {
    Value *x = raising->node->inputs[0];
    if (value_rank(x) == 0)
        return raise_to(raising, x);
    return tflite_raise_as(raising, "TILE", NO_ATTRIBUTES,
                           VALUES(x, build_int32(raising->builder, raising->node->inputs[1])));
}

static Error *raise_reverse_sequence(Raising *raising) {
    const Node *node = raising->node;
    return tflite_raise_as(raising, "REVERSE_SEQUENCE",
                           ATTRIBUTES(int_attribute("seq_dim", node_int(node, "time_axis")),
                                      int_attribute("batch_dim", node_int(node, "batch_axis"))),
                           VALUES(node->inputs[0], build_int32(raising->builder, node->inputs[1])));
}

static const TfliteRaisingRule rules[] = {
    {"Concat", TFLITE_MOVABLE, raise_concat},
    {"Expand", TFLITE_MOVABLE, raise_expand},
    {"ReverseSequence", TFLITE_NUMBERS | DTYPE(UINT8) | DTYPE(INT16), raise_reverse_sequence},
    {"Split", TFLITE_MOVABLE & ~DTYPE(BOOL), raise_split},
    {"Tile", TFLITE_MOVABLE & ~DTYPE(INT16), raise_tile},
    {"Transpose", TFLITE_MOVABLE, raise_transpose},
    {"Trilu", TFLITE_MOVABLE, .expand = expand_trilu},
};

const TfliteRaisingFamily tflite_movement_raisings = {rules, COUNT_OF(rules)};
