// OneHot, with the Cast that exporters put after it: that need only change its two values.
#include "ops/one_hot.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "graph/convert.h"

typedef struct OneHot {
    const Node *node;
    const Value *result;
} OneHot;

typedef struct OneHotJob {
    Lines lines;
    Tensor indices;
    Tensor values;
    DType dtype;
    char *output;
    int64_t *wide_indices;
    int64_t tasks;
} OneHotJob;

static const DTypeSet PLAIN_DTYPES = DTYPES_NUMBER | DTYPE(BOOL);

static bool supports(const Node *node, const char **out_reason) {
    return node_is(node, "OneHot") && (dtype_in(node->outputs[0]->tensor.dtype, PLAIN_DTYPES) ||
                                       step_refuse(out_reason, "its values are 8-bit floats"));
}

static const void *compile(Compiler *compiler, const Node *node) {
    OneHot *hot = ARENA_NEW(compiler->arena, OneHot);
    *hot = (OneHot){node, node->outputs[0]};
    const Node *cast = compile_follower(compiler, hot->result);
    if (node_is(cast, "Cast") && dtype_in(cast->outputs[0]->tensor.dtype, PLAIN_DTYPES)) {
        compile_claim(compiler, cast);
        hot->result = cast->outputs[0];
    }
    return hot;
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const OneHotJob *job = context;
    Range planes = split_range(job->lines.outer, 1, job->tasks, task);
    Lines lines = {planes.end - planes.begin, job->lines.length, job->lines.inner};
    int64_t first = planes.begin * lines.inner;
    convert_elements(job->wide_indices + first, RABBET_INT64,
                     (const char *)job->indices.data + dtype_bytes(job->indices.dtype, first),
                     job->indices.dtype, lines.outer * lines.inner);
    int64_t values[2] = {0};
    convert_elements(values, job->dtype, job->values.data, job->values.dtype, COUNT_OF(values));
    one_hot_fill(job->output + dtype_bytes(job->dtype, first * lines.length), lines,
                 job->wide_indices + first, values, dtype_size(job->dtype));
}

static void plan(Planner *planner, const void *compiled) {
    const OneHot *hot = compiled;
    const Node *node = hot->node;
    const Tensor *result = plan_tensor(planner, hot->result);
    OneHotJob *job = ARENA_NEW(planner->arena, OneHotJob);
    // The shape rule has passed this axis.
    error_free(find_lines(&result->shape, node_int(node, "axis"), &job->lines));
    job->indices = *plan_tensor(planner, node->inputs[HOT_INDICES]);
    job->values = *plan_tensor(planner, node->inputs[HOT_VALUES]);
    job->dtype = result->dtype;
    job->tasks = split_tasks((double)tensor_bytes(result) / 16, job->lines.outer, planner->threads);
    plan_read_unaligned(planner, &job->indices.data, node->inputs[HOT_INDICES]);
    plan_read_unaligned(planner, &job->values.data, node->inputs[HOT_VALUES]);
    plan_write(planner, &job->output, hot->result);
    plan_scratch(planner, &job->wide_indices, tensor_count(&job->indices) * sizeof(int64_t));
    plan_tasks(planner, "one hot", job->tasks, run, job);
}

const StepKind one_hot_step = {supports, compile, plan};
