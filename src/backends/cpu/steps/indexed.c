// The gathers and scatters whose indices name elements or tuples.
//
// Exporters write an assignment to a slice as a scatter with an index for every element. So indices that
// the plan knows are resolved once, and neighbours are joined into longer blocks.
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/gather.h"

enum { DATA, INDICES, UPDATES };

typedef struct IndexedJob {
    OpCall call; // for indices that come at run time
    bool is_resolved;
    Blocks blocks;
    size_t position_bytes;
    size_t block_bytes;
    const char *data;
    size_t data_bytes;
    const char *updates; // NULL for a gather
    char *output;
    int64_t tasks;
} IndexedJob;

static bool is_scatter(const Node *node) {
    return node_is(node, "ScatterND") || node_is(node, "ScatterElements");
}

static bool supports(const Node *node, const char **out_reason) {
    if (!is_scatter(node) && !node_is(node, "GatherND") && !node_is(node, "GatherElements"))
        return false;
    if (is_scatter(node) && !text_equal(node_string(node, "reduction"), "none"))
        return step_refuse(out_reason, "it combines its updates");
    return step_takes_whole_bytes(node->inputs[DATA], out_reason);
}

// Inlined with a constant size, the memcpy is one move. The job is a copy, which no store can change.
static inline void move_blocks(IndexedJob job, Range blocks, size_t size) {
    const int64_t *positions = job.blocks.positions;
    for (int64_t i = blocks.begin; i < blocks.end && job.updates; i++)
        memcpy(job.output + positions[i] * job.position_bytes, job.updates + i * size, size);
    for (int64_t i = blocks.begin; i < blocks.end && !job.updates; i++)
        memcpy(job.output + i * size, job.data + positions[i] * job.position_bytes, size);
}

static void run_task(void *context, int64_t task, int worker) {
    (void)worker;
    const IndexedJob *job = context;
    Range blocks = split_range(job->blocks.count, 1, job->tasks, task);
    if (job->block_bytes == sizeof(float))
        move_blocks(*job, blocks, sizeof(float));
    else if (job->block_bytes == sizeof(int64_t))
        move_blocks(*job, blocks, sizeof(int64_t));
    else
        move_blocks(*job, blocks, job->block_bytes);
}

static Error *run(void *context, Pool *pool) {
    const IndexedJob *job = context;
    if (!job->is_resolved)
        TRY(gather_locate(&job->call, &job->blocks));
    if (job->data_bytes > 0 && job->output != job->data)
        memcpy(job->output, job->data, job->data_bytes);
    pool_run(pool, job->tasks, run_task, context);
    return NULL;
}

// The most blocks at a time that always follow one another in the data.
static int64_t common_run(const Blocks *blocks) {
    int64_t run = blocks->count;
    for (int64_t i = 1; i < blocks->count && run > 1; i++) {
        if (blocks->positions[i] == blocks->positions[i - 1] + 1)
            continue;
        for (int64_t divisor = i; divisor > 0;) {
            int64_t rest = run % divisor;
            run = divisor;
            divisor = rest;
        }
    }
    return MAX(run, 1);
}

// An index out of range is left for the run to report.
static bool resolve(Planner *planner, IndexedJob *job, Tensor indices) {
    if (!indices.data)
        return false;
    Arena *scratch = arena_child(planner->arena);
    indices.data = arena_copy(scratch, indices.data, tensor_bytes(&indices)); // for its alignment
    OpCall call = job->call;
    call.inputs = (const Tensor *[]){job->call.inputs[DATA], &indices};
    call.scratch = scratch;
    Blocks found;
    Error *error = gather_find_blocks(&call, &found);
    if (!error) {
        int64_t run = common_run(&found);
        job->blocks.count /= run;
        job->block_bytes *= run;
        job->blocks.positions = ARENA_ARRAY(planner->arena, int64_t, job->blocks.count);
        for (int64_t i = 0; i < job->blocks.count; i++)
            job->blocks.positions[i] = found.positions[i * run];
    }
    bool is_resolved = !error;
    error_free(error);
    arena_destroy(scratch);
    return is_resolved;
}

static void plan_indices(Planner *planner, const Node *node, IndexedJob *job) {
    // The plan's own copies, since those of the planner do not last.
    Tensor *tensors = ARENA_ARRAY(planner->arena, Tensor, UPDATES);
    const Tensor **inputs = ARENA_ARRAY(planner->arena, const Tensor *, UPDATES);
    for (int slot = DATA; slot < UPDATES; slot++) {
        tensors[slot] = *plan_tensor(planner, node->inputs[slot]);
        inputs[slot] = &tensors[slot];
    }
    job->call = (OpCall){node, inputs, UPDATES};
    job->blocks = gather_count_blocks(&job->call);
    job->position_bytes = dtype_bytes(tensors[DATA].dtype, job->blocks.length);
    job->block_bytes = job->position_bytes;
    job->is_resolved = resolve(planner, job, tensors[INDICES]);
    if (job->is_resolved)
        return;
    plan_read(planner, &tensors[INDICES].data, node->inputs[INDICES]);
    plan_scratch(planner, &job->blocks.positions, job->blocks.count * sizeof(int64_t));
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    IndexedJob *job = ARENA_NEW(planner->arena, IndexedJob);
    plan_indices(planner, node, job);
    plan_read_unaligned(planner, &job->data, node->inputs[DATA]);
    plan_write(planner, &job->output, node->outputs[0]);
    if (is_scatter(node)) {
        // One task, since the last update to name a place must win.
        job->tasks = job->blocks.count > 0;
        job->data_bytes = tensor_bytes(plan_tensor(planner, node->inputs[DATA]));
        plan_read_unaligned(planner, &job->updates, node->inputs[UPDATES]);
        plan_offer_in_place(planner, node->outputs[0], node->inputs[DATA]);
    } else {
        double cycles = (double)job->blocks.count * (4 + (double)job->block_bytes / 8);
        job->tasks = split_tasks(cycles, job->blocks.count, planner->threads);
    }
    plan_call(planner, is_scatter(node) ? "scatter" : "gather", run, job);
}

const StepKind indexed_step = {supports, NULL, plan};
