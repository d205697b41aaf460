#include "quantize/probes.h"

#include "graph/copy.h"
#include "ops/builder.h"

typedef struct Probe {
    Op op;
    void (*watch)(void *subject, const Tensor *tensor);
    void *subject;
} Probe;

static Error *run_probe(const OpCall *call) {
    const Probe *probe = call->node->op->detail;
    probe->watch(probe->subject, call->inputs[0]);
    memcpy(call->outputs[0]->data, call->inputs[0]->data, tensor_bytes(call->inputs[0]));
    return NULL;
}

static void watch_range(void *subject, const Tensor *tensor) {
    Activation *activation = subject;
    statistics_add(&activation->statistics, tensor->data, tensor_count(tensor));
    outliers_watch(&activation->outliers, tensor->data, tensor_count(tensor));
}

static void watch_means(void *subject, const Tensor *tensor) {
    Unit *layer = subject;
    const Shape *shape = &tensor->shape;
    bool is_planar = !node_int_or(layer->node, "channels_last", true);
    int64_t plane = is_planar ? shape_product(shape, 2, shape->rank) : 1;
    int64_t outer_count = tensor_count(tensor) / plane / layer->input_channels;
    const float *reals = tensor->data;
    for (int64_t outer = 0; outer < outer_count; outer++) {
        for (int64_t channel = 0; channel < layer->input_channels; channel++) {
            double sum = 0;
            for (int64_t i = 0; i < plane; i++)
                sum += *reals++;
            layer->input_sums[channel] += sum;
        }
    }
    layer->summed_count += outer_count * plane;
}

// It passes its input on, so that it is no dead code. No pass knows it, and none merges it with another.
static Value *build_probe(Builder *builder, Value *value, Probe wanted) {
    Probe *probe = arena_copy(builder->graph->arena, &wanted, sizeof wanted);
    probe->op = (Op){"Probe", 1, 1, .traits = OP_RANDOM, .run = run_probe, .detail = probe};
    Value *result = NULL;
    build_op(builder, &probe->op, NO_ATTRIBUTES, VALUES(value), 1, &result);
    return result;
}

Error *probes_build(const Survey *survey, Graph *root) {
    Map copies = graph_copy(survey->graph, root, root->arena);
    for (int i = 0; i < survey->activations.count; i++) {
        Activation *activation = survey->activations.items[i];
        if (activation->leader)
            continue;
        Value *value = map_get_address(&copies, activation->value);
        Builder builder = builder_after(value);
        Value *probed = build_probe(&builder, value, (Probe){.watch = watch_range, .subject = activation});
        TRY(builder_take_error(&builder));
        value_replace(value, probed);
        node_set_input(probed->producer, 0, value);
    }
    for (int i = 0; i < survey->units.count; i++) {
        Unit *unit = survey->units.items[i];
        if (!unit->input_sums)
            continue;
        Node *layer = map_get_address(&copies, unit->node);
        Builder builder = {layer->graph, layer};
        Probe probe = {.watch = watch_means, .subject = unit};
        node_set_input(layer, LAYER_INPUT, build_probe(&builder, layer->inputs[LAYER_INPUT], probe));
        TRY(builder_take_error(&builder));
    }
    return NULL;
}
