// The optimizers of ONNX's training domain. Their inputs are the learning rate, the step's number, and then
// lists of equal length: the tensors, their gradients, and each kind of state. The outputs lack the
// gradients.
#include "formats/onnx/lower/families.h"

enum { RATE, STEP, FIRST_TENSOR };

// One tensor's step.
typedef struct Update {
    Builder *builder;
    const Node *node;
    DType dtype;
    Value *rate;
    Value *step;
    Value *tensor;
    Value *gradient; // with the weight decay in it
    Value *state[2];
} Update;

static Value *number(const Update *update, double value) {
    return build_scalar(update->builder, update->dtype, value);
}

static Value *scaled(const Update *update, double factor, Value *value) {
    return build(update->builder, "Mul", number(update, factor), value);
}

static void descend(Update *update, Value *rate, Value *direction) {
    update->tensor =
        build(update->builder, "Sub", update->tensor, build(update->builder, "Mul", rate, direction));
}

static Value *over_root(const Update *update, Value *value, Value *squares) {
    Value *epsilon = number(update, node_float_or(update->node, "epsilon", 1e-6F));
    Value *root = build(update->builder, "Add", build(update->builder, "Sqrt", squares), epsilon);
    return build(update->builder, "Div", value, root);
}

static Value *after_first_step(const Update *update, Value *later, Value *first) {
    Value *is_later = build(update->builder, "Greater", update->step, number(update, 0));
    return build(update->builder, "Where", is_later, later, first);
}

static void adagrad(Update *update) {
    Builder *builder = update->builder;
    Value *decay = scaled(update, node_float(update->node, "decay_factor"), update->step);
    Value *rate = build(builder, "Div", update->rate, build(builder, "Add", number(update, 1), decay));
    update->state[0] =
        build(builder, "Add", update->state[0], build(builder, "Mul", update->gradient, update->gradient));
    descend(update, rate, over_root(update, update->gradient, update->state[0]));
}

static void momentum(Update *update) {
    Builder *builder = update->builder;
    double alpha = node_float(update->node, "alpha");
    Value *push = after_first_step(update, scaled(update, node_float(update->node, "beta"), update->gradient),
                                   update->gradient);
    Value *direction = update->state[0] =
        build(builder, "Add", scaled(update, alpha, update->state[0]), push);
    if (text_equal(node_string(update->node, "mode"), "nesterov"))
        direction = build(builder, "Add", update->gradient, scaled(update, alpha, direction));
    descend(update, update->rate, direction);
}

// Moves an average towards the sample, and returns what corrects its bias towards zero.
static Value *move_average(Update *update, int which, double keep, Value *sample) {
    Builder *builder = update->builder;
    update->state[which] =
        build(builder, "Add", scaled(update, keep, update->state[which]), scaled(update, 1 - keep, sample));
    return build(builder, "Sub", number(update, 1),
                 build(builder, "Pow", number(update, keep), update->step));
}

static void adam(Update *update) {
    Builder *builder = update->builder;
    Value *square = build(builder, "Mul", update->gradient, update->gradient);
    Value *first = move_average(update, 0, node_float_or(update->node, "alpha", 0.9F), update->gradient);
    Value *second = move_average(update, 1, node_float_or(update->node, "beta", 0.999F), square);
    Value *correction = build(builder, "Div", build(builder, "Sqrt", second), first);
    Value *rate = after_first_step(update, build(builder, "Mul", update->rate, correction), update->rate);
    descend(update, rate, over_root(update, update->state[0], update->state[1]));
    update->tensor = scaled(update, 1 - node_float(update->node, "norm_coefficient_post"), update->tensor);
}

static Error *lower_optimizer(Lowering *lowering, int state_count, void (*take_step)(Update *update)) {
    Builder *builder = lowering->builder;
    int count = lowering->node->output_count / (1 + state_count);
    REQUIRE(lowering->inputs.count == FIRST_TENSOR + count * (2 + state_count),
            "%d inputs do not go with %d outputs", lowering->inputs.count, lowering->node->output_count);
    for (int i = 0; i < count; i++) {
        Value *tensor = lowering_input(lowering, FIRST_TENSOR + i);
        Update update = {builder, lowering->node, tensor->tensor.dtype, .tensor = tensor};
        update.rate = build_cast(builder, lowering_input(lowering, RATE), update.dtype);
        update.step = build_cast(builder, lowering_input(lowering, STEP), update.dtype);
        update.gradient = build(builder, "Add", lowering_input(lowering, FIRST_TENSOR + count + i),
                                scaled(&update, node_float(lowering->node, "norm_coefficient"), tensor));
        for (int kind = 0; kind < state_count; kind++)
            update.state[kind] = lowering_input(lowering, FIRST_TENSOR + (2 + kind) * count + i);
        take_step(&update);
        lowering->outputs[i] = update.tensor;
        for (int kind = 0; kind < state_count; kind++)
            lowering->outputs[(1 + kind) * count + i] = update.state[kind];
    }
    return NULL;
}

static Error *lower_adagrad(Lowering *lowering) {
    return lower_optimizer(lowering, 1, adagrad);
}

static Error *lower_momentum(Lowering *lowering) {
    return lower_optimizer(lowering, 1, momentum);
}

static Error *lower_adam(Lowering *lowering) {
    return lower_optimizer(lowering, 2, adam);
}

static const LoweringRule rules[] = {
    {"Adagrad", 1, NEWEST, lower_adagrad},
    {"Adam", 1, NEWEST, lower_adam},
    {"Momentum", 1, NEWEST, lower_momentum},
};

const LoweringFamily optimizer_lowerings = {"ai.onnx.preview.training", rules, COUNT_OF(rules)};
