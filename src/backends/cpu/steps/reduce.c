// Reductions over adjacent axes, on a tensor seen as [outer, length, inner].
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"

typedef struct Recipe {
    const char *op_name;
    ReductionKind kind;
    bool averages;
    bool takes_root;
} Recipe;

static const Recipe recipes[] = {
    {"ReduceSum", REDUCE_SUM},
    {"ReduceMean", REDUCE_SUM, .averages = true},
    {"ReduceL1", REDUCE_MAGNITUDES},
    {"ReduceSumSquare", REDUCE_SQUARES},
    {"ReduceL2", REDUCE_SQUARES, .takes_root = true},
    {"ReduceMax", REDUCE_MAX},
    {"ReduceMin", REDUCE_MIN},
};

typedef struct ReduceJob {
    const Kernels *kernels;
    const Recipe *recipe;
    const float *from;
    float *to;
    int64_t outer;
    int64_t length;
    int64_t inner;
    float scale;
    int64_t tasks;
} ReduceJob;

static const Recipe *find_recipe(const Node *node) {
    for (int i = 0; i < COUNT_OF(recipes); i++) {
        if (node_is(node, recipes[i].op_name))
            return &recipes[i];
    }
    return NULL;
}

// False unless the reduced axes are known, and only axes of size 1 lie between them.
static bool find_axes(const Node *node, Range *out_axes) {
    const Shape *shape = value_shape(node->inputs[0]);
    const Value *list = node_input(node, 1);
    if (shape->rank == RANK_UNKNOWN || (list && !value_is_constant(list)))
        return false;
    int64_t count = list ? tensor_count(&list->tensor) : 0;
    unsigned mask = count == 0 && !node_int(node, "noop_with_empty_axes") ? (1U << shape->rank) - 1 : 0;
    for (int64_t i = 0; i < count; i++)
        mask |= 1U << (tensor_int(&list->tensor, i) + shape->rank) % shape->rank;
    if (mask == 0)
        return false;
    *out_axes = (Range){__builtin_ctz(mask), 32 - __builtin_clz(mask)};
    for (int64_t axis = out_axes->begin; axis < out_axes->end; axis++) {
        if (!(mask >> axis & 1) && shape->dims[axis] != 1)
            return false;
    }
    return true;
}

static bool supports(const Node *node, const char **out_reason) {
    if (!find_recipe(node) || !step_takes_float32(node->inputs[0], out_reason))
        return false;
    return find_axes(node, &(Range){0}) || step_refuse(out_reason, "its axes are not known to be adjacent");
}

static void reduce_rows(const ReduceJob *job, Range rows) {
    const Kernels *kernels = job->kernels;
    int64_t length = job->length;
    if (length > SHORT_ROW || job->outer < SHORT_ROW) {
        MatrixView matrix = {job->from + rows.begin * length, length, rows.end - rows.begin, length};
        kernels->reduction->along_rows[job->recipe->kind](
            &(Reduction){matrix, job->to + rows.begin, job->scale});
        return;
    }
    for (Range run; split_next_run(&rows, SHORT_ROWS_AT_ONCE, &run);) {
        float turned[SHORT_ROW * SHORT_ROWS_AT_ONCE];
        int64_t count = run.end - run.begin;
        kernels->copy->transpose(
            &(WordCopy){job->from + run.begin * length, length, turned, count, count, length});
        Reduction reduction = {{turned, count, length, count}, job->to + run.begin, job->scale};
        kernels->reduction->down_columns[job->recipe->kind](&reduction);
    }
}

static void reduce_columns(const ReduceJob *job, Range columns) {
    int64_t inner = job->inner;
    for (Range run; split_next_run(&columns, inner, &run);) {
        const float *from = job->from + run.begin / inner * job->length * inner + run.begin % inner;
        Reduction reduction = {
            {from, inner, job->length, run.end - run.begin}, job->to + run.begin, job->scale};
        job->kernels->reduction->down_columns[job->recipe->kind](&reduction);
    }
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const ReduceJob *job = context;
    Range results = split_range(job->outer * job->inner, job->inner == 1 ? 1 : LINE_FLOATS, job->tasks, task);
    if (job->inner == 1)
        reduce_rows(job, results);
    else
        reduce_columns(job, results);
    float *to = job->to + results.begin;
    if (job->recipe->takes_root)
        job->kernels->elementwise->formulas[FORMULA_SQRT]((const float *[]){to}, to,
                                                          results.end - results.begin);
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    const Shape *shape = plan_shape(planner, node->inputs[0]);
    Range axes = {0};
    find_axes(node, &axes);
    ReduceJob *job = ARENA_NEW(planner->arena, ReduceJob);
    job->kernels = planner->kernels;
    job->recipe = find_recipe(node);
    job->outer = shape_product(shape, 0, (int)axes.begin);
    job->length = shape_product(shape, (int)axes.begin, (int)axes.end);
    job->inner = shape_product(shape, (int)axes.end, shape->rank);
    job->scale = job->recipe->averages ? 1 / (float)job->length : 1;
    int64_t most = job->inner == 1 ? job->outer : divide_up(job->outer * job->inner, LINE_FLOATS);
    double cycles = 2 * (double)shape_count(shape) / planner->kernels->lanes + 20 * (double)most;
    job->tasks = split_tasks(cycles, most, planner->threads);
    plan_read(planner, &job->from, node->inputs[0]);
    plan_write(planner, &job->to, node->outputs[0]);
    plan_tasks(planner, "reduce", job->tasks, run, job);
}

const StepKind reduce_step = {supports, NULL, plan};
