// RNN, GRU and LSTM.
#include "formats/formulas/recurrent.h"

#include <math.h>

#include "formats/onnx/raise/raising.h"

// ONNX Runtime lacks the layout with the batch first at every opset.
static Error *raise_time_major(Raising *raising) {
    Builder *builder = raising->builder;
    Node *node = raising->node;
    if (!node_int(node, "layout"))
        return NULL;
    Value **inputs = arena_copy(raising->scratch, node->inputs, node->input_count * sizeof(Value *));
    for (int slot = 0; slot < node->input_count; slot++) {
        if (inputs[slot] &&
            (slot == RECURRENT_INPUT || slot == RECURRENT_INITIAL_HIDDEN || slot == RECURRENT_INITIAL_CELL))
            inputs[slot] = build_permuted(builder, inputs[slot], INTS(1, 0, 2));
    }
    raising_drop(raising, "layout");
    Value **results = ARENA_ARRAY(raising->scratch, Value *, node->output_count);
    build_op(builder, node->op, node_attributes(node), (ValueList){inputs, node->input_count},
             node->output_count, results);
    for (int port = 0; port < node->output_count; port++)
        results[port] = build_permuted(builder, results[port], port == 0 ? INTS(2, 0, 1, 3) : INTS(1, 0, 2));
    return raise_to_all(raising, results);
}

// With gates and candidates within 1, a cell grows by at most 1 in a step.
static bool never_reaches_clip(const Node *node, const Recurrence *recurrence) {
    Dim steps = shape_dim(value_shape(node->inputs[RECURRENT_INPUT]), recurrence->is_batch_first);
    const Value *cell = node_input(node, RECURRENT_INITIAL_CELL);
    if (!dim_is_known(steps) || recurrence->activations[0][1].function != GATE_TANH ||
        (cell && !value_is_constant(cell)))
        return false;
    double room = recurrence->cell_clip - (double)steps;
    for (int64_t i = 0; cell && i < tensor_count(&cell->tensor); i++) {
        if (!(fabs(tensor_float(&cell->tensor, i)) <= room))
            return false;
    }
    return room >= 0;
}

// The form that build_recurrent_layer gives, which is where clipped cells come from.
static bool is_plain_layer(const Node *node, const Recurrence *recurrence) {
    const GateActivation *activations = recurrence->activations[0];
    GateFunction function = activations[1].function;
    return recurrence->directions == 1 && !recurrence->couples_gates && isinf(recurrence->clip) &&
           activations[0].function == GATE_SIGMOID && activations[2].function == function &&
           (function == GATE_TANH || function == GATE_RELU) && !node_input(node, RECURRENT_LENGTHS);
}

// NULL if it is omitted.
static Value *one_direction(Builder *builder, const Node *node, int slot, int axis) {
    Value *value = node_input(node, slot);
    return value ? build(builder, "Squeeze", value, build_size(builder, axis)) : NULL;
}

static Value *initial_state(Builder *builder, const Node *node, int slot, const RecurrentLayer *layer) {
    if (node_input(node, slot))
        return one_direction(builder, node, slot, layer->is_batch_first);
    ValueList sizes = VALUES(build_dim(builder, layer->input, !layer->is_batch_first),
                             build_dim(builder, layer->state_weights, 1));
    return build(builder, "Expand", build_scalar(builder, layer->input->tensor.dtype, 0),
                 build_joined(builder, 0, sizes));
}

static Error *expand_lstm(Raising *raising, const Recurrence *recurrence) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    int state_axis = recurrence->is_batch_first;
    RecurrentLayer layer = {
        .input = node->inputs[RECURRENT_INPUT],
        .input_weights = one_direction(builder, node, RECURRENT_INPUT_WEIGHTS, 0),
        .state_weights = one_direction(builder, node, RECURRENT_STATE_WEIGHTS, 0),
        .is_batch_first = recurrence->is_batch_first,
        .is_reversed = recurrence->ends_reversed,
        .activation = {recurrence->activations[0][1].function == GATE_TANH ? "Tanh" : "Relu"},
        .peepholes = one_direction(builder, node, RECURRENT_PEEPHOLES, 0),
        .cell_clip = recurrence->cell_clip,
    };
    layer.hidden = initial_state(builder, node, RECURRENT_INITIAL_HIDDEN, &layer);
    layer.cell = initial_state(builder, node, RECURRENT_INITIAL_CELL, &layer);
    if (node_input(node, RECURRENT_BIAS)) {
        Value *halves[2];
        build_gate_parts(builder, one_direction(builder, node, RECURRENT_BIAS, 0), COUNT_OF(halves), halves);
        layer.bias = build(builder, "Add", halves[0], halves[1]);
    }
    RecurrentResults steps = build_recurrent_steps(builder, &layer);
    Value *results[] = {steps.sequence, steps.hidden, steps.cell};
    for (int port = 0; port < COUNT_OF(results); port++)
        results[port] = build_unsqueezed(builder, results[port], state_axis + (port == 0));
    return raise_to_all(raising, results);
}

Error *raise_recurrent(Raising *raising) {
    Node *node = raising->node;
    Recurrence recurrence;
    TRY(recurrence_read(node, &recurrence));
    if (!isinf(recurrence.cell_clip)) {
        if (!is_plain_layer(node, &recurrence))
            return raising_refuse(raising, NEVER, "with cell_clip");
        if (!never_reaches_clip(node, &recurrence))
            return expand_lstm(raising, &recurrence);
    }
    raising_drop(raising, "cell_clip");
    // The specification has this as optional, but ONNX Runtime requires it.
    Dim hidden = shape_dim(value_shape(node->inputs[RECURRENT_STATE_WEIGHTS]), 2);
    if (dim_is_known(hidden))
        node_set_attribute(node, int_attribute("hidden_size", hidden));
    return raise_time_major(raising);
}
