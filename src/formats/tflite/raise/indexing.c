// Ops that read and write elements by index. LiteRT takes no negative indices.
#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/indices.h"
#include "ops/one_hot.h"

// ---- Places: indices into a tensor whose leading axes are made one ----

// 0, 1, 2 and so on along one axis of `like`, in a shape that broadcasts against its first `rank` axes.
static Value *build_positions(Builder *builder, Value *like, int axis, int rank) {
    Value *counting = build_int32(builder, build_counting(builder, build_dim(builder, like, axis)));
    return build_with_trailing_axes(builder, counting, rank - 1 - axis);
}

// One step of Horner's rule. NULL stands for no axes so far.
static Value *build_next_place(Builder *builder, Value *places, Value *size, Value *coordinates) {
    if (!places)
        return coordinates;
    return build(builder, "Add", build(builder, "Mul", places, build_int32(builder, size)), coordinates);
}

static Value *build_element_places(Builder *builder, const Node *node) {
    Value *x = node->inputs[0];
    Value *indices = node->inputs[1];
    Value *places = NULL;
    for (int axis = 0; axis < value_rank(x); axis++) {
        Value *size = build_extent(builder, x, axis);
        Value *coordinates = axis == axis_of(node) ? build_from_front(builder, indices, size)
                                                   : build_positions(builder, indices, axis, value_rank(x));
        places = build_next_place(builder, places, size, coordinates);
    }
    return places;
}

// Of the first `depth` axes, those that are not the batch's have their indices in the tuples.
static Value *build_tuple_places(Builder *builder, const Node *node, int batch_rank, int depth) {
    Value *tuples = node->inputs[1];
    Value *places = NULL;
    for (int axis = 0; axis < depth; axis++) {
        Value *size = build_extent(builder, node->inputs[0], axis);
        Value *coordinates =
            axis < batch_rank
                ? build_positions(builder, tuples, axis, value_rank(tuples) - 1)
                : build_from_front(
                      builder, build_taken(builder, tuples, -1, build_int(builder, axis - batch_rank)), size);
        places = build_next_place(builder, places, size, coordinates);
    }
    return places;
}

// The elements of `value` as a list of slices, each like those that `depth` indices pick from x.
static Value *build_slices(Builder *builder, Value *value, Value *count, Value *x, int depth) {
    return build_reshaped(builder, value, VALUES(count, build_dims(builder, x, depth, MAX_RANK)));
}

static Value *build_own_slices(Builder *builder, Value *x, int depth) {
    return build_slices(builder, x, build_volume(builder, x, 0, depth), x, depth);
}

static Error *require_ranks(Raising *raising) {
    TRY(tflite_require_rank(raising, raising->node->inputs[0], MAX_RANK));
    return tflite_require_rank(raising, raising->node->inputs[1], MAX_RANK);
}

static Error *read_tuple_length(Raising *raising, int *out_length) {
    TRY(require_ranks(raising));
    Dim length = shape_dim(value_shape(raising->node->inputs[1]), -1);
    if (length < 1 || length > MAX_RANK)
        return tflite_refuse(raising, "with tuples that are empty or of unknown length");
    *out_length = (int)length;
    return NULL;
}

// ---- Reading ----

static Error *raise_gather(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    int64_t axis = axis_of(raising->node);
    Value *indices = build_from_front(builder, raising->node->inputs[1], build_extent(builder, x, axis));
    return tflite_raise_as(raising, "GATHER", ATTRIBUTES(int_attribute("axis", axis)), VALUES(x, indices));
}

static Error *raise_as_gather(Raising *raising, int depth, Value *places) {
    Value *slices = build_own_slices(raising->builder, raising->node->inputs[0], depth);
    return tflite_raise_as(raising, "GATHER", NO_ATTRIBUTES, VALUES(slices, places));
}

static Error *raise_gather_elements(Raising *raising) {
    TRY(require_ranks(raising));
    const Node *node = raising->node;
    return raise_as_gather(raising, value_rank(node->inputs[0]),
                           build_element_places(raising->builder, node));
}

static Error *raise_gather_tuples(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    int length = 0;
    TRY(read_tuple_length(raising, &length));
    int batch_rank = (int)node_int(node, "batch_dims");
    int depth = batch_rank + length;
    if (batch_rank > 0)
        return raise_as_gather(raising, depth, build_tuple_places(builder, node, batch_rank, depth));
    Value *tuples =
        build_from_front(builder, node->inputs[1], build_dims(builder, node->inputs[0], 0, length));
    return tflite_raise_as(raising, "GATHER_ND", NO_ATTRIBUTES, VALUES(node->inputs[0], tuples));
}

// ---- Writing ----

// Combines the entries that have one place. The result is like `slices`.
static Value *emit_segments(Builder *builder, const char *op_name, Value *entries, Value *places,
                            Value *slices) {
    return tflite_emit(builder, op_name, NO_ATTRIBUTES,
                       VALUES(entries, places, build_int32(builder, build_extent(builder, slices, 0))),
                       entries->tensor.dtype, *value_shape(slices));
}

static Value *build_numbering(Builder *builder, Value *list) {
    return build_int32(builder, build_counting(builder, build_dim(builder, list, 0)));
}

// NULL if LiteRT cannot combine them. The slices count as updates that come before the others.
static Value *build_scattered(Builder *builder, const char *reduction, Value *slices, Value *places,
                              Value *updates) {
    static const struct {
        const char *reduction;
        const char *op_name;
    } segment_ops[] = {
        {"max", "UNSORTED_SEGMENT_MAX"}, {"min", "UNSORTED_SEGMENT_MIN"}, {"mul", "UNSORTED_SEGMENT_PROD"}};
    DType dtype = slices->tensor.dtype;
    if (text_equal(reduction, "add") && dtype_in(dtype, TFLITE_NUMBERS)) {
        Value *shape = build_int32(builder, build(builder, "Shape", slices));
        return build(builder, "Add", slices,
                     tflite_emit(builder, "SCATTER_ND", NO_ATTRIBUTES,
                                 VALUES(build_unsqueezed(builder, places, 1), updates, shape), dtype,
                                 *value_shape(slices)));
    }
    Value *own_places = build_numbering(builder, slices);
    Value *entries = build_joined(builder, 0, VALUES(slices, updates));
    places = build_joined(builder, 0, VALUES(own_places, places));
    if (text_equal(reduction, "none")) {
        Value *latest = emit_segments(builder, "UNSORTED_SEGMENT_MAX", build_numbering(builder, places),
                                      places, own_places);
        return tflite_emit_gather(builder, entries, 0, latest);
    }
    for (int i = 0; i < COUNT_OF(segment_ops); i++) {
        if (text_equal(reduction, segment_ops[i].reduction) && dtype_in(dtype, DTYPE(FLOAT32) | DTYPE(INT32)))
            return emit_segments(builder, segment_ops[i].op_name, entries, places, slices);
    }
    return NULL;
}

static Error *raise_scatter(Raising *raising, int depth, Value *places) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    const char *reduction = node_string(raising->node, "reduction");
    places = build_flat(builder, places);
    Value *updates = build_slices(builder, raising->node->inputs[2], build_dim(builder, places, 0), x, depth);
    Value *result = build_scattered(builder, reduction, build_own_slices(builder, x, depth), places, updates);
    if (!result)
        return tflite_refuse(raising, arena_format(raising->scratch, "of %s with reduction=%s",
                                                   dtype_name(x->tensor.dtype), reduction));
    return tflite_raise_to_formula(raising,
                                   build_reshaped(builder, result, VALUES(build(builder, "Shape", x))));
}

static Error *raise_scatter_elements(Raising *raising) {
    TRY(require_ranks(raising));
    const Node *node = raising->node;
    return raise_scatter(raising, value_rank(node->inputs[0]), build_element_places(raising->builder, node));
}

static Error *raise_scatter_tuples(Raising *raising) {
    int length = 0;
    TRY(read_tuple_length(raising, &length));
    return raise_scatter(raising, length, build_tuple_places(raising->builder, raising->node, 0, length));
}

static Error *raise_tensor_scatter(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    TRY(require_ranks(raising));
    Value *cache = node->inputs[0];
    int axis = (int)axis_of(node);
    Value *size = build_int32(builder, build_extent(builder, cache, axis));
    Value *positions = build_positions(builder, node->inputs[1], axis, axis + 1);
    if (node_input(node, 2))
        positions = build(builder, "Add", positions,
                          build_with_trailing_axes(builder, build_int32(builder, node->inputs[2]), axis));
    if (text_equal(node_string(node, "mode"), "circular"))
        positions = build(builder, "Mod", positions, size);
    Value *places = NULL;
    for (int i = 0; i <= axis; i++)
        places = build_next_place(builder, places, build_extent(builder, cache, i),
                                  i == axis ? positions : build_positions(builder, cache, i, axis + 1));
    places = build_flat(builder, places);
    Value *updates = build_own_slices(builder, node->inputs[1], axis + 1);
    Value *result =
        build_scattered(builder, "none", build_own_slices(builder, cache, axis + 1), places, updates);
    return tflite_raise_to_formula(raising,
                                   build_reshaped(builder, result, VALUES(build(builder, "Shape", cache))));
}

// ---- Ops that write by places of their own making ----

static int64_t listed_or(const Node *node, const char *name, int index, int64_t fallback) {
    Ints list = node_ints(node, name);
    return index < list.count ? list.items[index] : fallback;
}

// Each of the places so far, with each multiple of the step below the limit along one more axis.
static Value *build_grid(Builder *builder, Value *places, Value *size, Value *limit, int64_t step) {
    Value *line =
        build(builder, "Range", build_int(builder, 0), build_lone(builder, limit), build_int(builder, step));
    Value *rows = build(builder, "Mul", build_unsqueezed(builder, places, 1), size);
    return build_index_list(builder, build(builder, "Add", rows, line));
}

// The blocks are added into the padded image, which is then cropped.
static Error *raise_blocks_to_image(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    TRY(tflite_require_rank(raising, node->outputs[0], MAX_RANK));
    int rank = value_rank(node->outputs[0]) - 2;
    Value *taps = build_size(builder, 0);
    Value *blocks = taps;
    Value *sizes[MAX_RANK] = {build_dim(builder, node->inputs[0], 0), build_size(builder, -1)};
    int64_t crops[2 * MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t before = listed_or(node, "pads", axis, 0);
        int64_t after = listed_or(node, "pads", rank + axis, 0);
        int64_t dilation = listed_or(node, "dilations", axis, 1);
        Value *size = build(builder, "Add", build_member(builder, node->inputs[1], axis),
                            build_size(builder, before + after));
        Value *gaps = build_with_number(builder, "Sub", build_member(builder, node->inputs[2], axis), 1);
        Value *reach = build(builder, "Mul", gaps, build_int(builder, dilation));
        taps = build_grid(builder, taps, size, build_with_number(builder, "Add", reach, 1), dilation);
        blocks = build_grid(builder, blocks, size, build(builder, "Sub", size, reach),
                            listed_or(node, "strides", axis, 1));
        sizes[2 + axis] = size;
        crops[2 + axis] = -before;
        crops[rank + 4 + axis] = -after;
    }
    Value *places =
        build_index_list(builder, build(builder, "Add", build_unsqueezed(builder, taps, 1), blocks));
    Value *planes = build_reshaped(builder, node->inputs[0], VALUES(sizes[1], build_dim(builder, places, 0)));
    Value *pixels = build(builder, "ReduceProd", build_joined(builder, 0, (ValueList){sizes + 2, rank}));
    Value *shape = build_joined(builder, 0, VALUES(pixels, build_dim(builder, planes, 0)));
    Value *sums = build_scattered(builder, "add", build_zeros(builder, planes->tensor.dtype, shape),
                                  build_int32(builder, places), build_permuted(builder, planes, INTS(1, 0)));
    TRY(builder_take_error(builder));
    Value *padded =
        build_reshaped(builder, build_permuted(builder, sums, INTS(1, 0)), (ValueList){sizes, rank + 2});
    return tflite_raise_to_formula(
        raising, build(builder, "Pad", padded, build_ints(builder, (Ints){crops, 2 * rank + 4})));
}

static Error *raise_one_hot(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *values = node->inputs[HOT_VALUES];
    DType dtype = values->tensor.dtype;
    if (!dtype_in(dtype, TFLITE_MOVABLE & ~DTYPE(INT16))) {
        Value *choices = build_with(builder, "OneHot", node_attributes(node), node->inputs[HOT_INDICES],
                                    node->inputs[HOT_DEPTH], build_int32_list(builder, INTS(0, 1)));
        return tflite_raise_to_formula(raising, build_taken(builder, values, 0, choices));
    }
    Value *depth = build_int32(builder, build_lone(builder, node->inputs[HOT_DEPTH]));
    int64_t axis = node_int(node, "axis");
    if (axis < -1) {
        TRY(tflite_require_rank(raising, node->outputs[0], MAX_RANK));
        axis += value_rank(node->outputs[0]);
    }
    return tflite_raise_as(raising, "ONE_HOT", ATTRIBUTES(int_attribute("axis", axis)),
                           VALUES(build_from_front(builder, node->inputs[HOT_INDICES], depth), depth,
                                  build_lone(builder, build_member(builder, values, 1)),
                                  build_lone(builder, build_member(builder, values, 0))));
}

static const TfliteRaisingRule rules[] = {
    {"Col2Im", TFLITE_NUMBERS, raise_blocks_to_image},
    {"Gather", TFLITE_MOVABLE, raise_gather},
    {"GatherElements", TFLITE_MOVABLE, raise_gather_elements},
    {"GatherND", TFLITE_MOVABLE, raise_gather_tuples},
    {"OneHot", .raise = raise_one_hot},
    {"ScatterElements", TFLITE_NUMBERS | DTYPE(BOOL), raise_scatter_elements},
    {"ScatterND", TFLITE_NUMBERS | DTYPE(BOOL), raise_scatter_tuples},
    {"TensorScatter", TFLITE_MOVABLE, raise_tensor_scatter},
};

const TfliteRaisingFamily tflite_indexing_raisings = {rules, COUNT_OF(rules)};
