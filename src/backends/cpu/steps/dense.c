// MatMul and Gemm with a constant matrix on the right: the dense layer. Layers that read one input, such as
// those for queries, keys and values, are one step, whose columns are theirs side by side.
#include "backends/cpu/narrow.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/strassen.h"
#include "backends/cpu/tail.h"
#include "ops/weights.h"

// Any more are likely to be needed far apart, and their results would wait in memory.
enum { MOST_LAYERS = 4 };

typedef struct Weights {
    PackedMatrix matrix;
    bool suits_strassen;
} Weights;

typedef struct Layer {
    const Weights *weights;
    Tail tail;
} Layer;

typedef struct Dense {
    const Value *input;
    Layer layers[MOST_LAYERS];
    int count;
} Dense;

typedef struct DenseJob {
    Gemm gemms[MOST_LAYERS];
    int64_t first_columns[MOST_LAYERS];
    int count;
    GemmSplit split;
    bool uses_strassen;
    WorkerScratch scratch;
} DenseJob;

// ---- Compiling ----

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is(node, "MatMul") && !node_is(node, "Gemm"))
        return false;
    const Value *weights = node->inputs[1];
    const Value *bias = node_input(node, 2);
    if (!step_takes_float32(weights, out_reason))
        return false;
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

// Measuring the weights takes time, which is spared where the rows are known to be few.
static bool may_use_strassen(const Node *node, int64_t depth) {
    const Shape *shape = value_shape(node->inputs[0]);
    return strassen_pays(shape_is_static(shape) ? shape_count(shape) / depth : INT64_MAX, depth, INT64_MAX);
}

// A byte after the matrix says whether it suits Strassen's method.
static Weights pack_weights(Compiler *compiler, const Node *node, GemmSource source) {
    bool is_measured = may_use_strassen(node, source.depth);
    size_t bytes = gemm_packed_floats(compiler->kernels, source.depth, source.columns) * sizeof(float);
    Packed packed = compile_packed(
        compiler, VALUES(node->inputs[1]), bytes + 1,
        arena_format(compiler->scratch, "dense %d %a %d", source.is_transposed, source.scale, is_measured));
    PackedMatrix matrix = {packed.data, source.depth, source.columns};
    uint8_t *suits = (uint8_t *)packed.data + bytes;
    if (!packed.is_filled) {
        source.data = compile_read_weights(compiler, node->inputs[1])->data;
        gemm_pack(compiler->kernels, &source, packed.data);
        *suits = is_measured && strassen_suits(compiler->kernels, &matrix, compiler->scratch);
        compile_release_weights(compiler, node->inputs[1]);
    }
    return (Weights){matrix, is_measured && *suits};
}

// Layers that share their weights share the packed copy too.
static const Weights *compile_weights(Compiler *compiler, const Node *node) {
    const Tensor *tensor = &node->inputs[1]->tensor;
    bool is_transposed = node_int(node, "transB") != 0;
    GemmSource source = {
        .depth = tensor->shape.dims[is_transposed],
        .columns = tensor->shape.dims[!is_transposed],
        .stride = tensor->shape.dims[1],
        .is_transposed = is_transposed,
        .scale = node_float_or(node, "alpha", 1),
    };
    const char *key =
        arena_format(compiler->arena, "dense %d %d %a", node->inputs[1]->index, is_transposed, source.scale);
    Weights *weights = map_get(&compiler->shared, key);
    if (!weights) {
        weights = ARENA_NEW(compiler->arena, Weights);
        if (narrow_compile(compiler, node->inputs[1], source, &weights->matrix))
            compile_release_weights(compiler, node->inputs[1]);
        else
            *weights = pack_weights(compiler, node, source);
        map_put(compiler->arena, &compiler->shared, key, weights);
    }
    compile_bypass(compiler, node->inputs[1]);
    return weights;
}

static Layer compile_layer(Compiler *compiler, const Node *node) {
    const Weights *weights = compile_weights(compiler, node);
    int64_t columns = weights->matrix.columns;
    float *bias = compile_bias(compiler, node, columns);
    return (Layer){weights, tail_compile(compiler, node->outputs[0], columns, bias)};
}

// A residual might be computed from another layer of the same step.
static bool may_take_residual(const Compiler *compiler, const Node *node) {
    enum { LONGEST_TAIL = 8 };
    for (int length = 0; length < LONGEST_TAIL; length++) {
        node = compile_follower(compiler, node->outputs[0]);
        if (!node || !op_has(node->op, OP_ELEMENTWISE))
            return false;
        if (node_is(node, "Add") && !value_is_constant(node->inputs[0]) &&
            !value_is_constant(node->inputs[1]))
            return true;
    }
    return true;
}

// The other layers that read the node's input, or none if they are too many.
static int find_siblings(const Compiler *compiler, const Node *node, const Node **out_siblings) {
    enum { MOST_USES = 64 };
    int count = 0;
    int uses = 0;
    for (const Use *use = node->inputs[0]->uses; use; use = use->next) {
        const char *reason = NULL;
        if (++uses > MOST_USES)
            return 0;
        if (use->slot != 0 || !compile_can_claim(compiler, use->node) || !supports(use->node, &reason) ||
            may_take_residual(compiler, use->node))
            continue;
        if (count == MOST_LAYERS - 1)
            return 0;
        out_siblings[count++] = use->node;
    }
    return may_take_residual(compiler, node) ? 0 : count;
}

static const void *compile(Compiler *compiler, const Node *node) {
    const Node *nodes[MOST_LAYERS] = {node};
    Dense *dense = ARENA_NEW(compiler->arena, Dense);
    dense->input = node->inputs[0];
    dense->count = 1 + find_siblings(compiler, node, nodes + 1);
    for (int i = 0; i < dense->count; i++) {
        if (i > 0)
            compile_claim(compiler, nodes[i]);
        dense->layers[i] = compile_layer(compiler, nodes[i]);
    }
    return dense;
}

// ---- Running ----

static void run(void *context, int64_t task, int worker) {
    const DenseJob *job = context;
    Block block = gemm_split_block(&job->split, task);
    GemmPart parts[MOST_LAYERS];
    int count = 0;
    for (int i = 0; i < job->count; i++) {
        int64_t begin = MAX(block.column - job->first_columns[i], 0);
        int64_t end = MIN(block.column + block.columns - job->first_columns[i], job->gemms[i].right.columns);
        if (begin < end)
            parts[count++] = (GemmPart){&job->gemms[i], {block.row, block.rows, begin, end - begin}};
    }
    if (job->uses_strassen && count > 0) {
        strassen_multiply(parts, count, worker_scratch(&job->scratch, worker));
        return;
    }
    for (int i = 0; i < count; i++) {
        Gemm gemm = *parts[i].gemm;
        gemm.scratch = job->scratch.memory ? worker_scratch(&job->scratch, worker) : NULL;
        gemm_multiply_block(&gemm, parts[i].block);
    }
}

// ---- Planning ----

static void plan_split(Planner *planner, const Dense *dense, DenseJob *job) {
    const Kernels *kernels = planner->kernels;
    // Each layer begins where a block of any split may.
    int64_t unit = MAX(kernels->gemm->wide_columns[0], 2 * kernels->gemm->panel_columns);
    int64_t rows = job->gemms[0].rows;
    int64_t depth = job->gemms[0].right.depth;
    int64_t columns = 0;
    size_t scratch_bytes = 0;
    bool suits = true;
    for (int i = 0; i < dense->count; i++) {
        job->first_columns[i] = round_up(columns, unit);
        columns = job->first_columns[i] + job->gemms[i].right.columns;
        suits &= dense->layers[i].weights->suits_strassen;
        scratch_bytes = MAX(scratch_bytes, gemm_scratch_bytes(kernels, &job->gemms[i].right));
    }
    job->uses_strassen =
        suits && strassen_split(kernels, rows, depth, columns, planner->threads, &job->split);
    if (job->uses_strassen)
        scratch_bytes = strassen_scratch_floats(kernels) * sizeof(float);
    else
        job->split =
            gemm_split(kernels, rows, &(PackedMatrix){NULL, depth, columns, .bf16 = job->gemms[0].right.bf16},
                       planner->threads);
    if (scratch_bytes > 0)
        plan_worker_scratch(planner, &job->scratch, scratch_bytes);
}

static const char *name_of(const DenseJob *job) {
    const PackedMatrix *weights = &job->gemms[0].right;
    if (gemm_has_floats(weights))
        return job->uses_strassen ? "strassen" : "dense";
    return weights->bf16         ? "dense bf16"
           : weights->bits == 16 ? "dense fp16"
           : weights->bits == 8  ? "dense 8-bit"
                                 : "dense 4-bit";
}

static void plan(Planner *planner, const void *compiled) {
    const Dense *dense = compiled;
    DenseJob *job = ARENA_NEW(planner->arena, DenseJob);
    job->count = dense->count;
    for (int i = 0; i < dense->count; i++) {
        PackedMatrix weights = dense->layers[i].weights->matrix;
        int64_t rows = tensor_count(plan_tensor(planner, dense->input)) / weights.depth;
        Gemm *gemm = &job->gemms[i];
        *gemm = (Gemm){planner->kernels,
                       .left_stride = weights.depth,
                       .rows = rows,
                       .right = weights,
                       .output_stride = weights.columns,
                       .widens_in_registers = weights.bits > 0 && rows <= NARROW_FEW_ROWS};
        plan_read(planner, &gemm->left, dense->input);
        tail_plan_begin(planner, &dense->layers[i].tail, &gemm->epilogue, &gemm->output);
    }
    plan_split(planner, dense, job);
    plan_tasks(planner, name_of(job), job->split.tasks, run, job);
    for (int i = 0; i < dense->count; i++)
        tail_plan_end(planner, &dense->layers[i].tail, &job->gemms[i].output);
}

const StepKind dense_step = {supports, compile, plan};
