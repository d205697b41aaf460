// A Conv by Winograd's method, where the cost model finds that faster.
#include "backends/cpu/winograd.h"

#include "backends/cpu/layers/filters.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"

typedef struct CompiledWinograd {
    const Node *node;
    WinogradWeights weights;
    Tail tail;
} CompiledWinograd;

typedef struct WinogradJob {
    const WinogradWeights *weights;
    WinogradImages images;
    WinogradSplit split;
    WorkerScratch scratch;
} WinogradJob;

static const WinogradForm *form_of(const Compiler *compiler, const Node *node) {
    Plane plane = sliding_likely_plane(node);
    FilterSource source = filter_source(node);
    if (source.groups != 1 || plane.z.kernel > 0 || plane.y.stride != 1 || plane.x.stride != 1 ||
        product_prefers_dots(compiler->kernels, &source))
        return NULL;
    return winograd_choose(compiler->kernels, &plane, source.filters);
}

static bool pays(const Compiler *compiler, const Node *node) {
    return form_of(compiler, node) != NULL;
}

static const void *compile(Compiler *compiler, const Node *node) {
    const Tensor *weights = compile_read_weights(compiler, node->inputs[1]);
    int64_t filters = weights->shape.dims[0];
    CompiledWinograd *compiled = ARENA_NEW(compiler->arena, CompiledWinograd);
    compiled->node = node;
    compiled->weights = winograd_pack(compiler->arena, compiler->kernels, form_of(compiler, node),
                                      weights->data, weights->shape.dims[1], filters);
    compile_release_weights(compiler, node->inputs[1]);
    compiled->tail = tail_compile(compiler, node->outputs[0], filters, sliding_bias(compiler, node));
    return compiled;
}

static void run(void *context, int64_t task, int worker) {
    const WinogradJob *job = context;
    winograd_convolve(job->weights, &job->images, &job->split, task, worker_scratch(&job->scratch, worker));
}

static void plan(Planner *planner, const void *context) {
    const CompiledWinograd *compiled = context;
    WinogradJob *job = ARENA_NEW(planner->arena, WinogradJob);
    WinogradImages *images = &job->images;
    job->weights = &compiled->weights;
    images->plane = sliding_plane(planner, compiled->node);
    images->zeros = ARENA_ARRAY(planner->arena, float, images->plane.channels);
    images->filters = compiled->weights.first.columns;
    job->split = winograd_split(job->weights, &images->plane, planner->threads);
    plan_worker_scratch(planner, &job->scratch, job->split.scratch_floats * sizeof(float));
    plan_read(planner, &images->input, compiled->node->inputs[0]);
    tail_plan_begin(planner, &compiled->tail, &images->epilogue, &images->output);
    plan_tasks(planner, "winograd", job->split.tasks, run, job);
    tail_plan_end(planner, &compiled->tail, &images->output);
}

const StepKind winograd_step = {sliding_supports_conv, compile, plan, pays};
