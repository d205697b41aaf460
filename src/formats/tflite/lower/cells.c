#include "formats/tflite/lower/cells.h"

// ---- Operands ----

float cell_scale(const Lowering *lowering, int slot) {
    const Quantization *quantization = tflite_quantization(node_input(lowering->node, slot));
    return quantization ? quantization->scales.items[0] : 1;
}

Value *cell_weights(Lowering *lowering, int slot) {
    Builder *builder = lowering->builder;
    Value *stored = lowering_input(lowering, slot);
    const Value *declared = node_input(lowering->node, slot);
    if (!tflite_is_quantized(declared))
        return build_cast(builder, stored, RABBET_FLOAT32);
    if (tflite_quantization(declared)->scales.count > 1)
        return tflite_real_input(lowering, slot);
    // Old files call their signed weights uint8.
    if (stored->tensor.dtype == RABBET_UINT8)
        stored = build_cast(builder, stored, RABBET_INT8);
    Value *steps = build_cast(builder, stored, RABBET_FLOAT32);
    return build_with_number(builder, "Mul", steps, cell_scale(lowering, slot));
}

Value *cell_bias(Lowering *lowering, int slot, float scale, Value *weights) {
    Builder *builder = lowering->builder;
    Value *stored = lowering_optional_input(lowering, slot);
    if (!stored)
        return build(builder, "ConstantOfShape", build_dim(builder, weights, 0));
    Value *bias = build_cast(builder, stored, RABBET_FLOAT32);
    bias = build_reshaped(builder, bias, VALUES(build_dim(builder, weights, 0)));
    return dtype_is_float(stored->tensor.dtype) ? bias : build_with_number(builder, "Mul", bias, scale);
}

RowRounding cell_rounding(const Lowering *lowering, int slot) {
    const Node *node = lowering->node;
    if (!tflite_is_quantized(node_input(node, slot)) || tflite_is_quantized(node_input(node, 0)))
        return ROWS_EXACT;
    return node_int(node, "asymmetric_quantize_inputs") ? ROWS_ASYMMETRIC : ROWS_SYMMETRIC;
}

// ---- States ----

Value *cell_read_state(Lowering *lowering, int slot) {
    return tflite_as_reals(lowering->builder, tflite_read_state(lowering, slot),
                           node_input(lowering->node, slot));
}

Value *cell_write_state(Lowering *lowering, int slot, Value *reals) {
    Builder *builder = lowering->builder;
    Value *stored = tflite_as_stored(builder, reals, node_input(lowering->node, slot));
    Value *shape = build(builder, "Shape", tflite_read_state(lowering, slot));
    tflite_write_state(lowering, slot, build_reshaped(builder, stored, VALUES(shape)));
    return stored;
}

// A file may give a state any shape that has the right number of elements.
static void read_states(Lowering *lowering, const CellForm *form, int slot, RecurrentLayer *layer) {
    Builder *builder = lowering->builder;
    Value *batch = build_dim(builder, layer->input, !layer->is_batch_first);
    Value *width = build_dim(builder, layer->state_weights, 1);
    layer->hidden = build_reshaped(builder, cell_read_state(lowering, slot), VALUES(batch, width));
    if (form->kind != CELL_LSTM)
        return;
    Value *units = build_with_number(builder, "Div", build_dim(builder, layer->state_weights, 0), LSTM_GATES);
    layer->cell = build_reshaped(builder, cell_read_state(lowering, slot + 1), VALUES(batch, units));
}

// ---- Directions ----

typedef struct Walk {
    const CellSlots *slots;
    Value *input;
    Value *auxiliary; // NULL unless the slots have weights for it
    bool is_batch_first;
    bool is_reversed;
} Walk;

static CellActivation read_activation(const Node *node) {
    int64_t code = node_int(node, "fused_activation_function");
    return (CellActivation){code == FUSED_TANH   ? "Tanh"
                            : code == FUSED_RELU ? "Relu"
                                                 : NULL,
                            tflite_activate, code};
}

// Gives the sequence as the file stores it.
static Error *lower_walk(Lowering *lowering, const CellForm *form, const Walk *walk, Value **out_sequence) {
    Builder *builder = lowering->builder;
    TRY(require_rank(walk->input, 3, "the input"));
    RowRounding rounding = cell_rounding(lowering, walk->slots->weights + form->typical_weights);
    RecurrentLayer layer = {
        .input = build_rounded_rows(builder, walk->input, rounding),
        .is_batch_first = walk->is_batch_first,
        .is_reversed = walk->is_reversed,
        .activation = read_activation(lowering->node),
    };
    Value *auxiliary_weights = NULL;
    TRY(form->read(lowering, walk->slots, &layer, &auxiliary_weights));
    if (walk->auxiliary) {
        Value *auxiliary = build_rounded_rows(builder, walk->auxiliary, rounding);
        layer.input = build_joined(builder, 2, VALUES(layer.input, auxiliary));
        layer.input_weights = build_joined(builder, 1, VALUES(layer.input_weights, auxiliary_weights));
    }
    int state = walk->slots->state;
    read_states(lowering, form, state, &layer);
    RecurrentResults results = build_recurrent_layer(builder, &layer);
    cell_write_state(lowering, state, results.hidden);
    if (layer.cell)
        cell_write_state(lowering, state + 1, results.cell);
    // The output is a copy of the hidden state, whatever its own scale says.
    *out_sequence = tflite_as_stored(builder, results.sequence, node_input(lowering->node, state));
    return builder_take_error(builder);
}

static Value *read_input(Lowering *lowering) {
    Value *input = tflite_real_input(lowering, 0);
    return input ? input : lowering_input(lowering, 0);
}

Error *lower_cell_step(Lowering *lowering, const CellForm *form) {
    Builder *builder = lowering->builder;
    Value *input = read_input(lowering);
    TRY(require_rank(input, 2, "the input"));
    Value *sequence = NULL;
    TRY(lower_walk(lowering, form, &(Walk){form->directions, build_unsqueezed(builder, input, 0)},
                   &sequence));
    return lower_to(lowering, build_without_axis(builder, sequence, 0));
}

static Walk forward_walk(Lowering *lowering, const CellSlots *slots) {
    return (Walk){slots, read_input(lowering), .is_batch_first = !node_int(lowering->node, "time_major")};
}

Error *lower_cell_sequence(Lowering *lowering, const CellForm *form) {
    Walk walk = forward_walk(lowering, form->directions);
    Value *sequence = NULL;
    TRY(lower_walk(lowering, form, &walk, &sequence));
    return lower_to(lowering, sequence);
}

// An auxiliary input with weights of its own feeds both directions. Without them, it is the backward one's
// only input.
Error *lower_cell_both_ways(Lowering *lowering, const CellForm *form) {
    Value *auxiliary = tflite_real_input(lowering, form->auxiliary_input);
    bool has_weights =
        lowering_optional_input(lowering, form->directions[0].auxiliary_weights + form->typical_weights);
    Value *sequences[2] = {0};
    for (int direction = 0; direction < COUNT_OF(sequences); direction++) {
        CellSlots slots = form->directions[direction];
        Walk walk = forward_walk(lowering, &slots);
        walk.is_reversed = direction == 1;
        walk.auxiliary = has_weights ? auxiliary : NULL;
        if (!walk.auxiliary)
            slots.auxiliary_weights = 0;
        if (auxiliary && !has_weights && walk.is_reversed)
            walk.input = auxiliary;
        TRY(lower_walk(lowering, form, &walk, &sequences[direction]));
    }
    ValueList both = {sequences, COUNT_OF(sequences)};
    bool merges = node_int(lowering->node, "merge_outputs") != 0;
    REQUIRE(lowering->node->output_count == 2 - merges, "it must have %s, but has %d",
            merges ? "one output with merge_outputs" : "two outputs without merge_outputs",
            lowering->node->output_count);
    lowering_set_outputs(lowering, merges ? VALUES(build_joined(lowering->builder, 2, both)) : both);
    return NULL;
}
