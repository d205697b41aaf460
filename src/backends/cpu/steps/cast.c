// Cast between numbers, on every thread. It also keeps the index arithmetic of a model from cutting its
// engine.
#include "backends/cpu/steps/kinds.h"
#include "graph/convert.h"

typedef struct CastJob {
    const char *from;
    DType from_dtype;
    char *to;
    DType to_dtype;
    int64_t count;
    int64_t tasks;
} CastJob;

static bool supports(const Node *node, const char **out_reason) {
    const DTypeSet plain = DTYPES_NUMBER | DTYPE(BOOL);
    if (!node_is(node, "Cast"))
        return false;
    return (dtype_in(node->inputs[0]->tensor.dtype, plain) &&
            dtype_in(node->outputs[0]->tensor.dtype, plain)) ||
           step_refuse(out_reason, "it has a packed type or an 8-bit float");
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const CastJob *job = context;
    Range range = split_range(job->count, LINE_BYTES, job->tasks, task);
    convert_elements(job->to + dtype_bytes(job->to_dtype, range.begin), job->to_dtype,
                     job->from + dtype_bytes(job->from_dtype, range.begin), job->from_dtype,
                     range.end - range.begin);
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    CastJob *job = ARENA_NEW(planner->arena, CastJob);
    job->from_dtype = node->inputs[0]->tensor.dtype;
    job->to_dtype = node->outputs[0]->tensor.dtype;
    job->count = tensor_count(plan_tensor(planner, node->inputs[0]));
    job->tasks = split_tasks((double)job->count, job->count, planner->threads);
    plan_read_unaligned(planner, &job->from, node->inputs[0]);
    plan_write(planner, &job->to, node->outputs[0]);
    plan_tasks(planner, "cast", job->tasks, run, job);
}

const StepKind cast_step = {supports, NULL, plan};
