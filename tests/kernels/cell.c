#include <math.h>
#include <stdio.h>

#include "kernels/harness.h"

// An LSTM or an RNN with the usual gates, over some steps.
typedef struct Layer {
    const Kernels *kernels;
    CellPass pass;
    int gates;
    int64_t steps;
    const float *weights;
    float *inputs;  // [step][sequence][gate][unit]
    float *states;  // [1 + step][sequence][unit]
    float *carried; // NULL not to look ahead
} Layer;

static Layer random_layer(Harness *harness, CellPassKind kind, int64_t steps, int64_t sequences,
                          int64_t hidden, bool looks_ahead) {
    const Kernels *kernels = harness->kernels;
    int gates = cell_pass_gates(kind);
    int64_t columns = gates * round_up(hidden, kernels->lanes);
    float *weights = harness_floats(harness, gates * hidden * hidden);
    for (int64_t i = 0; i < gates * hidden * hidden; i++)
        weights[i] /= sqrtf((float)hidden);
    float *panels = harness_bytes(harness, gates * cell_gate_floats(hidden, kernels->lanes) * sizeof(float));
    kernels->cell->pack(weights, gates, hidden, panels);
    CellPass pass = {kind, .is_usual = true, .hidden = hidden, .panels = panels, .sequences = sequences};
    pass.memory = (CellRows){harness_floats(harness, sequences * hidden), hidden};
    pass.blocks = divide_up(hidden, kernels->lanes);
    Layer layer = {kernels, pass, gates, steps, weights};
    layer.inputs = harness_floats(harness, steps * sequences * gates * hidden);
    layer.states = harness_floats(harness, (1 + steps) * sequences * hidden);
    layer.carried = looks_ahead ? harness_bytes(harness, columns * sizeof(float)) : NULL;
    return layer;
}

static void run_layer(void *context) {
    Layer *layer = context;
    CellPass *pass = &layer->pass;
    int64_t size = pass->sequences * pass->hidden;
    for (int64_t step = 0; step < layer->steps; step++) {
        pass->inputs = (CellRows){layer->inputs + step * size * layer->gates, layer->gates * pass->hidden};
        pass->previous = (CellRows){layer->states + step * size, pass->hidden};
        pass->next = (CellRows){layer->states + (step + 1) * size, pass->hidden};
        pass->descends = !pass->descends;
        if (layer->carried)
            layer->kernels->cell->advance_ahead(pass, layer->carried, step == 0);
        else
            layer->kernels->cell->advance(pass);
    }
}

// `row` counts the sequences of all steps.
static double reference_sum(const Layer *layer, int64_t row, int gate, int64_t unit) {
    int64_t hidden = layer->pass.hidden;
    double sum = layer->inputs[(row * layer->gates + gate) * hidden + unit];
    for (int64_t k = 0; k < hidden; k++)
        sum += (double)layer->weights[(gate * hidden + unit) * hidden + k] * layer->states[row * hidden + k];
    return sum;
}

static double reference_gate(const Layer *layer, int64_t row, int gate, int64_t unit) {
    return 1 / (1 + exp(-reference_sum(layer, row, gate, unit)));
}

static double reference_state(const Layer *layer, int64_t row, int64_t unit, float *cell) {
    if (layer->pass.kind == PASS_RNN)
        return tanh(reference_sum(layer, row, 0, unit));
    *cell = (float)(reference_gate(layer, row, LSTM_FORGET, unit) * *cell +
                    reference_gate(layer, row, LSTM_INPUT, unit) *
                        tanh(reference_sum(layer, row, LSTM_CANDIDATE, unit)));
    return reference_gate(layer, row, LSTM_OUTPUT, unit) * tanh((double)*cell);
}

static void check_layer(Harness *harness, int64_t sequences, int64_t hidden, bool looks_ahead) {
    CellPassKind kind = harness_between(harness, 0, 1) ? PASS_LSTM : PASS_RNN;
    Layer layer = random_layer(harness, kind, harness_between(harness, 1, 4), sequences, hidden, looks_ahead);
    layer.pass.descends = harness_between(harness, 0, 1);
    int64_t size = sequences * hidden;
    float *cells = arena_copy(harness->arena, layer.pass.memory.data, size * sizeof(float));
    run_layer(&layer);
    char what[80];
    snprintf(what, sizeof what, "cell %dx%d, ahead %d", (int)sequences, (int)hidden, looks_ahead);
    for (int64_t i = 0; i < layer.steps * size; i++) {
        double expected = reference_state(&layer, i / hidden, i % hidden, &cells[i % size]);
        harness_compare(what, i, layer.states[size + i], expected, 2e-6, 1e-6);
    }
    arena_reset(harness->arena);
}

void check_cell(Harness *harness) {
    for (int64_t hidden = 1; hidden <= 70; hidden++) {
        check_layer(harness, harness_between(harness, 1, 14), hidden, false);
        check_layer(harness, 1, hidden, true);
    }
}

void time_cell(Harness *harness) {
    enum { STEPS = 100 };
    static const int sizes[][2] = {{1, 16}, {1, 64}, {1, 128}, {1, 256}, {1, 512}, {2, 256}, {16, 256}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        int sequences = sizes[i][0];
        int hidden = sizes[i][1];
        for (int looks_ahead = 0; looks_ahead <= (sequences == 1); looks_ahead++) {
            Layer layer = random_layer(harness, PASS_LSTM, STEPS, sequences, hidden, looks_ahead);
            char label[80];
            snprintf(label, sizeof label, "lstm %d x %d%s", sequences, hidden, looks_ahead ? ", ahead" : "");
            harness_time(harness, label, 8.0 * STEPS * sequences * hidden * hidden, "FLOP", run_layer,
                         &layer);
            arena_reset(harness->arena);
        }
    }
}
