// Gather of rows from a quantized table, of which only those rows are dequantized. The pass `lookups` leaves
// these tables: those with scales for each row or block, and those of fewer than 8 bits.
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "graph/convert.h"
#include "ops/gather.h"
#include "ops/groups.h"
#include "ops/weights.h"

typedef struct LookupJob {
    const Tensor *table;
    Scaling scaling;
    Tensor indices;
    int64_t *positions;
    float *output;
    int64_t tasks;
} LookupJob;

static bool supports(const Node *node, const char **out_reason) {
    const Node *dequantize = node_is(node, "Gather") ? match_quantized_weights(node->inputs[0]) : NULL;
    if (!dequantize || value_rank(node->inputs[0]) != 2 || node_axis(node, 2) != 0)
        return false;
    const Tensor *table = &dequantize->inputs[0]->tensor;
    return step_takes_float32(node->outputs[0], out_reason) &&
           table->shape.dims[1] * dtype_bits(table->dtype) % 8 == 0 && dtype_bits(table->dtype) <= 8 &&
           !dtype_is_float(table->dtype);
}

// The constants are read where they lie, which an engine file must be told.
static const void *compile(Compiler *compiler, const Node *node) {
    const Node *dequantize = node->inputs[0]->producer;
    for (int slot = 0; slot < dequantize->input_count; slot++) {
        if (dequantize->inputs[slot])
            compile_read_weights(compiler, dequantize->inputs[slot]);
    }
    compile_bypass(compiler, node->inputs[0]);
    return node;
}

// The elements of a row that share their parameters come in runs of one length.
static void dequantize_row(const LookupJob *job, int64_t row, float *to) {
    const Scaling *scaling = &job->scaling;
    int64_t length = job->table->shape.dims[1];
    int64_t block_size = MAX(scaling->block_size, 1);
    int64_t run = scaling->axis == 1 ? MIN(block_size, length) : scaling->block_size > 0 ? 1 : length;
    int64_t index = divide_up(length, run) * (scaling->axis == 0        ? row / block_size
                                              : scaling->block_size > 0 ? row
                                                                        : 0);
    convert_elements(to, RABBET_FLOAT32,
                     (const char *)job->table->data + dtype_bytes(scaling->dtype, row * length),
                     scaling->dtype, length);
    for (int64_t first = 0; first < length; first += run, index++) {
        float scale = scaling_scale(scaling, index);
        float zero_point = (float)scaling_zero_point(scaling, index);
        for (int64_t i = first; i < MIN(first + run, length); i++)
            to[i] = (to[i] - zero_point) * scale;
    }
}

static void run_task(void *context, int64_t task, int worker) {
    (void)worker;
    const LookupJob *job = context;
    Range rows = split_range(tensor_count(&job->indices), 1, job->tasks, task);
    for (int64_t i = rows.begin; i < rows.end; i++)
        dequantize_row(job, job->positions[i], job->output + i * job->table->shape.dims[1]);
}

static Error *run(void *context, Pool *pool) {
    const LookupJob *job = context;
    TRY(gather_read_indices(&job->indices, &job->table->shape, 0, job->positions));
    pool_run(pool, job->tasks, run_task, context);
    return NULL;
}

static void plan(Planner *planner, const void *compiled) {
    enum { ELEMENT_CYCLES = 4 };
    const Node *node = compiled;
    const Node *dequantize = node->inputs[0]->producer;
    int64_t elements = tensor_count(plan_tensor(planner, node->outputs[0]));
    LookupJob *job = ARENA_NEW(planner->arena, LookupJob);
    *job = (LookupJob){&dequantize->inputs[0]->tensor, scaling_of(dequantize),
                       *plan_tensor(planner, node->inputs[1])};
    int64_t count = tensor_count(&job->indices);
    job->tasks = split_tasks((double)elements * ELEMENT_CYCLES, count, planner->threads);
    plan_read(planner, &job->indices.data, node->inputs[1]);
    plan_write(planner, &job->output, node->outputs[0]);
    plan_scratch(planner, &job->positions, count * sizeof(int64_t));
    plan_call(planner, "lookup", run, job);
}

const StepKind lookup_step = {supports, compile, plan};
