// A quantized MatMul or Gemm. A constant right operand is packed once, and any other by the task that uses
// it.
#include "backends/cpu/axes.h"
#include "backends/cpu/quantized.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/walk.h"
#include "ops/weights.h"

typedef struct Multiplication {
    const Node *node;
    QuantizedProduct product;
    IntegerSource source;         // how the right operand lies
    const IntegerMatrix *weights; // or else:
    QuantizedInput right;
} Multiplication;

typedef struct MultiplicationJob {
    const Multiplication *self;
    IntegerGemm gemm; // the first product's
    const uint8_t *right;
    Axes batch;      // its strides count matrices
    GemmSplit split; // of each product
    int64_t tasks;
    WorkerScratch scratch;
    WorkerScratch packed;
} MultiplicationJob;

// ---- Compiling ----

static bool supports(const Node *node, const char **out_reason) {
    return dense_step.supports(node, out_reason) || matmul_step.supports(node, out_reason);
}

static bool has_weights(const Node *node) {
    return value_rank(node->inputs[1]) == 2 &&
           quantized_weights_suit(node->inputs[1], quantized_weights_axis(node));
}

static bool pays(const Compiler *compiler, const Node *node) {
    if (node_int(node, "transA") || value_rank(node->inputs[1]) < 2 ||
        !quantized_input_is_at_hand(compiler, node->inputs[0]))
        return false;
    IntegerSource source = quantized_weights_layout(node);
    return source.columns > 0 && source.depth > 0 && source.depth <= INTEGER_MAX_DEPTH &&
           (has_weights(node) ||
            (value_rank(node->inputs[0]) >= 2 && quantized_input_is_at_hand(compiler, node->inputs[1])));
}

static const void *compile(Compiler *compiler, const Node *node) {
    IntegerSource source = quantized_weights_layout(node);
    Multiplication *self = ARENA_NEW(compiler->arena, Multiplication);
    *self =
        (Multiplication){node, quantized_product_take(compiler, node, source.depth, source.columns), source};
    if (has_weights(node)) {
        self->weights = quantized_weights_pack(compiler, node->inputs[1], source, 1);
    } else {
        self->right = quantized_input_take(compiler, node->inputs[1]);
        self->source.is_signed = self->right.coding.flip != 0;
    }
    return self;
}

// ---- Running ----

static void run_dense(void *context, int64_t task, int worker) {
    const MultiplicationJob *job = context;
    integer_gemm_multiply(&job->gemm, gemm_split_block(&job->split, task),
                          worker_scratch(&job->scratch, worker));
}

static void run_batch(void *context, int64_t task, int worker) {
    const MultiplicationJob *job = context;
    const Multiplication *self = job->self;
    int32_t zero_point = self->right.coding.zero_point - self->right.coding.flip;
    Range pieces = split_range(axes_positions(&job->batch) * job->split.tasks, 1, job->tasks, task);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++) {
        int64_t product = piece / job->split.tasks;
        Block block = gemm_split_block(&job->split, piece % job->split.tasks);
        int64_t matrices[2] = {0};
        axes_locate(&job->batch, product, matrices);
        IntegerSource source = self->source;
        source.data =
            job->right + matrices[1] * source.depth * source.columns + block.column * source.column_stride;
        source.columns = block.columns;
        IntegerGemm gemm = job->gemm;
        gemm.left += matrices[0] * gemm.rows * source.depth;
        gemm.right =
            integer_gemm_pack(gemm.kernels, &source, &zero_point, 0, worker_scratch(&job->packed, worker));
        gemm.first_column = block.column;
        gemm.output = (char *)gemm.output + dtype_bytes(self->product.output->tensor.dtype,
                                                        product * gemm.rows * gemm.output_stride);
        block.column = 0;
        integer_gemm_multiply(&gemm, block, worker_scratch(&job->scratch, worker));
    }
}

// ---- Planning ----

static Shape batch_shape(const Planner *planner, const Value *value) {
    Shape shape = *plan_shape(planner, value);
    shape.rank -= 2;
    return shape;
}

static void plan_batch(Planner *planner, const Multiplication *self, MultiplicationJob *job) {
    const IntegerSource *source = &self->source;
    Shape batch = batch_shape(planner, self->node->outputs[0]);
    int64_t strides[2][MAX_RANK];
    for (int side = 0; side < 2; side++) {
        Shape own = batch_shape(planner, self->node->inputs[side]);
        broadcast_strides(&own, batch.rank, strides[side]);
    }
    job->batch = axes_merge(&batch, 2, strides);
    int64_t products = shape_count(&batch);
    double cycles = (double)(job->gemm.rows + 16) * (double)(source->depth + 16) * (double)source->columns /
                    (4 * planner->kernels->lanes);
    job->gemm.rows /= products;
    int threads = products % planner->threads == 0 || products > 4 * planner->threads ? 1 : planner->threads;
    job->split =
        integer_gemm_split(planner->kernels, job->gemm.rows, source->depth, source->columns, threads);
    job->tasks = split_tasks(cycles, products * job->split.tasks, planner->threads);
    plan_worker_scratch(planner, &job->packed,
                        integer_gemm_packed_bytes(planner->kernels, source->depth, source->columns));
    plan_read(planner, &job->right, self->right.integers);
    plan_tasks(planner, "integer matmul", job->tasks, run_batch, job);
}

static void plan(Planner *planner, const void *compiled) {
    const Multiplication *self = compiled;
    const QuantizedProduct *product = &self->product;
    int64_t depth = self->source.depth;
    int64_t columns = self->source.columns;
    int64_t rows = tensor_count(plan_tensor(planner, product->output)) / columns;
    MultiplicationJob *job = ARENA_NEW(planner->arena, MultiplicationJob);
    job->self = self;
    job->gemm = (IntegerGemm){planner->kernels,
                              NULL,
                              depth,
                              rows,
                              product->input.coding,
                              .bias = product->bias,
                              .rescale = product->rescale,
                              .output_stride = columns};
    plan_worker_scratch(planner, &job->scratch, integer_gemm_scratch_bytes(planner->kernels, depth));
    plan_read(planner, &job->gemm.left, product->input.integers);
    plan_write(planner, &job->gemm.output, product->output);
    if (!self->weights) {
        plan_batch(planner, self, job);
        return;
    }
    job->gemm.right = *self->weights;
    job->split = integer_gemm_split(planner->kernels, rows, depth, columns, planner->threads);
    plan_tasks(planner, "integer dense", job->split.tasks, run_dense, job);
}

const StepKind integer_matmul_step = {supports, compile, plan, pays};
