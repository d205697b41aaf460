// The two losses. Scores are [batch, classes, ...], and labels are [batch, ...].
#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

static Value *build_total(Builder *builder, Value *value) {
    return build_with(builder, "ReduceSum", ATTRIBUTES(int_attribute("keepdims", 0)), value);
}

static Error *lower_loss(Lowering *lowering, Value *log_probabilities) {
    Builder *builder = lowering->builder;
    DType dtype = log_probabilities->tensor.dtype;
    Value *labels = build_cast(builder, lowering_input(lowering, 1), RABBET_INT64);
    Value *class_weights = lowering_optional_input(lowering, 2);
    Value *is_ignored = NULL;
    if (lowering_has(lowering, "ignore_index")) {
        is_ignored = build(builder, "Equal", labels,
                           build_int(builder, lowering_take_int(lowering, "ignore_index", 0)));
        labels = build(builder, "Where", is_ignored, build_int(builder, 0), labels);
    }
    Value *picked = build_with(builder, "GatherElements", ATTRIBUTES(int_attribute("axis", 1)),
                               log_probabilities, build_unsqueezed(builder, labels, 1));
    Value *losses = build(builder, "Neg", build_without_axis(builder, picked, 1));
    Value *weights = class_weights ? build(builder, "Gather", class_weights, labels)
                                   : build_filled(builder, dtype, 1, build(builder, "Shape", labels));
    losses = build(builder, "Mul", losses, weights);
    if (is_ignored) {
        losses = build(builder, "Where", is_ignored, build_scalar(builder, dtype, 0), losses);
        weights = build(builder, "Where", is_ignored, build_scalar(builder, dtype, 0), weights);
    }
    enum { NONE, SUM, MEAN };
    int reduction =
        lowering_take_choice(lowering, "reduction", "mean", (const char *[]){"none", "sum", "mean", NULL});
    if (reduction == NONE)
        return lower_to(lowering, losses);
    Value *total = build_total(builder, losses);
    return lower_to(lowering,
                    reduction == SUM ? total : build(builder, "Div", total, build_total(builder, weights)));
}

static Error *lower_likelihood_loss(Lowering *lowering) {
    return lower_loss(lowering, lowering_input(lowering, 0));
}

static Error *lower_cross_entropy_loss(Lowering *lowering) {
    Value *scores = lowering_input(lowering, 0);
    Value *logarithms =
        build_with(lowering->builder, "LogSoftmax", ATTRIBUTES(int_attribute("axis", 1)), scores);
    if (lowering->output_count > 1)
        lowering->outputs[1] = logarithms;
    return lower_loss(lowering, logarithms);
}

static const LoweringRule rules[] = {
    {"NegativeLogLikelihoodLoss", 1, NEWEST, lower_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", 1, NEWEST, lower_cross_entropy_loss},
};

const LoweringFamily loss_lowerings = {"", rules, COUNT_OF(rules)};
