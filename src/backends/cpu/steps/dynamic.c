// Dense layers and convolutions on bytes whose scale and zero point come at run time. The range is found by
// the usual reductions.
#include <math.h>

#include "backends/cpu/quantized.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"

// ---- Compiling ----

typedef struct DynamicProduct {
    const Node *node;
    const IntegerMatrix *weights;
    const float *weight_scales; // for each column
    const Value *factor;        // or NULL: what a Mul scales the sums by, all alike or by the column
    Tail tail;
} DynamicProduct;

static bool supports(const Node *node, const char **out_reason) {
    return dense_step.supports(node, out_reason) || sliding_supports_conv(node, out_reason);
}

static bool pays(const Compiler *compiler, const Node *node) {
    const Node *dequantize = node->inputs[0]->producer;
    if (node_is(node, "Conv") && (node_int(node, "group") != 1 || value_rank(node->outputs[0]) > 4))
        return false;
    return node_is(dequantize, "DequantizeLinear") && conversion_is_dynamic(dequantize) &&
           compile_can_claim(compiler, dequantize) && node_float_or(node, "beta", 1) == 1 &&
           quantized_weights_suit(node->inputs[1], quantized_weights_axis(node)) &&
           quantized_weights_layout(node).depth <= INTEGER_MAX_DEPTH;
}

static const Value *take_factor(Compiler *compiler, int64_t columns, const Value **sums) {
    const Node *product = compile_follower(compiler, *sums);
    if (!node_is(product, "Mul"))
        return NULL;
    const Value *factor = product->inputs[product->inputs[0] == *sums];
    Dim count = tensor_count(&factor->tensor);
    if (value_rank(factor) > MAX(value_rank(*sums), 0) ||
        (count != 1 && (count != columns || shape_dim(value_shape(factor), -1) != columns)))
        return NULL;
    compile_claim(compiler, product);
    *sums = product->outputs[0];
    return factor;
}

static const void *compile(Compiler *compiler, const Node *node) {
    IntegerSource layout = quantized_weights_layout(node);
    Scaling scaling = scaling_of(node->inputs[1]->producer);
    float *scales = ARENA_ARRAY(compiler->arena, float, layout.columns);
    for (int64_t i = 0; i < layout.columns; i++)
        scales[i] = scaling_scale(&scaling, i) * node_float_or(node, "alpha", 1);
    DynamicProduct *self = ARENA_NEW(compiler->arena, DynamicProduct);
    *self = (DynamicProduct){node, quantized_weights_pack(compiler, node->inputs[1], layout, 1), scales};
    compile_bypass(compiler, node->inputs[0]);
    const Value *sums = node->outputs[0];
    float *bias = node_input(node, 2) ? compile_floats(compiler, node->inputs[2], layout.columns) : NULL;
    if (!bias)
        self->factor = take_factor(compiler, layout.columns, &sums);
    self->tail = tail_compile(compiler, sums, layout.columns, bias);
    return self;
}

// ---- Running ----

// So many rows are finished while they are in the cache.
enum { BAND_ROWS = 96 };

typedef struct DynamicJob {
    const DynamicProduct *self;
    Parameters parameters;
    const float *factor;
    int64_t factor_step;
    float *scales; // all of those together, for each column
    IntegerGemm gemm;
    float *output;
    Epilogue epilogue;
    Plane plane;
    bool has_windows;
    GemmSplit split;
    WorkerScratch scratch;
    WorkerScratch windows;
} DynamicJob;

static void find_scales(void *context, int64_t task, int worker) {
    (void)task;
    (void)worker;
    const DynamicJob *job = context;
    float scale = *job->parameters.scale;
    for (int64_t i = 0; i < job->gemm.right.columns; i++)
        job->scales[i] =
            scale * job->self->weight_scales[i] * (job->factor ? job->factor[i * job->factor_step] : 1);
}

static void copy_window(const DynamicJob *job, const Strip *strip, int64_t x, uint8_t *to) {
    const Plane *plane = &job->plane;
    Range down = axis_taps(&plane->y, strip->y);
    Range across = axis_taps(&plane->x, x);
    int64_t together = plane->x.dilation == 1 ? across.end - across.begin : 1;
    if ((down.end - down.begin) * (across.end - across.begin) < plane->y.kernel * plane->x.kernel)
        memset(to, parameters_zero_point(&job->parameters), job->gemm.right.depth);
    for (int64_t i = down.begin; i < down.end; i++) {
        int64_t row = strip->image * plane->y.input + axis_position(&plane->y, strip->y, i);
        for (int64_t j = across.begin; j < across.end; j += together)
            memcpy(to + (i * plane->x.kernel + j) * plane->channels,
                   job->gemm.left + (row * plane->x.input + axis_position(&plane->x, x, j)) * plane->channels,
                   together * plane->channels);
    }
}

static const uint8_t *copy_windows(const DynamicJob *job, Range pixels, uint8_t *windows) {
    for (Strip strip = strip_first(&job->plane, pixels); strip.count > 0;
         strip_advance(&strip, &job->plane, pixels)) {
        for (int64_t i = 0; i < strip.count; i++)
            copy_window(job, &strip, strip.x + i,
                        windows + (strip.pixel + i - pixels.begin) * job->gemm.right.depth);
    }
    return windows;
}

// The bias is in the sums already.
static void finish(const DynamicJob *job, Block block) {
    const ActivationKernels *kernels = job->gemm.kernels->activation;
    int64_t stride = job->gemm.output_stride;
    float *output = job->output + block.row * stride + block.column;
    Epilogue epilogue = epilogue_at(&job->epilogue, block.row, block.column);
    if (epilogue.residual && !epilogue.residual_is_last)
        kernels->finish(&(Epilogue){NULL, epilogue.residual, epilogue.residual_stride, true}, output, stride,
                        block.rows, block.columns);
    if (epilogue.residual_is_last || epilogue.activation.kind != ACTIVATION_NONE)
        kernels->finish(&epilogue, output, stride, block.rows, block.columns);
}

static void multiply(void *context, int64_t task, int worker) {
    const DynamicJob *job = context;
    Block block = gemm_split_block(&job->split, task);
    IntegerGemm gemm = job->gemm;
    gemm.left_coding =
        coding_of(job->parameters.dtype == RABBET_INT8, parameters_zero_point(&job->parameters));
    gemm.rescale = (Rescale){job->scales, job->epilogue.bias, true, {-INFINITY, INFINITY}};
    int64_t bands = divide_up(block.rows, BAND_ROWS);
    for (int64_t band = 0; band < bands; band++) {
        Range rows = split_range(block.rows, INTEGER_TILE_ROWS, bands, band);
        rows = (Range){block.row + rows.begin, block.row + rows.end};
        gemm.rows = rows.end - rows.begin;
        gemm.left = job->has_windows ? copy_windows(job, rows, worker_scratch(&job->windows, worker))
                                     : job->gemm.left + rows.begin * gemm.left_stride;
        gemm.output = job->output + rows.begin * gemm.output_stride;
        integer_gemm_multiply(&gemm, (Block){0, gemm.rows, block.column, block.columns},
                              worker_scratch(&job->scratch, worker));
        finish(job, (Block){rows.begin, gemm.rows, block.column, block.columns});
    }
}

// ---- Planning ----

static void plan_work(Planner *planner, DynamicJob *job) {
    const DynamicProduct *self = job->self;
    IntegerMatrix weights = *self->weights;
    int64_t rows = tensor_count(plan_tensor(planner, self->tail.sums)) / weights.columns;
    job->gemm = (IntegerGemm){planner->kernels, .left_stride = weights.depth, .right = weights,
                              .output_stride = weights.columns};
    job->split = integer_gemm_split(planner->kernels, rows, weights.depth, weights.columns, planner->threads);
    if (node_is(self->node, "Conv")) {
        job->plane = sliding_plane(planner, self->node);
        job->has_windows = !plane_is_pointwise(&job->plane);
    }
    if (job->has_windows)
        plan_worker_scratch(planner, &job->windows, MIN(rows, BAND_ROWS) * weights.depth);
    plan_worker_scratch(planner, &job->scratch, integer_gemm_scratch_bytes(planner->kernels, weights.depth));
    plan_scratch(planner, &job->scales, weights.columns * sizeof(float));
}

static void plan(Planner *planner, const void *compiled) {
    const DynamicProduct *self = compiled;
    const Node *dequantize = self->node->inputs[0]->producer;
    DynamicJob *job = ARENA_NEW(planner->arena, DynamicJob);
    job->self = self;
    plan_work(planner, job);
    plan_read(planner, &job->gemm.left, dequantize->inputs[0]);
    parameters_plan(planner, dequantize, &job->parameters);
    if (self->factor) {
        plan_read(planner, &job->factor, self->factor);
        job->factor_step = tensor_count(&self->factor->tensor) > 1;
    }
    // The sums are written before a residual is read, so they must not take its place, as an early one
    // allows.
    Tail tail = self->tail;
    bool is_early = tail.residual && !tail.epilogue.residual_is_last && !tail_broadcasts(planner, &tail);
    tail.epilogue.residual_is_last |= is_early;
    tail_plan_begin(planner, &tail, &job->epilogue, &job->output);
    job->epilogue.residual_is_last &= !is_early;
    plan_tasks(planner, "dynamic product", 1, find_scales, job);
    plan_tasks(planner, "dynamic product", job->split.tasks, multiply, job);
    tail_plan_end(planner, &self->tail, &job->output);
}

const StepKind dynamic_product_step = {supports, compile, plan, pays};
