// Ops that pick elements by their values: TopK, NonZero, Unique and NonMaxSuppression.
#include <float.h>
#include <math.h>

#include "formats/formulas/arranging.h"
#include "formats/tflite/raise/families.h"
#include "formats/tflite/raise/indices.h"

// ---- TopK ----

// Turns the order of numbers around, without overflow. Twice gives them back.
static Value *build_opposite(Builder *builder, Value *x) {
    if (dtype_is_float(x->tensor.dtype))
        return build(builder, "Neg", x);
    return build_from_number(builder, "Sub", -1, x);
}

static Value *build_swapped_with_last(Builder *builder, Value *x, int64_t axis) {
    return axis == -1 ? x : build_axes_swapped(builder, x, (int)axis, value_rank(x) - 1);
}

static Error *raise_top(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    int64_t axis = axis_of(node);
    if (axis != -1)
        TRY(tflite_require_rank(raising, node->inputs[0], MAX_RANK));
    bool is_largest = node_int(node, "largest");
    Value *x = build_swapped_with_last(builder, node->inputs[0], axis);
    Value *count = build_int32(builder, build_lone(builder, node->inputs[1]));
    Shape shape = *value_shape(x);
    if (shape.rank > 0)
        shape.dims[shape.rank - 1] = shape_dim(value_shape(node->outputs[0]), (int)axis);
    Node *top = tflite_emit_node(builder, "TOPK_V2", NO_ATTRIBUTES,
                                 VALUES(is_largest ? x : build_opposite(builder, x), count), 2);
    Value *values = tflite_add_output(top, 0, x->tensor.dtype, shape);
    Value *places = tflite_add_output(top, 1, RABBET_INT32, shape);
    Value *results[] = {
        build_swapped_with_last(builder, is_largest ? values : build_opposite(builder, values), axis),
        build_cast(builder, build_swapped_with_last(builder, places, axis), RABBET_INT64),
    };
    return raise_to_all(raising, results);
}

// Along the last axis: the values, and where each came from.
static void build_sorted(Builder *builder, Value *x, bool is_descending, Value *out_results[2]) {
    build_node(builder, "TopK", ATTRIBUTES(int_attribute("largest", is_descending)),
               VALUES(x, build_dim(builder, x, -1)), 2, out_results);
}

// ---- NonZero and Unique ----

static Error *raise_nonzero(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = build_cast(builder, raising->node->inputs[0], RABBET_BOOL);
    if (value_rank(x) == 0)
        return tflite_refuse(raising, "of a scalar");
    const Shape *shape = value_shape(raising->node->outputs[0]);
    Value *tuples = tflite_emit(builder, "WHERE", NO_ATTRIBUTES, VALUES(x), RABBET_INT64,
                                SHAPE(shape_dim(shape, 1), shape_dim(shape, 0)));
    return raise_to(raising, build_permuted(builder, tuples, INTS(1, 0)));
}

enum { UNIQUE_VALUES, UNIQUE_FIRSTS, UNIQUE_NUMBERS, UNIQUE_COUNTS, UNIQUE_OUTPUTS };

static void sort_unique(Builder *builder, Value **results) {
    Value *sorted[2];
    Value *inverse[2];
    build_sorted(builder, results[UNIQUE_VALUES], false, sorted);
    build_sorted(builder, sorted[1], false, inverse);
    results[UNIQUE_VALUES] = sorted[0];
    results[UNIQUE_FIRSTS] = tflite_emit_gather(builder, results[UNIQUE_FIRSTS], 0, sorted[1]);
    results[UNIQUE_NUMBERS] = tflite_emit_gather(builder, inverse[1], 0, results[UNIQUE_NUMBERS]);
    results[UNIQUE_COUNTS] = tflite_emit_gather(builder, results[UNIQUE_COUNTS], 0, sorted[1]);
}

static Error *raise_unique(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    if (raising_has(raising, "axis") && value_rank(x) != 1)
        return tflite_refuse(raising, "along an axis");
    x = build_flat(builder, x);
    Node *unique = tflite_emit_node(builder, "UNIQUE",
                                    ATTRIBUTES(int_attribute("idx_out_type", TFLITE_INT32)), VALUES(x), 2);
    Value *values = tflite_add_output(unique, 0, x->tensor.dtype, *value_shape(raising->node->outputs[0]));
    Value *numbers = tflite_add_output(unique, 1, RABBET_INT32, *value_shape(x));
    Value *places = build_int32(builder, build_counting(builder, build_dim(builder, x, 0)));
    Value *ones = build(builder, "Expand", build_int32_scalar(builder, 1), build(builder, "Shape", x));
    Value *count = build_int32(builder, build_extent(builder, values, 0));
    Value *results[UNIQUE_OUTPUTS] = {
        values,
        tflite_emit(builder, "UNSORTED_SEGMENT_MIN", NO_ATTRIBUTES, VALUES(places, numbers, count),
                    RABBET_INT32, *value_shape(values)),
        numbers,
        tflite_emit(builder, "UNSORTED_SEGMENT_SUM", NO_ATTRIBUTES, VALUES(ones, numbers, count),
                    RABBET_INT32, *value_shape(values)),
    };
    if (node_int(raising->node, "sorted"))
        sort_unique(builder, results);
    for (int port = UNIQUE_FIRSTS; port < UNIQUE_OUTPUTS; port++)
        results[port] = build_cast(builder, results[port], RABBET_INT64);
    return raise_to_all(raising, results);
}

// ---- NonMaxSuppression. LiteRT's serves one class of one image. ----

enum { BOXES, SCORES, MOST_PER_CLASS, OVERLAP_THRESHOLD, SCORE_THRESHOLD };
enum { MOST_SUPPRESSIONS = 4096 };

// LiteRT breaks ties between scores at will, so it is given the boxes in order, with falling scores.
typedef struct Suppression {
    Value *corners; // [images, boxes, 4]
    Value *order;   // [images, classes, boxes]
    Value *floors;  // [images, classes]: the falling score of the first box that scores too low
    Value *falling; // [boxes]
    Value *most;
    Value *overlap;
} Suppression;

static Value *build_corners(Builder *builder, const Node *node) {
    Value *boxes = node->inputs[BOXES];
    if (!node_int(node, "center_point_box"))
        return boxes;
    Value *centers = build_stretch(builder, boxes, 2, NULL, build_size(builder, 2));
    Value *halves = build_with_number(builder, "Mul",
                                      build_stretch(builder, boxes, 2, build_size(builder, 2), NULL), 0.5);
    return build_joined(
        builder, 2, VALUES(build(builder, "Sub", centers, halves), build(builder, "Add", centers, halves)));
}

// LiteRT chooses a box without area again and again. Boxes that can suppress nothing therefore become
// proper ones, side by side and far from all others.
static Value *build_set_apart(Builder *builder, Value *corners, Value *numbers, Value *overlap) {
    Value *sides = build(builder, "Sub", build_stretch(builder, corners, 2, build_size(builder, 2), NULL),
                         build_stretch(builder, corners, 2, NULL, build_size(builder, 2)));
    Value *areas = build(builder, "Abs", build(builder, "ReduceProd", sides, build_size(builder, 2)));
    Value *stays = build(builder, "And", build_with_number(builder, "Greater", areas, 0),
                         build_with_number(builder, "Less", overlap, 1));
    Value *apart = build_affine(builder, build_unsqueezed(builder, numbers, 1),
                                build_floats(builder, LIST_LITERAL(Floats, float, 0, 1, 0, 1)),
                                build_floats(builder, LIST_LITERAL(Floats, float, 0x1p100F, 0, 0x1p101F, 1)));
    return build(builder, "Where", stays, corners, apart);
}

static Value *build_parameter(Builder *builder, const Node *node, int slot, DType dtype, double fallback) {
    Value *given = node_input(node, slot);
    return given ? build_cast(builder, build_lone(builder, given), dtype)
                 : build_scalar(builder, dtype, fallback);
}

static Suppression prepare_suppression(Builder *builder, const Node *node) {
    Value *scores = build_cast(builder, node->inputs[SCORES], RABBET_FLOAT32);
    Value *sorted[2];
    build_sorted(builder, scores, true, sorted);
    Value *passes = build(builder, "Greater", scores,
                          build_parameter(builder, node, SCORE_THRESHOLD, RABBET_FLOAT32, -INFINITY));
    Value *passing =
        build_reduced_along(builder, "ReduceSum", build_cast(builder, passes, RABBET_FLOAT32), 2);
    Value *count = build_extent(builder, scores, 2);
    Value *most =
        build_with_number(builder, "Max", build_parameter(builder, node, MOST_PER_CLASS, RABBET_INT64, 0), 0);
    // LiteRT suppresses a box at the threshold too, so it gets the next number, unless that is past 1.
    Value *overlap = build_parameter(builder, node, OVERLAP_THRESHOLD, RABBET_FLOAT32, 0);
    Value *step = build_with_number(builder, "Max",
                                    build_with_number(builder, "Mul", overlap, 0x1.000002p-24), FLT_MIN);
    Value *numbers = build_cast(builder, build_counting(builder, count), RABBET_FLOAT32);
    return (Suppression){
        .corners = build_set_apart(builder, build_corners(builder, node), numbers, overlap),
        .order = build_int32(builder, sorted[1]),
        .floors = build(builder, "Neg", passing),
        .falling = build(builder, "Neg", numbers),
        .most = build_int32(builder, build(builder, "Min", most, count)),
        .overlap = build_with_number(builder, "Min", build(builder, "Add", overlap, step), 1),
    };
}

static Value *build_entry(Builder *builder, Value *table, int64_t image, int64_t label) {
    return build(builder, "GatherND", table, build_ints(builder, INTS(image, label)));
}

// The triples of image, class and box.
static Value *build_chosen(Builder *builder, const Suppression *job, int64_t image, int64_t label) {
    Value *order = build_entry(builder, job->order, image, label);
    Value *corners = build_taken(builder, job->corners, 0, build_int(builder, image));
    Value *boxes = tflite_emit_gather(builder, corners, 0, order);
    Value *floor = build_entry(builder, job->floors, image, label);
    Node *suppression = tflite_emit_node(builder, "NON_MAX_SUPPRESSION_V4", NO_ATTRIBUTES,
                                         VALUES(boxes, job->falling, job->most, job->overlap, floor), 2);
    Value *padded = tflite_add_output(suppression, 0, RABBET_INT32, SHAPE(first_element(job->most)));
    Value *count = tflite_add_output(suppression, 1, RABBET_INT32, SHAPE_SCALAR);
    Value *chosen =
        tflite_emit(builder, "SLICE", NO_ATTRIBUTES,
                    VALUES(padded, build_int32_list(builder, INTS(0)), build_unsqueezed(builder, count, 0)),
                    RABBET_INT32, shape_of_rank(1));
    Value *column = build_unsqueezed(builder, tflite_emit_gather(builder, order, 0, chosen), 1);
    return build(builder, "Add", build(builder, "Mul", column, build_int32_list(builder, INTS(0, 0, 1))),
                 build_int32_list(builder, INTS(image, label, 0)));
}

static Error *raise_suppression(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    const Shape *scores = value_shape(node->inputs[SCORES]);
    Dim classes = shape_dim(scores, 1);
    Dim count = dim_multiply(dim_merge(shape_dim(scores, 0), shape_dim(value_shape(node->inputs[BOXES]), 0)),
                             classes);
    if (!dim_is_known(count))
        return tflite_refuse(raising, "with an open number of images or classes");
    if (count < 1 || count > MOST_SUPPRESSIONS)
        return tflite_refuse(
            raising,
            arena_format(raising->scratch, "of other than 1 to %d images times classes", MOST_SUPPRESSIONS));
    Suppression job = prepare_suppression(builder, node);
    Value **parts = ARENA_ARRAY(raising->scratch, Value *, count);
    for (int64_t i = 0; i < count; i++)
        parts[i] = build_chosen(builder, &job, i / classes, i % classes);
    Value *triples = build_joined(builder, 0, (ValueList){parts, (int)count});
    return tflite_raise_to_formula(raising, build_cast(builder, triples, RABBET_INT64));
}

static const TfliteRaisingRule rules[] = {
    {"NonMaxSuppression", TFLITE_REALS, raise_suppression},
    {"NonZero", .raise = raise_nonzero},
    {"TopK", TFLITE_NUMBERS, raise_top},
    {"Unique", TFLITE_NUMBERS, raise_unique},
};

const TfliteRaisingFamily tflite_search_raisings = {rules, COUNT_OF(rules)};
