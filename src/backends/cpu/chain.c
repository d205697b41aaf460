// The result's axes are merged, and a piece is part of the innermost one, or if that is short, several whole
// rows of it. An input that broadcasts within a piece is spread out in scratch, where it stays for as long
// as the pieces need the same elements. So every link is a plain loop over dense operands.
#include "backends/cpu/chain.h"

#include "ops/walk.h"

enum {
    PIECE = 1024,  // floats: a few operands of this size fit the first-level cache
    LONG_ROW = 256 // one such row is worth a call
};

typedef struct ChainJob {
    const Kernels *kernels;
    const Chain *chain;
    const void *inputs[CHAIN_MAX_INPUTS];
    void *output;
    Axis columns;
    Axis rows;
    Axes planes;
    int64_t piece_rows;
    int64_t tasks;
    WorkerScratch scratch; // a piece for each slot, and one for widened bytes
} ChainJob;

// What an input's slot holds: `count` elements, spread from those that begin at `offset`.
typedef struct Held {
    int64_t offset;
    int64_t count;
} Held;

typedef struct Worker {
    const ChainJob *job;
    float *scratch;
    const float *slots[CHAIN_MAX_INPUTS + CHAIN_MAX_LINKS];
    Held held[CHAIN_MAX_INPUTS];
} Worker;

static void widen(const ChainJob *job, int input, int64_t offset, float *to, int64_t count) {
    const uint8_t *from = (const uint8_t *)job->inputs[input] + offset;
    const QuantizedInput *quantized = &job->chain->quantized[input];
    if (quantized->integers)
        job->kernels->integer->dequantize(from, quantized->integers->tensor.dtype, quantized->scale,
                                          quantized->coding.zero_point - quantized->coding.flip, to, count);
    else
        job->kernels->elementwise->choose(from, 1, 0, to, count);
}

static void fetch_input(Worker *worker, int input, int64_t offset, Block piece) {
    const ChainJob *job = worker->job;
    bool is_narrow = dtype_in(job->chain->inputs[input]->tensor.dtype, DTYPES_BYTE | DTYPE(BOOL));
    int64_t rows = job->rows.strides[input] ? piece.rows : 1;
    int64_t columns = job->columns.strides[input] ? piece.columns : 1;
    int64_t count = piece.rows * piece.columns;
    bool is_dense = rows * columns == count;
    if (is_dense && !is_narrow) {
        worker->slots[input] = (const float *)job->inputs[input] + offset;
        return;
    }
    float *to = worker->scratch + input * PIECE;
    worker->slots[input] = to;
    if (worker->held[input].offset == offset && worker->held[input].count >= count)
        return;
    worker->held[input] = (Held){offset, count};

    float *widened = is_dense ? to : worker->scratch + job->chain->slot_count * PIECE;
    if (is_narrow)
        widen(job, input, offset, widened, rows * columns);
    const float *from = is_narrow ? widened : (const float *)job->inputs[input] + offset;
    if (!is_dense && columns == 1)
        job->kernels->elementwise->spread(from, to, rows, count / rows);
    else if (!is_dense)
        job->kernels->copy->rows(&(WordCopy){from, 0, to, columns, piece.rows, columns});
}

static void run_links(Worker *worker, int64_t at, int64_t count) {
    const Kernels *kernels = worker->job->kernels;
    const Chain *chain = worker->job->chain;
    DType dtype = chain->output->tensor.dtype;
    float *to = NULL;
    for (int i = 0; i < chain->link_count; i++) {
        const Link *link = &chain->links[i];
        const float *operands[] = {worker->slots[link->operands[0]], worker->slots[link->operands[1]],
                                   worker->slots[link->operands[2]]};
        bool is_result = i + 1 == chain->link_count && dtype == RABBET_FLOAT32;
        to = is_result ? (float *)worker->job->output + at : worker->scratch + link->result * PIECE;
        if (link->is_activation)
            kernels->activation->apply(&link->activation, operands[0], to, count);
        else
            kernels->elementwise->formulas[link->formula](operands, to, count);
    }
    if (dtype == RABBET_BOOL)
        kernels->elementwise->to_truths(to, (uint8_t *)worker->job->output + at, count);
    else if (dtype != RABBET_FLOAT32)
        kernels->integer->quantize(to, chain->scale, &chain->rounder, dtype,
                                   (uint8_t *)worker->job->output + at, count);
}

// The range counts elements of the result. If a piece has several rows, it begins and ends where rows do.
static void run_plane(Worker *worker, int64_t plane, Range range) {
    const ChainJob *job = worker->job;
    int64_t length = job->columns.extent;
    int64_t origins[CHAIN_MAX_INPUTS];
    axes_locate(&job->planes, plane, origins);
    Block piece = {.row = range.begin / length - plane * job->rows.extent, .column = range.begin % length};
    for (int64_t at = range.begin; at < range.end;) {
        int64_t left = range.end - at;
        piece.columns = MIN(MIN(PIECE, length - piece.column), left);
        piece.rows = left >= job->piece_rows * length ? job->piece_rows : MAX(left / length, 1);
        for (int input = 0; input < job->chain->input_count; input++) {
            int64_t offset =
                piece.row * job->rows.strides[input] + piece.column * job->columns.strides[input];
            fetch_input(worker, input, origins[input] + offset, piece);
        }
        run_links(worker, at, piece.rows * piece.columns);
        at += piece.rows * piece.columns;
        piece.column += piece.columns;
        if (piece.column == length) {
            piece.column = 0;
            piece.row += piece.rows;
        }
    }
}

static void run(void *context, int64_t task, int worker_index) {
    const ChainJob *job = context;
    Worker worker = {job, worker_scratch(&job->scratch, worker_index)};
    for (int slot = job->chain->input_count; slot < job->chain->slot_count; slot++)
        worker.slots[slot] = worker.scratch + slot * PIECE;
    int64_t plane_size = job->rows.extent * job->columns.extent;
    int64_t unit = job->piece_rows > 1 ? job->columns.extent : LINE_FLOATS;
    Range all = split_range(axes_positions(&job->planes) * plane_size, unit, job->tasks, task);
    for (Range range; split_next_run(&all, plane_size, &range);)
        run_plane(&worker, range.begin / plane_size, range);
}

// For each vector of the result.
static double chain_cycles(const Chain *chain) {
    double cycles = 2 + chain->input_count;
    for (int i = 0; i < chain->link_count; i++) {
        const Link *link = &chain->links[i];
        bool is_slow = link->is_activation ? link->activation.kind > ACTIVATION_PRELU
                                           : link->formula >= FORMULA_EXP && link->formula <= FORMULA_ERF;
        cycles += is_slow ? 12 : 2;
    }
    return cycles;
}

void chain_plan(Planner *planner, const Chain *chain) {
    const Shape *shape = plan_shape(planner, chain->output);
    int64_t count = shape_count(shape);
    ChainJob *job = ARENA_NEW(planner->arena, ChainJob);
    job->kernels = planner->kernels;
    job->chain = chain;
    int64_t strides[CHAIN_MAX_INPUTS][MAX_RANK];
    for (int i = 0; i < chain->input_count; i++) {
        const Tensor *input = plan_tensor(planner, chain->inputs[i]);
        broadcast_strides(&input->shape, shape->rank, strides[i]);
        plan_read(planner, &job->inputs[i], chain->inputs[i]);
        if (input->dtype == chain->output->tensor.dtype && tensor_count(input) == count)
            plan_offer_in_place(planner, chain->output, chain->inputs[i]);
    }
    job->planes = axes_merge(shape, chain->input_count, strides);
    job->columns = axes_take(&job->planes, 0);
    job->rows = axes_take(&job->planes, 0);
    job->piece_rows = job->columns.extent >= LONG_ROW ? 1 : PIECE / job->columns.extent;
    double cycles = chain_cycles(chain) * (double)count / planner->kernels->lanes;
    job->tasks = split_tasks(cycles, divide_up(count, PIECE), planner->threads);
    plan_write(planner, &job->output, chain->output);
    plan_worker_scratch(planner, &job->scratch, (chain->slot_count + 1) * PIECE * sizeof(float));
    plan_tasks(planner, "elementwise", job->tasks, run, job);
}
