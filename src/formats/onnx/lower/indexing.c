// Ops that write, find or pick elements by index or by value.
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

static Error *lower_scatter(Lowering *lowering) {
    return lower_as(lowering, "ScatterElements");
}

static Error *lower_top_attribute(Lowering *lowering) {
    REQUIRE(lowering_has(lowering, "k"), "the attribute k is missing");
    lowering_set_input(lowering, 1, build_size(lowering->builder, lowering_take_int(lowering, "k", 0)));
    return lower_as_is(lowering);
}

// The condition may be shorter or longer than the axis.
static Error *lower_compress(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *condition = lowering_input(lowering, 1);
    TRY(require_rank(condition, 1, "the condition"));
    if (!lowering_has(lowering, "axis"))
        x = build_flat(builder, x);
    int64_t given = lowering_take_int(lowering, "axis", 0);
    int axis = (int)CLAMP(given, INT32_MIN, INT32_MAX);
    condition = build_stretch(builder, condition, 0, NULL, build_dim(builder, x, axis));
    Value *chosen = build_without_axis(builder, build(builder, "NonZero", condition), 0);
    return lower_to(lowering, build_taken(builder, x, axis, chosen));
}

static const LoweringRule rules[] = {
    {"Scatter", 1, NEWEST, lower_scatter},
    {"ScatterElements", 1, NEWEST, lower_as_is},
    {"ScatterND", 1, NEWEST, lower_as_is},
    {"TensorScatter", 1, NEWEST, lower_as_is},
    {"OneHot", 1, NEWEST, lower_as_is},
    {"TopK", 1, 9, lower_top_attribute},
    {"TopK", 10, NEWEST, lower_as_is},
    {"Unique", 1, NEWEST, lower_as_is},
    {"NonZero", 1, NEWEST, lower_as_is},
    {"Compress", 1, NEWEST, lower_compress},
    {"NonMaxSuppression", 1, NEWEST, lower_as_is},
    {"ReverseSequence", 1, NEWEST, lower_as_is},
    {"TfIdfVectorizer", 1, NEWEST, lower_as_is},
};

const LoweringFamily indexing_lowerings = {"", rules, COUNT_OF(rules)};
