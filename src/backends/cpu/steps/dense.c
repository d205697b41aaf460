// MatMul and Gemm with a constant matrix on the right: the dense layer.
#include "backends/cpu/gemm.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"
#include "ops/weights.h"

typedef struct Dense {
    const Value *input;
    PackedMatrix weights;
    Tail tail;
} Dense;

typedef struct DenseJob {
    Gemm gemm;
    GemmSplit split;
} DenseJob;

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is(node, "MatMul") && !node_is(node, "Gemm"))
        return false;
    const Value *weights = node->inputs[1];
    const Value *bias = node_input(node, 2);
    if (weights->tensor.dtype != RABBET_FLOAT32)
        return step_refuse(out_reason, "it is not in float32");
    if (!value_is_weights(weights) || value_rank(weights) != 2 || tensor_count(&weights->tensor) == 0)
        return step_refuse(out_reason, "its right operand is not a constant matrix");
    if (node_int(node, "transA"))
        return step_refuse(out_reason, "its left operand is transposed");
    if (bias && !value_is_weights(bias))
        return step_refuse(out_reason, "its bias is not constant");
    if (bias && value_rank(bias) == 2 && value_shape(bias)->dims[0] != 1)
        return step_refuse(out_reason, "its bias differs from row to row");
    return true;
}

static float *compile_bias(Compiler *compiler, const Node *node, int64_t columns) {
    float beta = node_float(node, "beta");
    if (!node_input(node, 2) || beta == 0)
        return NULL;
    float *bias = compile_floats(compiler, node->inputs[2], columns);
    for (int64_t i = 0; i < columns; i++)
        bias[i] *= beta;
    return bias;
}

// Layers that share their weights share the packed copy too.
static PackedMatrix compile_weights(Compiler *compiler, const Node *node) {
    const Tensor *weights = compile_read_weights(compiler, node->inputs[1]);
    bool is_transposed = node_int(node, "transB") != 0;
    GemmSource source = {
        .data = weights->data,
        .depth = weights->shape.dims[is_transposed],
        .columns = weights->shape.dims[!is_transposed],
        .stride = weights->shape.dims[1],
        .is_transposed = is_transposed,
        .scale = node_float_or(node, "alpha", 1),
    };
    const char *key =
        arena_format(compiler->arena, "dense %d %d %a", node->inputs[1]->index, is_transposed, source.scale);
    float *packed = map_get(&compiler->shared, key);
    if (!packed) {
        int64_t floats = gemm_packed_floats(compiler->kernels, source.depth, source.columns);
        packed = arena_buffer(compiler->arena, floats * sizeof(float));
        gemm_pack(compiler->kernels, &source, packed);
        tensor_evict(weights);
        map_put(compiler->arena, &compiler->shared, key, packed);
    }
    return (PackedMatrix){packed, source.depth, source.columns};
}

static const void *compile(Compiler *compiler, const Node *node) {
    Dense *dense = ARENA_NEW(compiler->arena, Dense);
    dense->input = node->inputs[0];
    dense->weights = compile_weights(compiler, node);
    int64_t columns = dense->weights.columns;
    dense->tail = tail_compile(compiler, node->outputs[0], columns, compile_bias(compiler, node, columns));
    return dense;
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const DenseJob *job = context;
    gemm_multiply_block(&job->gemm, gemm_split_block(&job->split, task));
}

static void plan(Planner *planner, const void *compiled) {
    const Dense *dense = compiled;
    PackedMatrix weights = dense->weights;
    int64_t rows = tensor_count(plan_tensor(planner, dense->input)) / weights.depth;
    DenseJob *job = ARENA_NEW(planner->arena, DenseJob);
    job->gemm = (Gemm){planner->kernels, .left_stride = weights.depth, .rows = rows, .right = weights,
                       .output_stride = weights.columns};
    job->split = gemm_split(planner->kernels, rows, weights.depth, weights.columns, planner->threads);
    plan_read(planner, &job->gemm.left, dense->input);
    tail_plan_begin(planner, &dense->tail, &job->gemm.epilogue, &job->gemm.output);
    plan_tasks(planner, "dense", job->split.tasks, run, job);
    tail_plan_end(planner, &dense->tail, &job->gemm.output);
}

const StepKind dense_step = {supports, compile, plan};
