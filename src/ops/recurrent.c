// RNN, GRU and LSTM. The inputs of all steps meet their weights in one product, and only the states are
// multiplied step by step.
#include "ops/recurrent.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "ops/families.h"
#include "ops/matrix.h"
#include "ops/reals.h"

// ---- Attributes ----

typedef struct CellForm {
    CellKind kind;
    int gates;
    int activation_count;
    GateFunction defaults[MAX_CELL_ACTIVATIONS];
} CellForm;

typedef struct ActivationForm {
    const char *name;
    int parameter_count;
    float alpha;
    float beta;
} ActivationForm;

static const ActivationForm activation_forms[] = {
    [GATE_SIGMOID] = {"Sigmoid"},
    [GATE_TANH] = {"Tanh"},
    [GATE_RELU] = {"Relu"},
    [GATE_AFFINE] = {"Affine", 2, 1, 0},
    [GATE_LEAKY_RELU] = {"LeakyRelu", 1, 0.01F},
    [GATE_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
    [GATE_SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [GATE_HARD_SIGMOID] = {"HardSigmoid", 2, 0.2F, 0.5F},
    [GATE_ELU] = {"Elu", 1, 1},
    [GATE_SOFTSIGN] = {"Softsign"},
    [GATE_SOFTPLUS] = {"Softplus"},
};

// Exporters write these names in either case.
static Error *find_gate_function(const char *name, GateFunction *out_function) {
    for (int i = 0; i < COUNT_OF(activation_forms); i++) {
        if (strcasecmp(activation_forms[i].name, name) == 0) {
            *out_function = (GateFunction)i;
            return NULL;
        }
    }
    return error_invalid("'%s' is not an activation of recurrent networks", name);
}

static float take_parameter(Floats *parameters, float fallback) {
    if (parameters->count == 0)
        return fallback;
    parameters->count--;
    return *parameters->items++;
}

// Each activation takes from the lists of alphas and betas only what it needs.
static Error *read_activations(const Node *node, const CellForm *cell, Recurrence *recurrence) {
    const Attribute *names = attribute_find(node_attributes(node), "activations");
    int given = names ? names->count : 0;
    int needed = recurrence->directions * cell->activation_count;
    // RNN's own default names two, whatever the direction.
    REQUIRE(given == 0 || given == needed || (cell->kind == CELL_RNN && given == 2),
            "the attribute activations must have %d names, but has %d", needed, given);
    Floats alphas = node_floats(node, "activation_alpha");
    Floats betas = node_floats(node, "activation_beta");
    for (int i = 0; i < needed; i++) {
        GateFunction function = cell->defaults[i % cell->activation_count];
        if (given > 0)
            TRY(find_gate_function(names->strings[i], &function));
        const ActivationForm *form = &activation_forms[function];
        recurrence->activations[i / cell->activation_count][i % cell->activation_count] = (GateActivation){
            function,
            form->parameter_count >= 1 ? take_parameter(&alphas, form->alpha) : 0,
            form->parameter_count >= 2 ? take_parameter(&betas, form->beta) : 0,
        };
    }
    return NULL;
}

Error *recurrence_read(const Node *node, Recurrence *out_recurrence) {
    enum { FORWARD, REVERSE, BOTH };
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    const CellForm *cell = node->op->detail;
    int direction = FORWARD;
    TRY(op_choice(&(OpCall){.node = node}, "direction", directions, &direction));
    int64_t layout = node_int(node, "layout");
    REQUIRE(layout == 0 || layout == 1, "the attribute layout must be 0 or 1, but is %" PRId64, layout);
    *out_recurrence = (Recurrence){
        .kind = cell->kind,
        .gates = cell->gates,
        .directions = direction == BOTH ? 2 : 1,
        .ends_reversed = direction != FORWARD,
        .is_batch_first = layout == 1,
        .couples_gates = node_int(node, "input_forget") != 0,
        .resets_late = node_int(node, "linear_before_reset") != 0,
        .clip = node_float_or(node, "clip", INFINITY),
        .cell_clip = node_float_or(node, "cell_clip", INFINITY),
    };
    REQUIRE(out_recurrence->cell_clip > 0, "the attribute cell_clip must be positive, but is %g",
            out_recurrence->cell_clip);
    REQUIRE(out_recurrence->clip > 0, "the attribute clip must be positive, but is %g", out_recurrence->clip);
    return read_activations(node, cell, out_recurrence);
}

Error *recurrence_check_lengths(const int32_t *lengths, int64_t batch, int64_t steps) {
    for (int64_t i = 0; lengths && i < batch; i++) {
        REQUIRE(lengths[i] >= 0 && lengths[i] <= steps,
                "the length of a sequence must be from 0 to %" PRId64 ", but is %d", steps, lengths[i]);
    }
    return NULL;
}

// ---- Shapes ----

static Error *check_recurrent_types(const OpCall *call) {
    for (int slot = RECURRENT_INPUT_WEIGHTS; slot < call->input_count; slot++) {
        if (slot != RECURRENT_LENGTHS)
            TRY(op_check_same_dtype(call, slot, RECURRENT_INPUT));
    }
    return op_check_dtype(call, RECURRENT_LENGTHS, DTYPE(INT32));
}

static Error *find_hidden_size(const OpCall *call, Dim *out_hidden) {
    *out_hidden = shape_dim(&call->inputs[RECURRENT_STATE_WEIGHTS]->shape, 2);
    const Attribute *size = attribute_find(node_attributes(call->node), "hidden_size");
    if (size) {
        REQUIRE(size->integer >= 0 && size->integer <= MAX_ELEMENTS,
                "the attribute hidden_size cannot be %" PRId64, size->integer);
        *out_hidden = size->integer;
    }
    return NULL;
}

static Error *infer_recurrent(const OpCall *call) {
    Recurrence recurrence;
    TRY(recurrence_read(call->node, &recurrence));
    TRY(check_recurrent_types(call));
    Dim hidden = 0;
    TRY(find_hidden_size(call, &hidden));
    const Shape *input = &call->inputs[RECURRENT_INPUT]->shape;
    bool is_batch_first = recurrence.is_batch_first;
    Dim steps = shape_dim(input, is_batch_first);
    Dim batch = shape_dim(input, !is_batch_first);
    Dim directions = recurrence.directions;
    Dim units = dim_multiply(recurrence.gates, hidden);
    Shape state = is_batch_first ? SHAPE(batch, directions, hidden) : SHAPE(directions, batch, hidden);
    const Shape expected[] = {
        [RECURRENT_INPUT] = shape_of_rank(3),
        [RECURRENT_INPUT_WEIGHTS] = SHAPE(directions, units, shape_dim(input, 2)),
        [RECURRENT_STATE_WEIGHTS] = SHAPE(directions, units, hidden),
        [RECURRENT_BIAS] = SHAPE(directions, dim_multiply(2, units)),
        [RECURRENT_LENGTHS] = SHAPE(batch),
        [RECURRENT_INITIAL_HIDDEN] = state,
        [RECURRENT_INITIAL_CELL] = state,
        [RECURRENT_PEEPHOLES] = SHAPE(directions, dim_multiply(3, hidden)),
    };
    for (int slot = 0; slot < call->input_count; slot++)
        TRY(op_check_shape(call, slot, &expected[slot]));
    call->outputs[0]->shape =
        is_batch_first ? SHAPE(batch, steps, directions, hidden) : SHAPE(steps, directions, batch, hidden);
    for (int port = 1; port < call->output_count; port++)
        call->outputs[port]->shape = state;
    return NULL;
}

static double recurrent_flops(const OpCall *call) {
    const Shape *input = &call->inputs[RECURRENT_INPUT]->shape;
    Dim rows = dim_multiply(shape_dim(input, 0), shape_dim(input, 1));
    Dim weights = dim_add(tensor_count(call->inputs[RECURRENT_INPUT_WEIGHTS]),
                          tensor_count(call->inputs[RECURRENT_STATE_WEIGHTS]));
    return dim_is_known(rows) && dim_is_known(weights) ? 2 * (double)rows * (double)weights : 0;
}

// ---- The kernel ----

static double apply_activation(const GateActivation *activation, double x) {
    double alpha = activation->alpha;
    double beta = activation->beta;
    switch (activation->function) {
    case GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    case GATE_TANH:
        return tanh(x);
    case GATE_RELU:
        return x < 0 ? 0 : x;
    case GATE_AFFINE:
        return alpha * x + beta;
    case GATE_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case GATE_THRESHOLDED_RELU:
        return x <= alpha ? 0 : x;
    case GATE_SCALED_TANH:
        return alpha * tanh(beta * x);
    case GATE_HARD_SIGMOID:
        return isnan(x) ? x : CLAMP(alpha * x + beta, 0, 1);
    case GATE_ELU:
        return x < 0 ? alpha * expm1(x) : x;
    case GATE_SOFTSIGN:
        return x / (1 + fabs(x));
    case GATE_SOFTPLUS:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
    return x;
}

// One direction on its way through the sequences.
typedef struct Sweep {
    const OpCall *call;
    const Recurrence *recurrence;
    const int32_t *lengths;
    int64_t steps;
    int64_t batch;
    int64_t hidden;
    int64_t units;     // of all the gates
    Tensor from_input; // [rows of the input, units]
    Tensor from_state; // [batch, units]
    Tensor states[2];  // [batch, hidden]: the hidden state, then LSTM's cell or GRU's state once reset
    int direction;
    int64_t time;
} Sweep;

static Tensor scratch_matrix(const OpCall *call, int64_t rows, int64_t columns) {
    return tensor_create(call->scratch, call->inputs[RECURRENT_INPUT]->dtype, SHAPE(rows, columns));
}

// Multiplies every row by the weights of so many gates, into those gates' columns of the result.
static void multiply_gates(const Sweep *sweep, const Tensor *rows, int slot, int first_gate, int gate_count,
                           const Tensor *result) {
    const Tensor *weights = sweep->call->inputs[slot];
    int64_t depth = weights->shape.dims[2];
    int64_t first = first_gate * sweep->hidden;
    MatrixProduct product = {
        .dtype = rows->dtype,
        .rows = result->shape.dims[0],
        .columns = gate_count * sweep->hidden,
        .depth = depth,
        .left = matrix_at(rows, 0, depth, 1),
        .right = matrix_at(weights, (sweep->direction * sweep->units + first) * depth, 1, depth),
        .result = matrix_at(result, first, sweep->units, 1),
    };
    matrix_multiply(&product, sweep->call->pool);
}

// An element of this direction's row of the bias or the peepholes.
static double parameter(const Sweep *sweep, int slot, int gate, int64_t unit) {
    const Tensor *tensor = op_input(sweep->call, slot);
    return tensor ? real_at(tensor, sweep->direction * tensor->shape.dims[1] + gate * sweep->hidden + unit)
                  : 0;
}

static double input_term(const Sweep *sweep, int64_t sequence, int gate, int64_t unit) {
    int64_t row = sweep->recurrence->is_batch_first ? sequence * sweep->steps + sweep->time
                                                    : sweep->time * sweep->batch + sequence;
    return real_at(&sweep->from_input, row * sweep->units + gate * sweep->hidden + unit) +
           parameter(sweep, RECURRENT_BIAS, gate, unit);
}

static double state_term(const Sweep *sweep, int64_t sequence, int gate, int64_t unit) {
    return real_at(&sweep->from_state, sequence * sweep->units + gate * sweep->hidden + unit) +
           parameter(sweep, RECURRENT_BIAS, sweep->recurrence->gates + gate, unit);
}

static double gate_sum(const Sweep *sweep, int64_t sequence, int gate, int64_t unit) {
    return input_term(sweep, sequence, gate, unit) + state_term(sweep, sequence, gate, unit);
}

static double open_gate(const Sweep *sweep, int activation, double sum) {
    double clip = sweep->recurrence->clip;
    return apply_activation(&sweep->recurrence->activations[sweep->direction][activation],
                            isnan(sum) ? sum : CLAMP(sum, -clip, clip));
}

static double next_rnn(const Sweep *sweep, int64_t sequence, int64_t unit) {
    return open_gate(sweep, 0, gate_sum(sweep, sequence, 0, unit));
}

static double next_gru(const Sweep *sweep, int64_t sequence, int64_t unit) {
    double remembered = state_term(sweep, sequence, GRU_CANDIDATE, unit);
    if (sweep->recurrence->resets_late)
        remembered *= open_gate(sweep, 0, gate_sum(sweep, sequence, GRU_RESET, unit));
    double candidate = open_gate(sweep, 1, input_term(sweep, sequence, GRU_CANDIDATE, unit) + remembered);
    double update = open_gate(sweep, 0, gate_sum(sweep, sequence, GRU_UPDATE, unit));
    return (1 - update) * candidate + update * real_at(&sweep->states[0], sequence * sweep->hidden + unit);
}

static double lstm_gate(const Sweep *sweep, int64_t sequence, int gate, int64_t unit, double cell) {
    double sum = gate_sum(sweep, sequence, gate, unit);
    if (op_input(sweep->call, RECURRENT_PEEPHOLES))
        sum += parameter(sweep, RECURRENT_PEEPHOLES, gate, unit) * cell;
    return open_gate(sweep, 0, sum);
}

static double next_lstm(const Sweep *sweep, int64_t sequence, int64_t unit) {
    const Recurrence *recurrence = sweep->recurrence;
    double cell = real_at(&sweep->states[1], sequence * sweep->hidden + unit);
    double input = lstm_gate(sweep, sequence, LSTM_INPUT, unit, cell);
    double forget =
        recurrence->couples_gates ? 1 - input : lstm_gate(sweep, sequence, LSTM_FORGET, unit, cell);
    cell = forget * cell + input * open_gate(sweep, 1, gate_sum(sweep, sequence, LSTM_CANDIDATE, unit));
    cell = isnan(cell) ? cell : CLAMP(cell, -recurrence->cell_clip, recurrence->cell_clip);
    real_put(&sweep->states[1], sequence * sweep->hidden + unit, cell);
    return lstm_gate(sweep, sequence, LSTM_OUTPUT, unit, cell) *
           apply_activation(&recurrence->activations[sweep->direction][2], cell);
}

static void multiply_state(const Sweep *sweep) {
    const Recurrence *recurrence = sweep->recurrence;
    bool resets_early = recurrence_resets_early(recurrence);
    multiply_gates(sweep, &sweep->states[0], RECURRENT_STATE_WEIGHTS, 0, recurrence->gates - resets_early,
                   &sweep->from_state);
    if (!resets_early)
        return;
    for (int64_t i = 0; i < sweep->batch * sweep->hidden; i++) {
        double reset = open_gate(sweep, 0, gate_sum(sweep, i / sweep->hidden, GRU_RESET, i % sweep->hidden));
        real_put(&sweep->states[1], i, reset * real_at(&sweep->states[0], i));
    }
    multiply_gates(sweep, &sweep->states[1], RECURRENT_STATE_WEIGHTS, GRU_CANDIDATE, 1, &sweep->from_state);
}

static int64_t sequence_length(const Sweep *sweep, int64_t sequence) {
    return sweep->lengths ? sweep->lengths[sequence] : sweep->steps;
}

// Past its length a sequence keeps its state and gives zeros, in whichever direction it is walked.
static void take_step(const Sweep *sweep) {
    static double (*const next[])(const Sweep *, int64_t, int64_t) = {next_rnn, next_gru, next_lstm};
    const Recurrence *recurrence = sweep->recurrence;
    int directions = recurrence->directions;
    multiply_state(sweep);
    for (int64_t sequence = 0; sequence < sweep->batch; sequence++) {
        bool is_live = sweep->time < sequence_length(sweep, sequence);
        int64_t row = recurrence->is_batch_first
                          ? (sequence * sweep->steps + sweep->time) * directions + sweep->direction
                          : (sweep->time * directions + sweep->direction) * sweep->batch + sequence;
        for (int64_t unit = 0; unit < sweep->hidden; unit++) {
            double value = is_live ? next[recurrence->kind](sweep, sequence, unit) : 0;
            real_put(sweep->call->outputs[0], row * sweep->hidden + unit, value);
            if (is_live)
                real_put(&sweep->states[0], sequence * sweep->hidden + unit, value);
        }
    }
}

// Where an element of this direction's state lies in an initial or final state.
static int64_t state_offset(const Sweep *sweep, int64_t index) {
    if (!sweep->recurrence->is_batch_first)
        return sweep->direction * sweep->batch * sweep->hidden + index;
    int64_t row = index / sweep->hidden * sweep->recurrence->directions + sweep->direction;
    return row * sweep->hidden + index % sweep->hidden;
}

static void sweep_direction(Sweep *sweep) {
    const OpCall *call = sweep->call;
    int64_t state_size = sweep->batch * sweep->hidden;
    for (int state = 0; state < COUNT_OF(sweep->states); state++) {
        const Tensor *initial = op_input(call, RECURRENT_INITIAL_HIDDEN + state);
        for (int64_t i = 0; i < state_size; i++)
            real_put(&sweep->states[state], i, initial ? real_at(initial, state_offset(sweep, i)) : 0);
    }
    multiply_gates(sweep, call->inputs[RECURRENT_INPUT], RECURRENT_INPUT_WEIGHTS, 0, sweep->recurrence->gates,
                   &sweep->from_input);
    bool is_reversed = recurrence_is_reversed(sweep->recurrence, sweep->direction);
    for (int64_t step = 0; step < sweep->steps; step++) {
        sweep->time = is_reversed ? sweep->steps - 1 - step : step;
        take_step(sweep);
    }
    for (int port = 1; port < call->output_count; port++) {
        for (int64_t i = 0; i < state_size; i++) {
            bool is_empty = sequence_length(sweep, i / sweep->hidden) == 0;
            double value = is_empty ? 0 : real_at(&sweep->states[port - 1], i);
            real_put(call->outputs[port], state_offset(sweep, i), value);
        }
    }
}

static Error *run_recurrent(const OpCall *call) {
    Recurrence recurrence;
    TRY(recurrence_read(call->node, &recurrence));
    const Dim *dims = call->inputs[RECURRENT_INPUT]->shape.dims;
    Sweep sweep = {
        .call = call,
        .recurrence = &recurrence,
        .lengths = op_read_as(call, RECURRENT_LENGTHS, RABBET_INT32),
        .steps = dims[recurrence.is_batch_first],
        .batch = dims[!recurrence.is_batch_first],
        .hidden = call->inputs[RECURRENT_STATE_WEIGHTS]->shape.dims[2],
        .units = call->inputs[RECURRENT_STATE_WEIGHTS]->shape.dims[1],
    };
    TRY(recurrence_check_lengths(sweep.lengths, sweep.batch, sweep.steps));
    sweep.from_input = scratch_matrix(call, sweep.steps * sweep.batch, sweep.units);
    sweep.from_state = scratch_matrix(call, sweep.batch, sweep.units);
    for (int state = 0; state < COUNT_OF(sweep.states); state++)
        sweep.states[state] = scratch_matrix(call, sweep.batch, sweep.hidden);
    for (; sweep.direction < recurrence.directions; sweep.direction++)
        sweep_direction(&sweep);
    return NULL;
}

static const CellForm rnn_form = {CELL_RNN, 1, 1, {GATE_TANH}};
static const CellForm gru_form = {CELL_GRU, 3, 2, {GATE_SIGMOID, GATE_TANH}};
static const CellForm lstm_form = {CELL_LSTM, 4, 3, {GATE_SIGMOID, GATE_TANH, GATE_TANH}};

#define RECURRENT_RULES                                                                  \
    OPTIONAL_RULE("activation_alpha", FLOATS), OPTIONAL_RULE("activation_beta", FLOATS), \
        OPTIONAL_RULE("activations", STRINGS), OPTIONAL_RULE("clip", FLOAT),             \
        STRING_RULE("direction", "forward"), OPTIONAL_RULE("hidden_size", INT), INT_RULE("layout", 0)

#define RECURRENT_KERNEL                                                                              \
    .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_recurrent, .run = run_recurrent, \
    .flops = recurrent_flops

static const Op ops[] = {
    {"RNN", 3, 6, 1, RULES(RECURRENT_RULES), RECURRENT_KERNEL, .detail = &rnn_form},
    {"GRU", 3, 6, 1, RULES(RECURRENT_RULES, INT_RULE("linear_before_reset", 0)), RECURRENT_KERNEL,
     .detail = &gru_form},
    {"LSTM", 3, 8, 2, RULES(RECURRENT_RULES, INT_RULE("input_forget", 0), OPTIONAL_RULE("cell_clip", FLOAT)),
     RECURRENT_KERNEL, .detail = &lstm_form},
};

const OpFamily recurrent_ops = {ops, COUNT_OF(ops)};
