// Non-maximum suppression, of one list of boxes or of a batch with many classes.
#include "formats/formulas/suppression.h"

#include <math.h>

#include "formats/formulas/reductions.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

// Each version adds an input or an output to the one before.
static Error *lower_suppression(Lowering *lowering) {
    Builder *builder = lowering->builder;
    SuppressionRecipe recipe = {0};
    recipe.boxes = lowering_input(lowering, 0);
    recipe.scores = lowering_input(lowering, 1);
    recipe.most = lowering_input(lowering, 2);
    recipe.overlap_threshold = lowering_optional_input(lowering, 3);
    recipe.score_threshold = lowering_optional_input(lowering, 4);
    recipe.sigma = lowering_optional_input(lowering, 5);
    TRY(require_rank(recipe.boxes, 2, "the boxes"));
    TRY(require_rank(recipe.scores, 1, "the scores"));
    if (!recipe.overlap_threshold)
        recipe.overlap_threshold =
            build_scalar(builder, RABBET_FLOAT32, lowering_take_float(lowering, "iou_threshold", 0.5F));
    if (!recipe.score_threshold)
        recipe.score_threshold = build_scalar(builder, RABBET_FLOAT32, -INFINITY);
    // Where scores decay, no overlap drops a box outright.
    if (recipe.sigma) {
        Value *whole = build_scalar(builder, recipe.overlap_threshold->tensor.dtype, 1);
        recipe.overlap_threshold =
            build(builder, "Where", build_with_number(builder, "Greater", recipe.sigma, 0), whole,
                  recipe.overlap_threshold);
    }
    if (lowering_take_int(lowering, "pad_to_max_output_size", false))
        recipe.padded_length = recipe.most;
    ChosenBoxes chosen = build_suppression(builder, &recipe);
    lowering_set_outputs(lowering, recipe.sigma ? VALUES(chosen.indices, chosen.scores, chosen.count)
                                                : VALUES(chosen.indices, chosen.count));
    return NULL;
}

// ---- All classes of a batch ----

enum { BOXES, SCORES, MOST_PER_CLASS, MOST_IN_ALL, OVERLAP_THRESHOLD, SCORE_THRESHOLD };

// The boxes that have won within their classes, in lists for the whole batch.
typedef struct Winners {
    Value *images;
    Value *classes;
    Value *boxes;
    Value *scores;
} Winners;

static Value *build_column(Builder *builder, Value *matrix, int column) {
    return build_taken(builder, matrix, 1, build_int(builder, column));
}

static Value *build_lengthened(Builder *builder, Value *list, Value *added_count, double fill) {
    Value *first = build_size(builder, 0);
    return build(builder, "Pad", list, build_joined(builder, 0, VALUES(first, added_count)),
                 build_scalar(builder, list->tensor.dtype, fill), first);
}

// An image has one set of boxes, or one for each class. Each set is an image of its own to the core's op. So
// many spare entries follow, which belong to no image.
static Winners choose_within_classes(Lowering *lowering, Value *spare_count) {
    Builder *builder = lowering->builder;
    Value *boxes = build_permuted(builder, lowering_input(lowering, BOXES), INTS(0, 2, 1, 3));
    Value *scores = build_permuted(builder, lowering_input(lowering, SCORES), INTS(0, 2, 1));
    Value *sets = build_dim(builder, boxes, 1);
    Value *all_sets = build(builder, "Mul", build_dim(builder, boxes, 0), sets);
    Value *classes_per_set = build(builder, "Div", build_dim(builder, scores, 1), sets);
    boxes = build_reshaped(builder, boxes, VALUES(all_sets, build_dims(builder, boxes, 2, 4)));
    scores =
        build_reshaped(builder, scores, VALUES(all_sets, classes_per_set, build_dim(builder, scores, 2)));
    Value *chosen =
        build(builder, "NonMaxSuppression", boxes, scores, list_input(lowering, MOST_PER_CLASS),
              lowering_input(lowering, OVERLAP_THRESHOLD), lowering_input(lowering, SCORE_THRESHOLD));
    Value *set = build_column(builder, chosen, 0);
    Value *classes =
        build(builder, "Add", build(builder, "Mod", set, sets), build_column(builder, chosen, 1));
    Value *places = build_taken(builder, chosen, 1, build_ints(builder, INTS(0, 2)));
    Winners winners;
    winners.images = build_lengthened(builder, build(builder, "Div", set, sets), spare_count, -1);
    winners.classes = build_lengthened(builder, classes, spare_count, 0);
    winners.boxes = build_lengthened(builder, build(builder, "GatherND", boxes, places), spare_count, 0);
    winners.scores = build_lengthened(builder, build(builder, "GatherND", scores, chosen), spare_count, 0);
    return winners;
}

static Value *count_places(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *most = list_input(lowering, MOST_IN_ALL);
    if (!lowering_take_int(lowering, "pad_per_class", false))
        return most;
    Value *classes = build_dim(builder, lowering_input(lowering, SCORES), 2);
    return build(builder, "Min", most, build(builder, "Mul", classes, list_input(lowering, MOST_PER_CLASS)));
}

static Error *lower_combined_suppression(Lowering *lowering) {
    Builder *builder = lowering->builder;
    TRY(require_rank(lowering_input(lowering, BOXES), 4, "the boxes"));
    TRY(require_rank(lowering_input(lowering, SCORES), 3, "the scores"));
    Value *places = count_places(lowering);
    Winners winners = choose_within_classes(lowering, places);
    Value *images = build_counting(builder, build_dim(builder, lowering_input(lowering, BOXES), 0));
    Value *is_own = build(builder, "Equal", build_unsqueezed(builder, images, 1), winners.images);
    Value *nothing = build_scalar(builder, RABBET_FLOAT32, -INFINITY);
    Value *top[2];
    build_top(builder, build(builder, "Where", is_own, winners.scores, nothing), places, top);

    Value *is_real = build(builder, "Greater", top[0], nothing);
    Value *zero = build_scalar(builder, RABBET_FLOAT32, 0);
    Value *boxes = build(builder, "Gather", winners.boxes, top[1]);
    if (lowering_take_int(lowering, "clip_boxes", true))
        boxes = build(builder, "Clip", boxes, zero, build_scalar(builder, RABBET_FLOAT32, 1));
    Value *classes = build_cast(builder, build(builder, "Gather", winners.classes, top[1]), RABBET_FLOAT32);
    Value *results[4];
    results[0] = build(builder, "Where", build_unsqueezed(builder, is_real, 2), boxes, zero);
    results[1] = build(builder, "Where", is_real, top[0], zero);
    results[2] = build(builder, "Where", is_real, classes, zero);
    results[3] = build_reduction(builder, "ReduceSum", build_cast(builder, is_real, RABBET_INT32),
                                 build_size(builder, 1), false);
    lowering_set_outputs(lowering, (ValueList){results, COUNT_OF(results)});
    return NULL;
}

static const TensorflowRule rules[] = {
    {"CombinedNonMaxSuppression", lower_combined_suppression},
    {"NonMaxSuppression", lower_suppression},
    {"NonMaxSuppressionV2", lower_suppression},
    {"NonMaxSuppressionV3", lower_suppression},
    {"NonMaxSuppressionV4", lower_suppression},
    {"NonMaxSuppressionV5", lower_suppression},
};

const TensorflowFamily tensorflow_suppression_lowerings = {rules, COUNT_OF(rules)};
