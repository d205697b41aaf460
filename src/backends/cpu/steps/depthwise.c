// A Conv with a group for each channel, and one filter in each.
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"

typedef struct CompiledDepthwise {
    const Node *node;
    const float *weights;
    Tail tail;
} CompiledDepthwise;

typedef struct DepthwiseJob {
    const Kernels *kernels;
    Depthwise depthwise;
    int64_t pixel_unit;
    int64_t tasks;
} DepthwiseJob;

static bool supports(const Node *node, const char **out_reason) {
    if (!sliding_supports_conv(node, out_reason))
        return false;
    const Shape *weights = value_shape(node->inputs[1]);
    return weights->dims[1] == 1 && weights->dims[0] == node_int(node, "group");
}

static const void *compile(Compiler *compiler, const Node *node) {
    const Tensor *weights = compile_read_weights(compiler, node->inputs[1]);
    int64_t channels = weights->shape.dims[0];
    int64_t taps = tensor_count(weights) / channels;
    float *packed =
        arena_buffer(compiler->arena, taps * round_up(channels, compiler->kernels->lanes) * sizeof(float));
    compiler->kernels->depthwise->pack(weights->data, channels, taps, packed);
    tensor_evict(weights);

    CompiledDepthwise *compiled = ARENA_NEW(compiler->arena, CompiledDepthwise);
    compiled->node = node;
    compiled->weights = packed;
    compiled->tail = tail_compile(compiler, node->outputs[0], channels, sliding_bias(compiler, node));
    return compiled;
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const DepthwiseJob *job = context;
    Range pixels = split_range(plane_pixels(&job->depthwise.plane), job->pixel_unit, job->tasks, task);
    job->kernels->depthwise->convolve(&job->depthwise, pixels);
}

static void plan(Planner *planner, const void *context) {
    const CompiledDepthwise *compiled = context;
    Plane plane = sliding_plane(planner, compiled->node);
    int64_t pixels = plane_pixels(&plane);
    double cycles = (double)pixels * (double)(plane.y.kernel * plane.x.kernel) *
                    (double)divide_up(plane.channels, planner->kernels->lanes);

    DepthwiseJob *job = ARENA_NEW(planner->arena, DepthwiseJob);
    job->kernels = planner->kernels;
    job->depthwise = (Depthwise){plane, .weights = compiled->weights};
    // Whole rows, where there are enough of them, leave the fewest tiles part empty.
    job->pixel_unit =
        plane.images * plane.y.output >= planner->threads ? plane.x.output : DEPTHWISE_TILE_PIXELS;
    job->tasks = split_tasks(cycles, divide_up(pixels, job->pixel_unit), planner->threads);
    plan_read(planner, &job->depthwise.input, compiled->node->inputs[0]);
    tail_plan_begin(planner, &compiled->tail, &job->depthwise.epilogue, &job->depthwise.output);
    plan_tasks(planner, "depthwise", job->tasks, run, job);
    tail_plan_end(planner, &compiled->tail, &job->depthwise.output);
}

const StepKind depthwise_step = {supports, compile, plan};
