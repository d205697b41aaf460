// A Conv by Winograd's method, where the cost model finds that faster.
#include "backends/cpu/winograd.h"

#include "backends/cpu/layers/filters.h"
#include "backends/cpu/narrow.h"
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
    return winograd_choose(compiler->kernels, narrow_bf16(compiler, source.channels), &plane, source.filters);
}

static bool pays(const Compiler *compiler, const Node *node) {
    return form_of(compiler, node) != NULL;
}

static WinogradWeights pack(Compiler *compiler, Value *source, const WinogradForm *form) {
    const Dim *dims = value_shape(source)->dims;
    WinogradWeights weights =
        winograd_describe(compiler->kernels, narrow_bf16(compiler, dims[1]), form, dims[1], dims[0]);
    bool is_bf16 = weights.first.bf16;
    compiler->uses_precision |= is_bf16;
    Packed packed = compile_packed(
        compiler, VALUES(source), winograd_packed_bytes(&weights),
        arena_format(compiler->scratch, "winograd %d %d %d", form->y.points, form->x.points, is_bf16));
    if (!packed.is_filled) {
        winograd_pack(&weights, compile_read_weights(compiler, source)->data, packed.data, compiler->scratch);
        compile_release_weights(compiler, source);
    }
    weights.first.data = packed.data;
    return weights;
}

static const void *compile(Compiler *compiler, const Node *node) {
    int64_t filters = value_shape(node->inputs[1])->dims[0];
    CompiledWinograd *compiled = ARENA_NEW(compiler->arena, CompiledWinograd);
    compiled->node = node;
    compiled->weights = pack(compiler, node->inputs[1], form_of(compiler, node));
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
