// Softmax and the normalizations. Those along rows have a kernel that keeps the row in registers, and those
// over channels are made of reductions.
#include "ops/operators.h"

enum { BLOCK_THREADS = 128, LARGEST_TEAM = 1024, MOST_KEPT = 32 };

typedef struct Rows {
    int64_t length;
    int64_t inner;
    bool is_softmax;
    bool is_logarithmic;
    bool centers;
    float epsilon;
} Rows;

static void finish_rows(Planner *planner, Term *tail, Tensor destination) {
    const Rows *rows = tail->head->work;
    const Term *input = tail->head->source;
    int64_t count = shape_count(&input->shape) / rows->length;
    int lanes = writer_lanes(tail, &destination, reader_lanes(input, rows->inner == 1 ? rows->length : 1));
    int64_t team = WARP;
    while (team < LARGEST_TEAM && team * MOST_KEPT < rows->length)
        team *= 2;
    int64_t threads = team == WARP ? BLOCK_THREADS : team;

    Source source = source_begin(planner);
    source_constant(&source, "TEAM", team);
    source_constant(&source, "RUNS",
                    rows->length <= team * MOST_KEPT ? divide_up(rows->length, team * lanes) : 0);
    source_constant(&source, "ALONG_ROWS", rows->inner == 1);
    source_constant(&source, "IS_LOGARITHMIC", rows->is_logarithmic);
    source_constant(&source, "CENTERS", rows->centers);
    source_define(&source, "EPSILON", float_text(planner->arena, rows->epsilon));
    source_size(&source, "rows", count);
    source_size(&source, "length", rows->length);
    source_size(&source, "inner", rows->inner);
    source_reader(&source, "read_input", input, lanes);
    source_writer(&source, tail, &destination, lanes);
    Grid grid = {divide_up(count, threads / team), threads, team / WARP * (int64_t)sizeof(float)};
    add_kernel_step(planner, tail, rows->is_softmax ? "softmax" : "normalize",
                    source_finish(&source, rows->is_softmax ? "softmax.cu" : "normalize.cu", grid));
}

static Term *over_rows(Planner *planner, Term *input, Rows rows) {
    return reading_head(planner, without_head(planner, input), input->shape, finish_rows,
                        arena_copy(planner->arena, &rows, sizeof rows));
}

Term *softmax(Planner *planner, Term *term, int axis, bool is_logarithmic) {
    const Shape *shape = &term->shape;
    return over_rows(
        planner, term,
        (Rows){shape->dims[axis], shape_product(shape, axis + 1, shape->rank), true, is_logarithmic});
}

static void plan_softmax(Planner *planner) {
    Term *input = input_term(planner, 0);
    int axis = axis_from_front(node_int(planner->node, "axis"), input->shape.rank);
    define_result(planner, 0, softmax(planner, input, axis, node_is(planner->node, "LogSoftmax")));
}

static void plan_layer_norm(Planner *planner) {
    const Node *node = planner->node;
    Term *input = input_term(planner, 0);
    int rank = input->shape.rank;
    Rows rows = {shape_product(&input->shape, axis_from_front(node_int(node, "axis"), rank), rank), 1,
                 .centers = node_is(node, "LayerNormalization"), .epsilon = node_float(node, "epsilon", 0)};
    Term *term = over_rows(planner, input, rows);
    // Normalized numbers are in any type's range, and products are what read them.
    term->dtype = result_dtype(planner);
    term->is_narrow = term->dtype == RABBET_FLOAT32;
    term = APPLY(planner, "Mul", term, input_term(planner, 1));
    define_result(planner, 0,
                  input_term(planner, 2) ? APPLY(planner, "Add", term, input_term(planner, 2)) : term);
}

// ---- Over channels ----

static int channel_axis(const Planner *planner, const Shape *shape) {
    return node_int(planner->node, "channels_last") || shape->rank < 2 ? shape->rank - 1 : 1;
}

// An operand with a number for each channel, shaped to broadcast against the input.
static Term *per_channel(Planner *planner, int slot) {
    const Shape *input = &input_term(planner, 0)->shape;
    Shape shape = {input->rank - channel_axis(planner, input), {input_length(planner, slot)}};
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    return leaf(planner, settle_reshaped(planner, input_term(planner, slot), shape));
}

static Term *deviation(Planner *planner, Term *variance) {
    return APPLY(planner, "Sqrt",
                 APPLY(planner, "Add", variance, literal(planner, node_float(planner->node, "epsilon", 0))));
}

static void plan_batch_norm(Planner *planner) {
    enum { SCALE = 1, BIAS, MEAN, VARIANCE };
    Term *factor = APPLY(planner, "Div", per_channel(planner, SCALE),
                         deviation(planner, per_channel(planner, VARIANCE)));
    factor->dtype = RABBET_FLOAT32;
    Term *centered = APPLY(planner, "Sub", input_term(planner, 0), per_channel(planner, MEAN));
    Term *scaled = APPLY(planner, "Mul", centered, leaf(planner, settle(planner, factor)));
    define_result(planner, 0, APPLY(planner, "Add", scaled, per_channel(planner, BIAS)));
}

static const char *refuse_batch_norm(const Node *node) {
    return node_int(node, "training_mode") ? "the GPU does not train" : NULL;
}

static Term *keep_exactly(Planner *planner, Term *statistic) {
    statistic->dtype = RABBET_FLOAT32;
    return leaf(planner, settle_plain(planner, statistic, RABBET_FLOAT32));
}

static void plan_group_norm(Planner *planner) {
    Term *input = input_term(planner, 0);
    const Shape *shape = &input->shape;
    int axis = channel_axis(planner, shape);
    int64_t groups = node_item(planner->node, "num_groups", 0, shape->dims[axis]);
    int64_t positions = shape_count(shape) / shape->dims[0] / shape->dims[axis];
    int64_t members = shape->dims[axis] / groups;
    Shape grouped = axis == 1 ? SHAPE(shape->dims[0], 1, groups, members * positions)
                              : SHAPE(shape->dims[0], positions, groups, members);
    Shape statistics = SHAPE(shape->dims[0], 1, groups, 1);
    unsigned axes = 1U << 1 | 1U << 3;

    Term *x = leaf(planner, settle_reshaped(planner, input, grouped));
    Term *mean = keep_exactly(planner, reduce_mean(planner, x, axes, statistics));
    // With the groups in front, the squares are summed as they are computed.
    Term *turned = APPLY(planner, "Sub", leaf(planner, tensor_swap(x->tensor, 1, 2)),
                         leaf(planner, tensor_swap(mean->tensor, 1, 2)));
    Term *variance = reduce_mean(planner, APPLY(planner, "square", turned), 1U << 2 | 1U << 3, statistics);
    Term *spread = keep_exactly(planner, deviation(planner, variance));
    Term *normal = APPLY(planner, "Div", APPLY(planner, "Sub", x, mean), spread);
    Term *scaled = APPLY(planner, "Mul", leaf(planner, settle_reshaped(planner, normal, *shape)),
                         per_channel(planner, 1));
    define_result(planner, 0, APPLY(planner, "Add", scaled, per_channel(planner, 2)));
}

const Operator normalization_operators[] = {
    {"BatchNormalization", plan_batch_norm, refuse_batch_norm},
    {"GroupNormalization", plan_group_norm},
    {"InstanceNormalization", plan_group_norm},
    {"LayerNormalization", plan_layer_norm},
    {"LogSoftmax", plan_softmax},
    {"RMSNormalization", plan_layer_norm},
    {"Softmax", plan_softmax},
    {0},
};
