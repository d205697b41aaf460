// Gather, on a table seen as [outer, length, block]. The table is read where it lies, however it is aligned.
#include "ops/gather.h"

#include "backends/cpu/boxes.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"

typedef struct GatherJob {
    const char *table;
    Shape shape; // of the table
    int axis;
    Tensor indices;
    int64_t *positions; // the indices, checked and counted from the front
    char *output;
    int64_t outer;
    int64_t count; // of the indices
    int64_t block_bytes;
    int64_t tasks;
} GatherJob;

static bool supports(const Node *node, const char **out_reason) {
    return node_is(node, "Gather") && step_takes_whole_bytes(node->inputs[0], out_reason);
}

// Inlined with a constant size, the memcpy is one move.
static inline void pick_blocks(const GatherJob *job, Range blocks, int64_t size) {
    const int64_t *positions = job->positions;
    int64_t count = job->count;
    int64_t table_bytes = job->shape.dims[job->axis] * size;
    const char *table = job->table + blocks.begin / count * table_bytes;
    for (int64_t origin = blocks.begin - blocks.begin % count; origin < blocks.end; origin += count) {
        char *output = job->output + origin * size;
        int64_t end = MIN(blocks.end - origin, count);
#pragma GCC unroll 8
        for (int64_t i = MAX(blocks.begin - origin, 0); i < end; i++)
            memcpy(output + i * size, table + positions[i] * size, size);
        table += table_bytes;
    }
}

static void run_task(void *context, int64_t task, int worker) {
    (void)worker;
    const GatherJob *job = context;
    Range blocks = split_range(job->outer * job->count, 1, job->tasks, task);
    if (job->block_bytes == sizeof(float))
        pick_blocks(job, blocks, sizeof(float));
    else if (job->block_bytes == sizeof(int64_t))
        pick_blocks(job, blocks, sizeof(int64_t));
    else
        pick_blocks(job, blocks, job->block_bytes);
}

static Error *run(void *context, Pool *pool) {
    const GatherJob *job = context;
    TRY(gather_read_indices(&job->indices, &job->shape, job->axis, job->positions));
    pool_run(pool, job->tasks, run_task, context);
    return NULL;
}

// One index that is known already, and valid, makes a slice.
static bool plan_as_slice(Planner *planner, const Node *node, int axis) {
    const Tensor *indices = plan_tensor(planner, node->inputs[1]);
    const Shape *shape = plan_shape(planner, node->inputs[0]);
    if (!indices->data || tensor_count(indices) != 1)
        return false;
    int64_t index = tensor_int(indices, 0);
    index += index < 0 ? shape->dims[axis] : 0;
    if (index < 0 || index >= shape->dims[axis])
        return false;
    BoxSide table = box_side(planner, node->inputs[0]);
    BoxSide from = {table.value, index * table.strides[axis]};
    for (int kept = 0; kept < shape->rank; kept++) {
        if (kept != axis)
            from.strides[kept < axis ? kept : kept - 1 + indices->shape.rank] = table.strides[kept];
    }
    Boxes *boxes = boxes_create(planner);
    boxes_add_or_view(planner, boxes, &from, node->outputs[0]);
    boxes_plan(planner, boxes, "gather");
    return true;
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    const Tensor *table = plan_tensor(planner, node->inputs[0]);
    const Tensor *indices = plan_tensor(planner, node->inputs[1]);
    int axis = node_axis(node, table->shape.rank);
    if (plan_as_slice(planner, node, axis))
        return;
    GatherJob *job = ARENA_NEW(planner->arena, GatherJob);
    job->shape = table->shape;
    job->axis = axis;
    job->indices = *indices;
    job->outer = shape_product(&table->shape, 0, axis);
    job->count = tensor_count(indices);
    job->block_bytes =
        (int64_t)dtype_bytes(table->dtype, shape_product(&table->shape, axis + 1, table->shape.rank));
    int64_t blocks = job->outer * job->count;
    job->tasks = split_tasks((double)blocks * (4 + (double)job->block_bytes / 8), blocks, planner->threads);
    plan_read_unaligned(planner, &job->table, node->inputs[0]);
    plan_read(planner, &job->indices.data, node->inputs[1]);
    plan_write(planner, &job->output, node->outputs[0]);
    plan_scratch(planner, &job->positions, job->count * sizeof(int64_t));
    plan_call(planner, "gather", run, job);
}

const StepKind gather_step = {supports, NULL, plan};
