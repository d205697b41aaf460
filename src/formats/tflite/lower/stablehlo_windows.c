// StableHLO's gather, scatter and pad. The first two move a window of the operand for each tuple of indices,
// and both go by the places of its elements in the flattened operand.
#include "formats/formulas/arranging.h"
#include "formats/formulas/indexing.h"
#include "formats/lowering/regions.h"
#include "formats/tflite/lower/families.h"

typedef struct Windows {
    Value *operand;
    int rank;
    Value *tuples; // int64, along the last axis
    int batch_rank;
    Ints tuple_axes; // the operand's axis for each member of a tuple
    Ints unit_axes;  // of the operand, which the windows lack where they are stored
    int stored_rank;
    int64_t order[MAX_RANK]; // the stored axis for each batch axis, and then for each of a window's
} Windows;

static Error *find_mask(Ints axes, int rank, unsigned *out_mask) {
    Shape list;
    TRY(shape_from_dims(axes.items, axes.count, &list));
    return op_axis_mask(&list, rank, out_mask);
}

// The names are those of the options that hold the tuple axes, the unit axes and the stored window's axes.
static Error *read_windows(Lowering *lowering, const char *const names[3], Windows *windows) {
    Builder *builder = lowering->builder;
    const Node *node = lowering->node;
    *windows = (Windows){.operand = lowering_input(lowering, 0),
                         .tuple_axes = node_ints(node, names[0]),
                         .unit_axes = node_ints(node, names[1])};
    windows->rank = known_rank(builder, windows->operand);
    Value *tuples = build_cast(builder, lowering_input(lowering, 1), RABBET_INT64);
    if (node_int(node, "index_vector_dim") == known_rank(builder, tuples))
        tuples = build_unsqueezed(builder, tuples, -1);
    int along = known_axis(builder, node_int(node, "index_vector_dim"), known_rank(builder, tuples));
    TRY(builder_take_error(builder));
    windows->batch_rank = value_rank(tuples) - 1;
    windows->tuples = build_axis_moved(builder, tuples, along, windows->batch_rank);
    TRY(shape_check_rank(windows->batch_rank + windows->rank));
    Ints window_axes = node_ints(node, names[2]);
    REQUIRE(window_axes.count + windows->unit_axes.count == windows->rank,
            "%s and %s must have %d entries together", names[1], names[2], windows->rank);
    windows->stored_rank = windows->batch_rank + window_axes.count;
    unsigned mask = 0;
    TRY(find_mask(windows->tuple_axes, windows->rank, &mask));
    TRY(find_mask(windows->unit_axes, windows->rank, &mask));
    TRY(find_mask(window_axes, windows->stored_rank, &mask));
    for (int axis = 0, batch = 0, window = windows->batch_rank; axis < windows->stored_rank; axis++)
        windows->order[mask >> axis & 1 ? window++ : batch++] = axis;
    return NULL;
}

// Where each window begins along an axis of the operand.
static Value *build_starts(Builder *builder, const Windows *windows, int axis) {
    for (int member = 0; member < windows->tuple_axes.count; member++) {
        if (windows->tuple_axes.items[member] == axis)
            return build_taken(builder, windows->tuples, -1, build_int(builder, member));
    }
    return build_zeros(builder, RABBET_INT64, build_dims(builder, windows->tuples, 0, -1));
}

// The batch axes, and then all of the operand's. With `out_is_inside` the windows may stick out; without,
// they are moved until they fit.
static Value *build_places(Builder *builder, const Windows *windows, Value *sizes, Value **out_is_inside) {
    Value *places = build_int(builder, 0);
    Value *is_inside = build_scalar(builder, RABBET_BOOL, true);
    for (int axis = 0; axis < windows->rank; axis++) {
        Value *room = build_lone(builder, build_dim(builder, windows->operand, axis));
        Value *size = build_member(builder, sizes, axis);
        Value *starts = build_starts(builder, windows, axis);
        if (!out_is_inside)
            starts = build(builder, "Min", build_with_number(builder, "Max", starts, 0),
                           build(builder, "Sub", room, build_lone(builder, size)));
        Value *line =
            build_with_trailing_axes(builder, build_counting(builder, size), windows->rank - 1 - axis);
        Value *along = build(builder, "Add", build_with_trailing_axes(builder, starts, windows->rank), line);
        places = build(builder, "Add", build(builder, "Mul", places, room), along);
        Value *fits = build(builder, "And", build_with_number(builder, "Greater", along, -1),
                            build(builder, "Less", along, room));
        is_inside = build(builder, "And", is_inside, fits);
    }
    if (out_is_inside)
        *out_is_inside = is_inside;
    return places;
}

// Squeeze or Unsqueeze.
static Value *change_unit_axes(Builder *builder, const char *op_name, const Windows *windows, Value *value) {
    Value *axes =
        build_with_number(builder, "Add", build_ints(builder, windows->unit_axes), windows->batch_rank);
    return windows->unit_axes.count > 0 ? build(builder, op_name, value, axes) : value;
}

static Error *lower_gather(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Windows windows;
    TRY(read_windows(lowering, (const char *[]){"start_index_map", "collapsed_slice_dims", "offset_dims"},
                     &windows));
    Value *places =
        build_places(builder, &windows, build_ints(builder, node_ints(lowering->node, "slice_sizes")), NULL);
    Value *picked = build(builder, "Gather", build_flat(builder, windows.operand),
                          change_unit_axes(builder, "Squeeze", &windows, places));
    int64_t inverse[MAX_RANK];
    for (int axis = 0; axis < windows.stored_rank; axis++)
        inverse[windows.order[axis]] = axis;
    return lower_to(lowering, build_permuted(builder, picked, (Ints){inverse, windows.stored_rank}));
}

static Error *find_reduction(Lowering *lowering, const char **out_reduction) {
    static const char *const reductions[][2] = {{"STABLEHLO_ADD", "add"},
                                                {"STABLEHLO_MULTIPLY", "mul"},
                                                {"STABLEHLO_MAXIMUM", "max"},
                                                {"STABLEHLO_MINIMUM", "min"}};
    const Graph *update = NULL;
    TRY(lowering_take_graph(lowering, "update_computation_subgraph_index", &update));
    *out_reduction = update->first ? NULL : "none";
    for (int i = 0; i < COUNT_OF(reductions) && update->first == update->last; i++) {
        if (node_is(update->first, reductions[i][0]))
            *out_reduction = reductions[i][1];
    }
    return *out_reduction ? NULL
                          : error_unsupported("an update must be one sum, product, maximum or minimum");
}

// What falls outside goes to a spare element at the end.
static Error *lower_scatter(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const char *reduction = NULL;
    Windows windows;
    TRY(find_reduction(lowering, &reduction));
    TRY(read_windows(
        lowering,
        (const char *[]){"scatter_dims_to_operand_dims", "inserted_window_dims", "update_window_dims"},
        &windows));
    Value *updates =
        build_permuted(builder, lowering_input(lowering, 2), (Ints){windows.order, windows.stored_rank});
    updates = change_unit_axes(builder, "Unsqueeze", &windows, updates);
    Value *is_inside = NULL;
    Value *places = build_places(builder, &windows,
                                 build_dims(builder, updates, windows.batch_rank, MAX_RANK), &is_inside);
    places = build(builder, "Where", is_inside, places, build(builder, "Size", windows.operand));
    Value *flat =
        build(builder, "Pad", build_flat(builder, windows.operand), build_ints(builder, INTS(0, 1)));
    flat = build_scatter_tuples(builder, flat, build_unsqueezed(builder, build_flat(builder, places), 1),
                                build_flat(builder, updates), reduction);
    flat = build_stretch(builder, flat, 0, NULL, build_size(builder, -1));
    return lower_to(lowering,
                    build_reshaped(builder, flat, VALUES(build(builder, "Shape", windows.operand))));
}

static Error *lower_pad(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const Node *node = lowering->node;
    Value *fill = build_lone(builder, lowering_input(lowering, 1));
    Value *gaps = build_ints(builder, node_ints(node, "interior_padding"));
    Value *x =
        build_spread(builder, lowering_input(lowering, 0), build_with_number(builder, "Add", gaps, 1), fill);
    Value *pads = build_joined(builder, 0,
                               VALUES(build_ints(builder, node_ints(node, "edge_padding_low")),
                                      build_ints(builder, node_ints(node, "edge_padding_high"))));
    return lower_to(lowering, build(builder, "Pad", x, pads, fill));
}

static const TfliteRule rules[] = {
    {"STABLEHLO_GATHER", lower_gather, .operands = AS_STORED},
    {"STABLEHLO_PAD", lower_pad, .operands = AS_STORED},
    {"STABLEHLO_SCATTER", lower_scatter, .operands = AS_STORED},
};

const TfliteFamily tflite_stablehlo_window_lowerings = {"", rules, COUNT_OF(rules)};
