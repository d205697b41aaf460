#include "formats/formulas/suppression.h"

#include "formats/lowering/shaping.h"

// The Reshape tells the length, where that is a constant.
static Value *build_padded_list(Builder *builder, Value *list, Value *length) {
    length = build_size_from(builder, length);
    return build_reshaped(builder, build_padded_to(builder, list, length), VALUES(length));
}

ChosenBoxes build_suppression(Builder *builder, const SuppressionRecipe *recipe) {
    bool is_soft = recipe->sigma && !value_is_all(recipe->sigma, 0);
    Value *most = build_size_from(builder, recipe->most);
    Value *boxes = build_unsqueezed(builder, recipe->boxes, 0);
    Value *scores = build(builder, "Unsqueeze", recipe->scores, build_ints(builder, INTS(0, 1)));
    Value *found[2];
    build_node(builder, is_soft ? "SoftNonMaxSuppression" : "NonMaxSuppression", NO_ATTRIBUTES,
               VALUES(boxes, scores, most, recipe->overlap_threshold, recipe->score_threshold,
                      is_soft ? recipe->sigma : NULL),
               is_soft ? 2 : 1, found);
    Value *indices = build_taken(builder, found[0], 1, build_int(builder, 2));
    ChosenBoxes chosen;
    chosen.indices = build_cast(builder, indices, RABBET_INT32);
    chosen.scores = is_soft ? found[1] : build(builder, "Gather", recipe->scores, indices);
    chosen.count = build_cast(builder, build(builder, "Size", indices), RABBET_INT32);
    if (recipe->padded_length) {
        chosen.indices = build_padded_list(builder, chosen.indices, recipe->padded_length);
        chosen.scores = build_padded_list(builder, chosen.scores, recipe->padded_length);
    }
    return chosen;
}
