// Resize, by the portable kernel's tables of taps, which are made once for each plan. A job for each axis
// sees its tensor as [outer, length, inner], and blends whole inner rows, or for bytes, picks them.
#include "ops/resize.h"

#include "backends/cpu/conversion.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"

typedef struct ResizeJob {
    const ReductionKernels *kernels;
    Blend blend;
    bool has_bytes;
    const void *from;
    void *to;
    int64_t outer;
    ResizeAxis axis;
    int64_t tasks;
} ResizeJob;

static bool picks_bytes(const Node *node) {
    return dtype_in(node->inputs[0]->tensor.dtype, DTYPES_BYTE) &&
           text_equal(node_string(node, "mode"), "nearest");
}

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is(node, "Resize") || !(picks_bytes(node) || step_takes_float32(node->inputs[0], out_reason)))
        return false;
    return !text_equal(node_string(node, "coordinate_transformation_mode"), "tf_crop_and_resize") ||
           step_refuse(out_reason, "it crops");
}

static void pick_rows(const Blend *blend, const char *from, char *to, Range rows) {
    for (int64_t row = rows.begin; row < rows.end; row++)
        memcpy(to + row * blend->columns, from + blend->sources[blend->starts[row]] * blend->columns,
               blend->columns);
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const ResizeJob *job = context;
    int64_t length = job->axis.output;
    Range all = split_range(job->outer * length, 1, job->tasks, task);
    for (Range rows; split_next_run(&all, length, &rows);) {
        int64_t outer = rows.begin / length;
        int64_t from = outer * job->axis.input * job->blend.columns;
        int64_t to = outer * length * job->blend.columns;
        Range own = {rows.begin - outer * length, rows.end - outer * length};
        if (job->has_bytes)
            pick_rows(&job->blend, (const char *)job->from + from, (char *)job->to + to, own);
        else
            job->kernels->blend(&job->blend, (const float *)job->from + from, (float *)job->to + to, own);
    }
}

// The shape is that of the job's result.
static ResizeJob *add_job(Planner *planner, const Shape *shape, int axis, ResizeAxis sizes, ResizeTaps taps) {
    int64_t tap_count = taps.starts[sizes.output];
    float *weights = ARENA_ARRAY(planner->arena, float, tap_count);
    for (int64_t i = 0; i < tap_count; i++)
        weights[i] = (float)taps.weights[i];
    ResizeJob *job = ARENA_NEW(planner->arena, ResizeJob);
    job->kernels = planner->kernels->reduction;
    job->blend = (Blend){taps.starts, taps.sources, weights, shape_product(shape, axis + 1, shape->rank)};
    job->outer = shape_product(shape, 0, axis);
    job->axis = sizes;
    double vectors = (double)divide_up(job->blend.columns, planner->kernels->lanes);
    double cycles = (double)job->outer * (double)tap_count * (4 + 2 * vectors);
    job->tasks = split_tasks(cycles, job->outer * sizes.output, planner->threads);
    plan_tasks(planner, "resize", job->tasks, run, job);
    return job;
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    OpCall call = plan_op_call(planner, node);
    Resize resize;
    // The shape rule has passed this very call.
    error_free(resize_resolve(&call, &resize));
    ResizeTaps taps[MAX_RANK];
    for (int axis = 0; axis < resize.rank; axis++)
        taps[axis] = resize_taps(planner->arena, &resize, axis);
    int axes[MAX_RANK];
    int passes = resize_order_passes(&resize, taps, axes);
    if (passes == 0)
        plan_view(planner, node->outputs[0], node->inputs[0], 0);

    Shape shape = call.inputs[0]->shape;
    const ResizeJob *previous = NULL;
    for (int i = 0; i < passes; i++) {
        int axis = axes[i];
        shape.dims[axis] = resize.axes[axis].output;
        ResizeJob *job = add_job(planner, &shape, axis, resize.axes[axis], taps[axis]);
        job->has_bytes = picks_bytes(node);
        if (previous)
            plan_same_memory(planner, &job->from, &previous->to);
        else
            plan_read(planner, &job->from, node->inputs[0]);
        if (i + 1 < passes)
            plan_scratch(planner, &job->to, dtype_bytes(node->inputs[0]->tensor.dtype, shape_count(&shape)));
        else
            plan_write(planner, &job->to, node->outputs[0]);
        previous = job;
    }
}

const StepKind resize_step = {supports, NULL, plan};
