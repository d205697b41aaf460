// RNN, GRU and LSTM.
#include <math.h>

#include "formats/onnx/raise/raising.h"
#include "ops/recurrent.h"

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
    if (!dim_is_known(steps) || (cell && !value_is_constant(cell)))
        return false;
    for (int direction = 0; direction < recurrence->directions; direction++) {
        const GateActivation *activations = recurrence->activations[direction];
        if (activations[0].function != GATE_SIGMOID || activations[1].function != GATE_TANH)
            return false;
    }
    double room = recurrence->cell_clip - (double)steps;
    for (int64_t i = 0; cell && i < tensor_count(&cell->tensor); i++) {
        if (!(fabs(tensor_float(&cell->tensor, i)) <= room))
            return false;
    }
    return room >= 0;
}

Error *raise_recurrent(Raising *raising) {
    Node *node = raising->node;
    Recurrence recurrence;
    TRY(recurrence_read(node, &recurrence));
    if (!isinf(recurrence.cell_clip) && !never_reaches_clip(node, &recurrence)) {
        raising_expand(raising, expand_recurrent);
        return NULL;
    }
    raising_drop(raising, "cell_clip");
    // The specification has this as optional, but ONNX Runtime requires it.
    Dim hidden = shape_dim(value_shape(node->inputs[RECURRENT_STATE_WEIGHTS]), 2);
    if (dim_is_known(hidden))
        node_set_attribute(node, int_attribute("hidden_size", hidden));
    return raise_time_major(raising);
}
