// Softmax and LogSoftmax, on a tensor seen as [outer, length, inner].
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"

typedef struct SoftmaxJob {
    const Kernels *kernels;
    const float *from;
    float *to;
    int64_t outer;
    int64_t length;
    int64_t inner;
    bool is_log;
    int64_t tasks;
} SoftmaxJob;

static bool supports(const Node *node, const char **out_reason) {
    return (node_is(node, "Softmax") || node_is(node, "LogSoftmax")) &&
           step_takes_float32(node->inputs[0], out_reason);
}

static void run_rows(void *context, int64_t task, int worker) {
    (void)worker;
    const SoftmaxJob *job = context;
    Range rows = split_range(job->outer, 1, job->tasks, task);
    int64_t length = job->length;
    if (length > SHORT_ROW || job->outer < SHORT_ROW) {
        int64_t at = rows.begin * length;
        job->kernels->softmax->rows(job->from + at, job->to + at, rows.end - rows.begin, length, job->is_log);
        return;
    }
    for (Range run; split_next_run(&rows, SHORT_ROWS_AT_ONCE, &run);) {
        float turned[SHORT_ROW * SHORT_ROWS_AT_ONCE];
        int64_t count = run.end - run.begin;
        job->kernels->copy->transpose(
            &(WordCopy){job->from + run.begin * length, length, turned, count, count, length});
        job->kernels->softmax->columns(turned, turned, count, length, count, job->is_log);
        job->kernels->copy->transpose(
            &(WordCopy){turned, count, job->to + run.begin * length, length, length, count});
    }
}

static void run_columns(void *context, int64_t task, int worker) {
    (void)worker;
    const SoftmaxJob *job = context;
    Range all = split_range(job->outer * job->inner, LINE_FLOATS, job->tasks, task);
    for (Range run; split_next_run(&all, job->inner, &run);) {
        int64_t at = run.begin / job->inner * job->length * job->inner + run.begin % job->inner;
        job->kernels->softmax->columns(job->from + at, job->to + at, job->inner, job->length,
                                       run.end - run.begin, job->is_log);
    }
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    const Shape *shape = plan_shape(planner, node->inputs[0]);
    int axis = node_axis(node, shape->rank);
    SoftmaxJob *job = ARENA_NEW(planner->arena, SoftmaxJob);
    job->kernels = planner->kernels;
    job->outer = shape_product(shape, 0, axis);
    job->length = shape->dims[axis];
    job->inner = shape_product(shape, axis + 1, shape->rank);
    job->is_log = node_is(node, "LogSoftmax");
    int64_t most = job->inner == 1 ? job->outer : divide_up(job->outer * job->inner, LINE_FLOATS);
    double cycles = 12 * (double)shape_count(shape) / planner->kernels->lanes + 60 * (double)most;
    job->tasks = split_tasks(cycles, most, planner->threads);
    plan_read(planner, &job->from, node->inputs[0]);
    plan_write(planner, &job->to, node->outputs[0]);
    plan_offer_in_place(planner, node->outputs[0], node->inputs[0]);
    plan_tasks(planner, "softmax", job->tasks, job->inner == 1 ? run_rows : run_columns, job);
}

const StepKind softmax_step = {supports, NULL, plan};
