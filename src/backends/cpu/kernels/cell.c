#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/activate.h"

enum {
    MOST_GATES = 4,
    // A tile's sums take three quarters of the registers.
    TILE_SEQUENCES = REGISTERS * 3 / 4 / MOST_GATES,
    // Two units that take four cycles each need eight independent sums.
    BUSY_SUMS = 8,
    FETCH_AHEAD_FLOATS = 32 * LANES,
};

// ---- Panels ----

// Where the halves of a block's panel would have their row 0, in floats. The upper half has the rows from
// the block's first unit on, and the lower one those up to its last.
typedef struct Halves {
    int64_t upper;
    int64_t lower;
} Halves;

INLINE Halves find_halves(int gates, int64_t hidden, int64_t first) {
    int64_t block = first / LANES;
    int64_t blocks = divide_up(hidden, LANES);
    int64_t triangle = LANES * block * (block + 1) / 2;
    int64_t all_upper = blocks * hidden - LANES * blocks * (blocks - 1) / 2;
    return (Halves){(block * hidden - triangle) * gates * LANES, (all_upper + triangle) * gates * LANES};
}

static void pack(const void *weights, int gates, int64_t hidden, float *panels) {
    for (int64_t i = 0; i < divide_up(hidden, LANES) * gates; i++) {
        int64_t gate = i % gates;
        int64_t first = i / gates * LANES;
        const char *from = (const char *)weights + (gate * hidden + first) * hidden * sizeof(float);
        Halves halves = find_halves(gates, hidden, first);
        for (int64_t k = 0; k < hidden; k += LANES) {
            Vector square[LANES];
            for (int lane = 0; lane < LANES; lane++) {
                square[lane] = first + lane < hidden
                                   ? vector_load_up_to(from + (lane * hidden + k) * sizeof(float), hidden - k)
                                   : vector_zero();
            }
            vector_transpose(square);
            for (int row = 0; row < MIN(LANES, hidden - k); row++) {
                float *to = panels + ((k + row) * gates + gate) * LANES;
                if (k >= first)
                    vector_store(to + halves.upper, square[row]);
                if (k <= first)
                    vector_store(to + halves.lower, square[row]);
            }
        }
    }
}

// ---- Gates ----

static Vector activate(const GateActivation *activation, Vector x) {
    Vector alpha = vector_splat(activation->alpha);
    switch (activation->function) {
    case GATE_SIGMOID:
        return vector_sigmoid(x);
    case GATE_TANH:
        return vector_tanh(x);
    case GATE_RELU:
        return vector_max(vector_zero(), x);
    case GATE_AFFINE:
        return x * alpha + activation->beta;
    case GATE_LEAKY_RELU:
        return vector_activate(ACTIVATION_LEAKY_RELU, x, alpha, 0);
    case GATE_THRESHOLDED_RELU:
        return vector_select(vector_less_equal(x, alpha), vector_zero(), x);
    case GATE_SCALED_TANH:
        return alpha * vector_tanh(x * activation->beta);
    case GATE_HARD_SIGMOID:
        return vector_hard_sigmoid(x, alpha, activation->beta);
    case GATE_ELU:
        return vector_activate(ACTIVATION_ELU, x, alpha, 1);
    case GATE_SOFTSIGN:
        return x / (vector_abs(x) + 1.0F);
    case GATE_SOFTPLUS:
        return vector_softplus(x);
    }
    return x;
}

// One block of one sequence. Where these are inlined, `is_usual` is a constant.
typedef struct Units {
    const CellPass *pass;
    bool is_usual;
    int64_t sequence;
    int64_t first;
    int64_t lanes;
    const Vector *products;
} Units;

// `part` counts stretches of the hidden size along the row.
INLINE float *units_in(Units units, CellRows rows, int part) {
    return rows.data + units.sequence * rows.stride + part * units.pass->hidden + units.first;
}

INLINE Vector units_load(Units units, CellRows rows, int part) {
    return vector_load_up_to(units_in(units, rows, part), units.lanes);
}

INLINE void units_store(Units units, CellRows rows, int part, Vector x) {
    vector_store_up_to(units_in(units, rows, part), x, units.lanes);
}

INLINE Vector units_extra(Units units, int part) {
    return vector_load_up_to(units.pass->extra + part * units.pass->hidden + units.first, units.lanes);
}

INLINE Vector gate_sum(Units units, int gate) {
    return units.products[gate] + units_load(units, units.pass->inputs, gate);
}

INLINE Vector open_gate(Units units, int activation, GateFunction usual, Vector sum) {
    if (units.is_usual)
        return usual == GATE_SIGMOID ? vector_sigmoid(sum) : vector_tanh(sum);
    float clip = units.pass->recurrence->clip;
    return activate(&units.pass->activations[activation], vector_clamp(sum, -clip, clip));
}

INLINE Vector lstm_gate(Units units, int gate, Vector cell) {
    Vector sum = gate_sum(units, gate);
    if (!units.is_usual && units.pass->extra)
        sum = vector_fma(units_extra(units, gate), cell, sum);
    return open_gate(units, 0, GATE_SIGMOID, sum);
}

INLINE Vector next_lstm(Units units) {
    const CellPass *pass = units.pass;
    Vector cell = units_load(units, pass->memory, 0);
    Vector candidate = open_gate(units, 1, GATE_TANH, gate_sum(units, LSTM_CANDIDATE));
    Vector input = lstm_gate(units, LSTM_INPUT, cell);
    bool is_coupled = !units.is_usual && pass->recurrence->couples_gates;
    Vector forget = is_coupled ? 1.0F - input : lstm_gate(units, LSTM_FORGET, cell);
    cell = vector_fma(forget, cell, input * candidate);
    if (pass->cell_clip > 0)
        cell = vector_clamp(cell, -pass->cell_clip, pass->cell_clip);
    units_store(units, pass->memory, 0, cell);
    Vector output = lstm_gate(units, LSTM_OUTPUT, cell);
    return output * (units.is_usual ? vector_tanh(cell) : activate(&pass->activations[2], cell));
}

INLINE Vector gru_gate(Units units, int gate) {
    return open_gate(units, 0, GATE_SIGMOID, gate_sum(units, gate));
}

INLINE Vector next_gru(Units units, Vector update, Vector remembered) {
    const CellPass *pass = units.pass;
    Vector candidate =
        open_gate(units, 1, GATE_TANH, units_load(units, pass->inputs, GRU_CANDIDATE) + remembered);
    return vector_fma(1.0F - update, candidate, update * units_load(units, pass->previous, 0));
}

INLINE void finish_units(CellPassKind kind, Units units) {
    const CellPass *pass = units.pass;
    if (kind == PASS_RNN) {
        units_store(units, pass->next, 0, open_gate(units, 0, GATE_TANH, gate_sum(units, 0)));
    } else if (kind == PASS_LSTM) {
        units_store(units, pass->next, 0, next_lstm(units));
    } else if (kind == PASS_GRU) {
        Vector remembered =
            gru_gate(units, GRU_RESET) * (units.products[GRU_CANDIDATE] + units_extra(units, 0));
        units_store(units, pass->next, 0, next_gru(units, gru_gate(units, GRU_UPDATE), remembered));
    } else if (kind == PASS_GRU_GATES) {
        units_store(units, pass->memory, 0, gru_gate(units, GRU_UPDATE));
        units_store(units, pass->memory, 1,
                    gru_gate(units, GRU_RESET) * units_load(units, pass->previous, 0));
    } else {
        units_store(units, pass->next, 0,
                    next_gru(units, units_load(units, pass->memory, 0), units.products[0]));
    }
}

static void finish_unusual_units(Units units) {
    units.is_usual = false;
    finish_units(units.pass->kind, units);
}

INLINE void finish(CellPassKind kind, const CellPass *pass, int64_t sequence, int64_t first,
                   const Vector *products) {
    Units units = {pass, true, sequence, first, pass->hidden - first, products};
    if (pass->is_usual)
        finish_units(kind, units);
    else
        finish_unusual_units(units);
}

// ---- Products. A tile's size is a constant wherever these are inlined, and its sums are registers. ----

// So many rows of a panel, from one of them on, upwards or downwards.
typedef struct Stretch {
    int64_t first;
    int64_t count;
    int step;
} Stretch;

INLINE void add_panel_row(Vector sums[][MOST_GATES], int rows, int gates, const float *const *states,
                          int64_t k, const float *weights) {
    Vector factors[TILE_SEQUENCES];
    UNROLL
    for (int r = 0; r < rows; r++)
        factors[r] = vector_splat(states[r][k]);
    UNROLL
    for (int gate = 0; gate < gates; gate++) {
        Vector weight = vector_load(weights + gate * LANES);
        UNROLL
        for (int r = 0; r < rows; r++)
            sums[r][gate] = vector_accumulate(sums[r][gate], factors[r], weight);
    }
}

// A small tile takes the panel's rows in turns, with sums of their own, lest it wait on its additions.
INLINE void add_products(Vector out[][MOST_GATES], int rows, int gates, const float *const *states,
                         const float *panel, Stretch stretch) {
    const int turns = CLAMP(BUSY_SUMS / (rows * gates), 1, 4);
    const int64_t width = gates * LANES;
    Vector sums[BUSY_SUMS][MOST_GATES];
    UNROLL
    for (int i = 0; i < turns * rows * gates; i++)
        sums[i / gates][i % gates] = i < rows * gates ? out[i / gates][i % gates] : vector_zero();
    int64_t k = stretch.first;
    for (int64_t left = stretch.count; left >= turns; left -= turns) {
        UNROLL
        for (int i = 0; i < turns * width; i += LINE_FLOATS)
            __builtin_prefetch(panel + k * width + stretch.step * (FETCH_AHEAD_FLOATS + i));
        UNROLL
        for (int turn = 0; turn < turns; turn++, k += stretch.step)
            add_panel_row(sums + turn * rows, rows, gates, states, k, panel + k * width);
    }
    for (int64_t left = stretch.count % turns; left > 0; left--, k += stretch.step)
        add_panel_row(sums, rows, gates, states, k, panel + k * width);
    UNROLL
    for (int i = 0; i < turns * rows * gates; i++) {
        Vector *total = &out[i / gates % rows][i % gates];
        *total = i < rows * gates ? sums[i / gates][i % gates] : *total + sums[i / gates][i % gates];
    }
}

INLINE int multiply_tile(Vector out[][MOST_GATES], int rows, int gates, CellRows states, const CellPass *pass,
                         int64_t first) {
    const float *starts[TILE_SEQUENCES];
    UNROLL
    for (int r = 0; r < rows; r++)
        starts[r] = states.data + r * states.stride;
    UNROLL
    for (int i = 0; i < rows * gates; i++)
        out[i / gates][i % gates] = vector_zero();
    Halves halves = find_halves(gates, pass->hidden, first);
    if (first > 0)
        add_products(out, rows, gates, starts, pass->panels + halves.lower, (Stretch){0, first, 1});
    add_products(out, rows, gates, starts, pass->panels + halves.upper,
                 (Stretch){first, pass->hidden - first, 1});
    return rows;
}

// Returns how many of the rows it took.
INLINE int multiply_some(Vector out[][MOST_GATES], int64_t rows, int gates, CellRows states,
                         const CellPass *pass, int64_t first) {
    if (rows == 1)
        return multiply_tile(out, 1, gates, states, pass, first);
    if (rows == 2 || rows == 4)
        return multiply_tile(out, 2, gates, states, pass, first);
    if (rows < TILE_SEQUENCES)
        return multiply_tile(out, 3, gates, states, pass, first);
    return multiply_tile(out, TILE_SEQUENCES, gates, states, pass, first);
}

// ---- Passes ----

INLINE int64_t first_unit(const CellPass *pass, int64_t turn) {
    return (pass->first_block + (pass->descends ? pass->blocks - 1 - turn : turn)) * LANES;
}

INLINE void advance_as(CellPassKind kind, const CellPass *pass) {
    const int gates = cell_pass_gates(kind);
    CellRows states = pass->previous;
    if (kind == PASS_GRU_CANDIDATE)
        states = (CellRows){pass->memory.data + pass->hidden, pass->memory.stride};
    for (int64_t turn = 0; turn < pass->blocks; turn++) {
        int64_t first = first_unit(pass, turn);
        for (int64_t sequence = 0; sequence < pass->sequences;) {
            Vector products[TILE_SEQUENCES][MOST_GATES];
            CellRows rest = {states.data + sequence * states.stride, states.stride};
            int rows = multiply_some(products, pass->sequences - sequence, gates, rest, pass, first);
            for (int r = 0; r < rows; r++, sequence++)
                finish(kind, pass, sequence, first, products[r]);
        }
    }
}

// The block that was finished last comes last in the sums, which hides the time that its gates take.
INLINE void advance_ahead_as(CellPassKind kind, const CellPass *pass, float *carried, bool is_first) {
    const int gates = cell_pass_gates(kind);
    int64_t hidden = pass->hidden;
    const float *states[] = {pass->previous.data, pass->next.data};
    for (int64_t turn = 0; turn < pass->blocks; turn++) {
        int64_t first = first_unit(pass, turn);
        int64_t end = MIN(first + LANES, hidden);
        Halves halves = find_halves(gates, hidden, first);
        const float *upper = pass->panels + halves.upper;
        const float *lower = pass->panels + halves.lower;
        Vector products[2][MOST_GATES];
        __builtin_prefetch(pass->next.data + first, 1);
        UNROLL
        for (int gate = 0; gate < gates; gate++) {
            __builtin_prefetch(pass->inputs.data + gate * hidden + first);
            products[0][gate] =
                is_first ? vector_zero() : vector_load(carried + first * gates + gate * LANES);
            products[1][gate] = vector_zero();
        }
        if (pass->descends)
            add_products(products, 2, gates, states, upper, (Stretch){hidden - 1, hidden - end, -1});
        else
            add_products(products, 2, gates, states, lower, (Stretch){0, first, 1});
        int64_t low = is_first && pass->descends ? 0 : first;
        int64_t high = is_first && !pass->descends ? hidden : end;
        add_products(products, 1, gates, states, pass->descends != is_first ? upper : lower,
                     (Stretch){low, high - low, 1});
        UNROLL
        for (int gate = 0; gate < gates; gate++)
            vector_store(carried + first * gates + gate * LANES, products[1][gate]);
        finish(kind, pass, 0, first, products[0]);
    }
}

static void advance(const CellPass *pass) {
    if (pass->kind == PASS_LSTM)
        advance_as(PASS_LSTM, pass);
    else if (pass->kind == PASS_GRU)
        advance_as(PASS_GRU, pass);
    else if (pass->kind == PASS_GRU_GATES)
        advance_as(PASS_GRU_GATES, pass);
    else if (pass->kind == PASS_GRU_CANDIDATE)
        advance_as(PASS_GRU_CANDIDATE, pass);
    else
        advance_as(PASS_RNN, pass);
}

static void advance_ahead(const CellPass *pass, float *carried, bool is_first) {
    if (pass->kind == PASS_LSTM)
        advance_ahead_as(PASS_LSTM, pass, carried, is_first);
    else if (pass->kind == PASS_GRU)
        advance_ahead_as(PASS_GRU, pass, carried, is_first);
    else
        advance_ahead_as(PASS_RNN, pass, carried, is_first);
}

const CellKernels ISA_NAME(cell_kernels) = {pack, advance, advance_ahead};
