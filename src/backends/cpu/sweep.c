#include "backends/cpu/sweep.h"

#include <math.h>

#include "backends/cpu/split.h"

enum {
    // Weights that the first cache holds are read as fast as they can be multiplied.
    AHEAD_LEAST_FLOATS = 8 << 10,
    // Threads that meet after every step lose a few thousand cycles there, and cannot look ahead.
    SHARE_LEAST_FLOATS = 192 << 10,
    // With so many sequences to itself, a thread no longer waits for the weights.
    BUSY_SEQUENCES = 4,
    GATE_CYCLES = 30,
};

// ---- Planning ----

static bool is_usual(const Sweep *sweep, const GateActivation *activations) {
    const Recurrence *recurrence = sweep->recurrence;
    if (sweep->has_peepholes || recurrence->couples_gates || !isinf(recurrence->clip))
        return false;
    if (recurrence->kind == CELL_RNN)
        return activations[0].function == GATE_TANH;
    return activations[0].function == GATE_SIGMOID && activations[1].function == GATE_TANH &&
           (recurrence->kind == CELL_GRU || activations[2].function == GATE_TANH);
}

static int64_t block_count(const Sweep *sweep) {
    return divide_up(sweep->layout.hidden, sweep->kernels->lanes);
}

// Each sequence of each direction has room for CellPass.memory, its first hidden state, and carried sums.
static int64_t room_floats(const Sweep *sweep) {
    return round_up(sweep->layout.hidden, LINE_FLOATS) *
           (3 + (sweep->looks_ahead ? sweep->recurrence->gates : 0));
}

static void choose_threading(Sweep *sweep, int threads) {
    const Recurrence *recurrence = sweep->recurrence;
    int64_t weights = recurrence->gates * sweep->layout.gate_floats;
    int64_t each = divide_up(threads, recurrence->directions);
    int64_t step_cycles = recurrence->gates * block_count(sweep) * (sweep->layout.hidden + GATE_CYCLES);
    double cycles = (double)(sweep->steps * sweep->batch) * (double)step_cycles;
    sweep->shares = 1;
    if (sweep->batch < each * BUSY_SEQUENCES)
        sweep->shares = CLAMP(weights / SHARE_LEAST_FLOATS, 1, each);
    sweep->groups = sweep->shares > 1 ? 1 : split_tasks(cycles, MIN(sweep->batch, each), (int)each);
    sweep->is_threaded = split_tasks(cycles, 2, threads) > 1;
    sweep->looks_ahead = sweep->shares == 1 && sweep->groups == sweep->batch && sweep->steps > 1 &&
                         weights > AHEAD_LEAST_FLOATS && !recurrence_resets_early(recurrence);
}

int64_t sweep_prepare(Sweep *sweep, int threads) {
    static const CellPassKind kinds[] = {
        [CELL_RNN] = PASS_RNN, [CELL_GRU] = PASS_GRU, [CELL_LSTM] = PASS_LSTM};
    const Recurrence *recurrence = sweep->recurrence;
    choose_threading(sweep, threads);
    for (int direction = 0; direction < recurrence->directions; direction++) {
        sweep->passes[direction] = (CellPass){
            .kind = recurrence_resets_early(recurrence) ? PASS_GRU_GATES : kinds[recurrence->kind],
            .recurrence = recurrence,
            .activations = recurrence->activations[direction],
            .is_usual = is_usual(sweep, recurrence->activations[direction]),
            .cell_clip = isinf(recurrence->cell_clip) ? 0 : recurrence->cell_clip,
            .hidden = sweep->layout.hidden,
            .blocks = block_count(sweep),
        };
    }
    return recurrence->directions * sweep->batch * room_floats(sweep);
}

// ---- One direction's sequences ----

static CellRows rows_at(const TimeRows *rows, int direction, int64_t time, int64_t sequence) {
    int64_t offset =
        direction * rows->direction_stride + time * rows->time_stride + sequence * rows->sequence_stride;
    return (CellRows){rows->data + offset, rows->sequence_stride};
}

typedef enum Room { ROOM_MEMORY, ROOM_FIRST_HIDDEN = 2, ROOM_CARRIED } Room;

static CellRows room_at(const Sweep *sweep, int direction, int64_t sequence, Room room) {
    int64_t stride = room_floats(sweep);
    int64_t offset = room * round_up(sweep->layout.hidden, LINE_FLOATS);
    return (CellRows){sweep->scratch + (direction * sweep->batch + sequence) * stride + offset, stride};
}

static int64_t sequence_length(const Sweep *sweep, int64_t sequence) {
    return sweep->lengths ? sweep->lengths[sequence] : sweep->steps;
}

static void copy_or_clear(const Sweep *sweep, float *to, const float *from) {
    if (from)
        memcpy(to, from, sweep->layout.hidden * sizeof(float));
    else
        memset(to, 0, sweep->layout.hidden * sizeof(float));
}

static void begin_sequences(const Sweep *sweep, int direction, Range sequences) {
    for (int64_t sequence = sequences.begin; sequence < sequences.end; sequence++) {
        for (int state = 0; state < 1 + (sweep->recurrence->kind == CELL_LSTM); state++) {
            const TimeRows *initial = &sweep->initial[state];
            copy_or_clear(sweep,
                          room_at(sweep, direction, sequence, state ? ROOM_MEMORY : ROOM_FIRST_HIDDEN).data,
                          initial->data ? rows_at(initial, direction, 0, sequence).data : NULL);
        }
        for (int64_t time = sequence_length(sweep, sequence); time < sweep->steps; time++)
            copy_or_clear(sweep, rows_at(&sweep->outputs, direction, time, sequence).data, NULL);
    }
}

static void end_sequences(const Sweep *sweep, int direction, Range sequences) {
    for (int64_t sequence = sequences.begin; sequence < sequences.end; sequence++) {
        int64_t length = sequence_length(sweep, sequence);
        int64_t last = recurrence_is_reversed(sweep->recurrence, direction) ? 0 : length - 1;
        const float *states[2] = {0};
        if (length > 0) {
            states[0] = rows_at(&sweep->outputs, direction, last, sequence).data;
            states[1] = room_at(sweep, direction, sequence, ROOM_MEMORY).data;
        }
        for (int state = 0; state < COUNT_OF(states) && sweep->final[state].data; state++)
            copy_or_clear(sweep, rows_at(&sweep->final[state], direction, 0, sequence).data, states[state]);
    }
}

static CellPass begin_pass(const Sweep *sweep, int direction) {
    const float *parameters = sweep->parameters + direction * sweep->layout.direction_floats;
    CellPass pass = sweep->passes[direction];
    pass.panels = parameters + sweep->layout.panels;
    pass.extra = sweep->has_peepholes || pass.kind == PASS_GRU ? parameters + sweep->layout.extra : NULL;
    return pass;
}

static CellPass candidate_pass(const Sweep *sweep, CellPass gates) {
    gates.kind = PASS_GRU_CANDIDATE;
    gates.panels += GRU_CANDIDATE * sweep->layout.gate_floats;
    return gates;
}

typedef enum Phase { PHASE_IDLE, PHASE_FIRST, PHASE_LATER } Phase;

static Phase phase_at(const Sweep *sweep, bool is_reversed, int64_t time, int64_t sequence) {
    int64_t length = sequence_length(sweep, sequence);
    if (time >= length)
        return PHASE_IDLE;
    return time == (is_reversed ? length - 1 : 0) ? PHASE_FIRST : PHASE_LATER;
}

// A step's state is read from the output of the one before. Neighbours in the same phase go together.
// Steps take the blocks in opposite orders, so each begins with the weights that the cache still holds.
static void take_step(const Sweep *sweep, CellPass *pass, int direction, Range sequences, int64_t step) {
    bool is_reversed = recurrence_is_reversed(sweep->recurrence, direction);
    int64_t time = is_reversed ? sweep->steps - 1 - step : step;
    pass->descends = step % 2 == 1;
    for (int64_t first = sequences.begin; first < sequences.end; first += pass->sequences) {
        Phase phase = phase_at(sweep, is_reversed, time, first);
        int64_t end = sweep->lengths ? first + 1 : sequences.end;
        while (end < sequences.end && phase_at(sweep, is_reversed, time, end) == phase)
            end++;
        pass->sequences = end - first;
        if (phase == PHASE_IDLE)
            continue;
        pass->inputs = rows_at(&sweep->inputs, direction, time, first);
        pass->previous = phase == PHASE_FIRST
                             ? room_at(sweep, direction, first, ROOM_FIRST_HIDDEN)
                             : rows_at(&sweep->outputs, direction, is_reversed ? time + 1 : time - 1, first);
        pass->next = rows_at(&sweep->outputs, direction, time, first);
        pass->memory = room_at(sweep, direction, first, ROOM_MEMORY);
        if (sweep->looks_ahead)
            sweep->kernels->cell->advance_ahead(pass, room_at(sweep, direction, first, ROOM_CARRIED).data,
                                                phase == PHASE_FIRST);
        else
            sweep->kernels->cell->advance(pass);
    }
}

// ---- Threads ----

static void sweep_group(void *context, int64_t task, int worker) {
    (void)worker;
    const Sweep *sweep = context;
    int direction = task >= sweep->groups;
    Range sequences = split_range(sweep->batch, 1, sweep->groups, task - direction * sweep->groups);
    CellPass pass = begin_pass(sweep, direction);
    begin_sequences(sweep, direction, sequences);
    for (int64_t step = 0; step < sweep->steps; step++) {
        take_step(sweep, &pass, direction, sequences, step);
        if (pass.kind == PASS_GRU_GATES) {
            CellPass candidate = candidate_pass(sweep, pass);
            take_step(sweep, &candidate, direction, sequences, step);
        }
    }
    end_sequences(sweep, direction, sequences);
}

typedef struct SharedStep {
    const Sweep *sweep;
    int64_t step;
    bool is_candidate;
} SharedStep;

static void take_share(void *context, int64_t task, int worker) {
    (void)worker;
    const SharedStep *shared = context;
    const Sweep *sweep = shared->sweep;
    int direction = (int)(task / sweep->shares);
    CellPass pass = begin_pass(sweep, direction);
    if (shared->is_candidate)
        pass = candidate_pass(sweep, pass);
    Range blocks = split_range(pass.blocks, 1, sweep->shares, task % sweep->shares);
    pass.first_block = blocks.begin;
    pass.blocks = blocks.end - blocks.begin;
    take_step(sweep, &pass, direction, (Range){0, sweep->batch}, shared->step);
}

static void sweep_in_shares(const Sweep *sweep, Pool *pool) {
    int directions = sweep->recurrence->directions;
    for (int direction = 0; direction < directions; direction++)
        begin_sequences(sweep, direction, (Range){0, sweep->batch});
    for (int64_t step = 0; step < sweep->steps; step++) {
        pool_run(pool, directions * sweep->shares, take_share, &(SharedStep){sweep, step, false});
        if (recurrence_resets_early(sweep->recurrence))
            pool_run(pool, directions * sweep->shares, take_share, &(SharedStep){sweep, step, true});
    }
    for (int direction = 0; direction < directions; direction++)
        end_sequences(sweep, direction, (Range){0, sweep->batch});
}

Error *sweep_run(const Sweep *sweep, Pool *pool) {
    TRY(recurrence_check_lengths(sweep->lengths, sweep->batch, sweep->steps));
    if (sweep->shares > 1)
        sweep_in_shares(sweep, pool);
    else
        pool_run(sweep->is_threaded ? pool : NULL, sweep->recurrence->directions * sweep->groups, sweep_group,
                 (void *)sweep);
    return NULL;
}
