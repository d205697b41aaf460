// Ops that reduce or search along axes, over segments, or among boxes.
#include "formats/formulas/reductions.h"

#include "formats/formulas/suppression.h"
#include "formats/tflite/lower/families.h"

static Error *lower_reduction(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    return lower_to(lowering,
                    build_reduction(lowering->builder, tflite_core_op(lowering), x,
                                    lowering_input(lowering, 1), node_int(lowering->node, "keep_dims") != 0));
}

static Error *lower_cumsum(Lowering *lowering) {
    return lower_as(lowering, "CumSum");
}

static Error *lower_segments(Lowering *lowering) {
    Value *data = lowering_input(lowering, 0);
    Value *ids = lowering_input(lowering, 1);
    Value *count = node_is(lowering->node, "SEGMENT_SUM") ? NULL : lowering_input(lowering, 2);
    return lower_to(lowering,
                    build_segment_reduction(lowering->builder, tflite_core_op(lowering), data, ids, count));
}

// ---- Searches ----

static void set_indices(Lowering *lowering, int port, Value *indices) {
    if (port < lowering->output_count && lowering->node->outputs[port])
        lowering->outputs[port] = build_cast(lowering->builder, indices, tflite_output_dtype(lowering, port));
}

static Error *lower_extreme(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Value *axis = lowering_input(lowering, 1);
    set_indices(lowering, 0, build_index_of_extreme(lowering->builder, tflite_core_op(lowering), x, axis));
    return NULL;
}

static Error *lower_top(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Value *found[2];
    build_top(lowering->builder, x, lowering_input(lowering, 1), found);
    set_indices(lowering, 1, found[1]);
    return lower_to(lowering, found[0]);
}

static Error *lower_unique(Lowering *lowering) {
    Value *list = lowering_input(lowering, 0);
    TRY(require_rank(list, 1, "the input"));
    Value *found[3];
    build_distinct(lowering->builder, list, found);
    set_indices(lowering, 1, found[1]);
    return lower_to(lowering, found[0]);
}

static Error *lower_where(Lowering *lowering) {
    return lower_to(lowering, build_coordinates(lowering->builder, lowering_input(lowering, 0)));
}

// LiteRT also drops a box whose overlap equals the threshold, so the next float below takes its place.
static Error *lower_suppression(Lowering *lowering) {
    Builder *builder = lowering->builder;
    bool gives_scores = node_is(lowering->node, "NON_MAX_SUPPRESSION_V5");
    SuppressionRecipe recipe = {0};
    recipe.boxes = lowering_input(lowering, 0);
    recipe.scores = lowering_input(lowering, 1);
    recipe.most = lowering_input(lowering, 2);
    recipe.overlap_threshold = build_with_number(builder, "Mul", lowering_input(lowering, 3), 1 - 0x1p-24);
    recipe.score_threshold = lowering_input(lowering, 4);
    recipe.sigma = gives_scores ? lowering_input(lowering, 5) : NULL;
    TRY(require_rank(recipe.boxes, 2, "the boxes"));
    TRY(require_rank(recipe.scores, 1, "the scores"));
    // At a threshold of 0 the best box drops all others, even those that it does not touch.
    Value *is_lone = build_with_number(builder, "Equal", recipe.overlap_threshold, 0);
    recipe.padded_length = recipe.most;
    recipe.most =
        build(builder, "Where", is_lone, build_with_number(builder, "Min", recipe.most, 1), recipe.most);
    ChosenBoxes chosen = build_suppression(builder, &recipe);
    lowering_set_outputs(lowering, gives_scores ? VALUES(chosen.indices, chosen.scores, chosen.count)
                                                : VALUES(chosen.indices, chosen.count));
    return NULL;
}

static const TfliteRule rules[] = {
    {"ARG_MAX", lower_extreme, "ArgMax", AS_STORED},
    {"ARG_MIN", lower_extreme, "ArgMin", AS_STORED},
    {"CUMSUM", lower_cumsum},
    {"MEAN", lower_reduction, "ReduceMean"},
    {"NON_MAX_SUPPRESSION_V4", lower_suppression},
    {"NON_MAX_SUPPRESSION_V5", lower_suppression},
    {"REDUCE_ALL", lower_reduction, "ReduceMin"},
    {"REDUCE_ANY", lower_reduction, "ReduceMax"},
    {"REDUCE_MAX", lower_reduction, "ReduceMax", ON_COPIES},
    {"REDUCE_MIN", lower_reduction, "ReduceMin", ON_COPIES},
    {"REDUCE_PROD", lower_reduction, "ReduceProd"},
    {"SEGMENT_SUM", lower_segments, "add"},
    {"SUM", lower_reduction, "ReduceSum"},
    {"TOPK_V2", lower_top, .operands = AS_STORED},
    {"UNIQUE", lower_unique, .operands = AS_STORED},
    {"UNSORTED_SEGMENT_MAX", lower_segments, "max"},
    {"UNSORTED_SEGMENT_MIN", lower_segments, "min"},
    {"UNSORTED_SEGMENT_PROD", lower_segments, "mul"},
    {"UNSORTED_SEGMENT_SUM", lower_segments, "add"},
    {"WHERE", lower_where, .operands = AS_STORED},
};

const TfliteFamily tflite_reduction_lowerings = {"", rules, COUNT_OF(rules)};
