// MaxPool, AveragePool and their global forms.
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"

// Channels are shared out only when there are too few pixels, and then in whole cache lines.
enum { CHANNEL_UNIT = 64 };

typedef struct PoolingJob {
    const Kernels *kernels;
    Pooling pooling;
    int64_t pixel_parts;
    int64_t channel_parts;
} PoolingJob;

static bool is_max(const Node *node) {
    return node_is(node, "MaxPool") || node_is(node, "GlobalMaxPool");
}

static bool supports(const Node *node, const char **out_reason) {
    if (!is_max(node) && !node_is(node, "AveragePool") && !node_is(node, "GlobalAveragePool"))
        return false;
    if (node->output_count > 1)
        return step_refuse(out_reason, "it gives indices");
    return sliding_supports(node, out_reason);
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const PoolingJob *job = context;
    const Plane *plane = &job->pooling.plane;
    Range pixels = split_range(plane_pixels(plane), 1, job->pixel_parts, task / job->channel_parts);
    Range channels =
        split_range(plane->channels, CHANNEL_UNIT, job->channel_parts, task % job->channel_parts);
    job->kernels->pooling->pool(&job->pooling, pixels, channels);
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    Plane plane = sliding_plane(planner, node);
    int64_t pixels = plane_pixels(&plane);
    int64_t channel_units = divide_up(plane.channels, CHANNEL_UNIT);
    double loads = (double)pixels * (double)plane.y.kernel * (double)plane.x.kernel *
                   (double)divide_up(plane.channels, planner->kernels->lanes);
    int64_t tasks = split_tasks(2 * loads, pixels * channel_units, planner->threads);

    PoolingJob *job = ARENA_NEW(planner->arena, PoolingJob);
    job->kernels = planner->kernels;
    job->pooling = (Pooling){plane, is_max(node), node_int(node, "count_include_pad") != 0};
    job->pixel_parts = MIN(tasks, pixels);
    job->channel_parts = tasks / job->pixel_parts;
    plan_read(planner, &job->pooling.input, node->inputs[0]);
    plan_write(planner, &job->pooling.output, node->outputs[0]);
    plan_tasks(planner, is_max(node) ? "max pool" : "average pool", job->pixel_parts * job->channel_parts,
               run, job);
}

const StepKind pooling_step = {supports, NULL, plan};
