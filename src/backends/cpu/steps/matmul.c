// MatMul of two operands that are known only at run time, and Gemm without a bias. A Transpose of either
// operand becomes its strides. Each task packs as much of the right operand as it is about to use.
#include "backends/cpu/axes.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"

enum { LEFT, RIGHT };
enum {
    FEW_ROWS = 2,            // up to here, packing costs more than it saves
    PACKED_FLOATS = 32 << 10 // at a time, so that they stay in the second-level cache
};

typedef struct Fusion {
    const Node *node;
    const Node *transposes[2]; // or NULL
    Tail tail;
} Fusion;

// One of its strides is 1. `outer` is a row of the left operand, or a column of the right.
typedef struct Factor {
    const Value *value;
    const float *data;
    int64_t outer;
    int64_t outer_stride;
    int64_t depth_stride;
} Factor;

typedef struct MatMulJob {
    const Kernels *kernels;
    Factor left;
    Factor right;
    int64_t depth;
    float scale;
    Axes batch;
    float *output;
    Epilogue epilogue;
    bool packs;
    int64_t packed_columns;
    GemmSplit split; // of each product
    int64_t tasks;
    WorkerScratch packed;
    WorkerScratch turned; // rows of a transposed left operand
} MatMulJob;

// ---- Compiling ----

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is(node, "MatMul") && !(node_is(node, "Gemm") && !node_input(node, 2)))
        return false;
    return step_takes_float32(node->inputs[0], out_reason);
}

// The axis that is adjacent in memory must stay one of the matrix's.
static bool can_absorb(const Compiler *compiler, const Value *operand) {
    const Node *node = operand->producer;
    int rank = value_rank(operand);
    if (!node_is(node, "Transpose") || !compile_can_claim(compiler, node) ||
        !compile_is_private(compiler, operand) || rank < 2)
        return false;
    return transposed_axis(node, rank, rank - 1) == rank - 1 ||
           transposed_axis(node, rank, rank - 2) == rank - 1;
}

static const void *compile(Compiler *compiler, const Node *node) {
    Fusion *fusion = ARENA_NEW(compiler->arena, Fusion);
    fusion->node = node;
    for (int side = LEFT; side <= RIGHT; side++) {
        if (can_absorb(compiler, node->inputs[side])) {
            fusion->transposes[side] = node->inputs[side]->producer;
            compile_claim(compiler, fusion->transposes[side]);
        }
    }
    const Value *sums = node->outputs[0];
    Dim rows = shape_dim(value_shape(sums), -2);
    Dim columns = shape_dim(value_shape(sums), -1);
    bool has_matrices = value_rank(node->inputs[LEFT]) >= 2 && value_rank(node->inputs[RIGHT]) >= 2;
    if (has_matrices && columns > 1 && (rows > FEW_ROWS || !dim_is_known(rows)))
        fusion->tail = tail_compile(compiler, sums, columns, NULL);
    else
        fusion->tail = (Tail){.sums = sums, .output = sums};
    return fusion;
}

// ---- Running ----

// A block of one product, with its operands from the block's first row and column on.
typedef struct Piece {
    Block block;
    MatrixView left;
    const float *right;
    int64_t output_row;
} Piece;

static void multiply_directly(const MatMulJob *job, const Piece *piece) {
    const Factor *right = &job->right;
    int64_t columns = piece->block.columns;
    for (int64_t row = 0; row < piece->block.rows; row++) {
        const float *vector = piece->left.data + row * piece->left.stride;
        float *output = job->output + (piece->output_row + row) * right->outer + piece->block.column;
        if (right->depth_stride == 1)
            job->kernels->matvec->dot_rows(
                &(MatrixView){piece->right, right->outer_stride, columns, job->depth}, vector, job->scale,
                output);
        else
            job->kernels->matvec->mix_rows(
                &(MatrixView){piece->right, right->depth_stride, job->depth, columns}, vector, job->scale,
                output);
    }
}

static void multiply_packed(const MatMulJob *job, const Piece *piece, float *packed) {
    const Factor *right = &job->right;
    bool is_transposed = right->outer_stride != 1;
    for (int64_t done = 0; done < piece->block.columns; done += job->packed_columns) {
        int64_t column = piece->block.column + done;
        GemmSource source = {piece->right + done * right->outer_stride,
                             job->depth,
                             MIN(job->packed_columns, piece->block.columns - done),
                             is_transposed ? right->outer_stride : right->depth_stride,
                             is_transposed,
                             .scale = job->scale};
        gemm_multiply(&(Gemm){job->kernels, piece->left.data, piece->left.stride, piece->block.rows,
                              gemm_pack(job->kernels, &source, packed),
                              job->output + piece->output_row * right->outer + column, right->outer,
                              epilogue_at(&job->epilogue, piece->output_row, column)});
    }
}

static Piece open_piece(const MatMulJob *job, int64_t index, int worker) {
    int64_t product = index / job->split.tasks;
    Block block = gemm_split_block(&job->split, index % job->split.tasks);
    int64_t offsets[2] = {0};
    axes_locate(&job->batch, product, offsets);
    const Factor *left = &job->left;
    Piece piece = {block,
                   {left->data + offsets[LEFT] + block.row * left->outer_stride, left->outer_stride},
                   job->right.data + offsets[RIGHT] + block.column * job->right.outer_stride,
                   product * left->outer + block.row};
    if (left->depth_stride != 1) {
        float *turned = worker_scratch(&job->turned, worker);
        job->kernels->copy->transpose(
            &(WordCopy){piece.left.data, left->depth_stride, turned, job->depth, job->depth, block.rows});
        piece.left = (MatrixView){turned, job->depth};
    }
    return piece;
}

static void run(void *context, int64_t task, int worker) {
    const MatMulJob *job = context;
    Range pieces = split_range(axes_positions(&job->batch) * job->split.tasks, 1, job->tasks, task);
    for (int64_t i = pieces.begin; i < pieces.end; i++) {
        Piece piece = open_piece(job, i, worker);
        if (job->packs)
            multiply_packed(job, &piece, worker_scratch(&job->packed, worker));
        else
            multiply_directly(job, &piece);
    }
}

// ---- Planning ----

// Also gives the operand's strides along the batch axes of the result.
static Factor read_factor(const Planner *planner, const Fusion *fusion, int side, int batch_rank,
                          int64_t *out_strides) {
    const Node *transpose = fusion->transposes[side];
    const Shape *shape = plan_shape(planner, fusion->node->inputs[side]);
    const Value *value = transpose ? transpose->inputs[0] : fusion->node->inputs[side];
    int rank = shape->rank;
    int64_t strides[MAX_RANK];
    transposed_strides(transpose, plan_shape(planner, value), strides);
    for (int back = 1; back <= batch_rank; back++) {
        int axis = rank - 2 - back;
        out_strides[batch_rank - back] = axis < 0 || shape->dims[axis] == 1 ? 0 : strides[axis];
    }
    if (rank == 1)
        return (Factor){value, .outer = 1, .outer_stride = 1, .depth_stride = 1};
    bool depth_is_last = (side == LEFT) != (node_int(fusion->node, side == LEFT ? "transA" : "transB") != 0);
    int outer = rank - 1 - depth_is_last;
    return (Factor){value, NULL, shape->dims[outer], strides[outer], strides[rank - 2 + depth_is_last]};
}

static void plan_factors(const Planner *planner, const Fusion *fusion, MatMulJob *job) {
    const Shape *left = plan_shape(planner, fusion->node->inputs[LEFT]);
    const Shape *right = plan_shape(planner, fusion->node->inputs[RIGHT]);
    Shape batch = *plan_shape(planner, fusion->tail.sums);
    batch.rank -= (left->rank > 1) + (right->rank > 1);
    int64_t strides[2][MAX_RANK];
    Factor factors[] = {read_factor(planner, fusion, LEFT, batch.rank, strides[LEFT]),
                        read_factor(planner, fusion, RIGHT, batch.rank, strides[RIGHT])};
    job->depth = shape_dim(left, node_int(fusion->node, "transA") ? 0 : -1);
    job->batch = axes_merge(&batch, 2, strides);
    // Against a single matrix, a batch is one tall product.
    const Axis *inner = &job->batch.items[0];
    if (job->batch.count > 0 && inner->strides[RIGHT] == 0 &&
        inner->strides[LEFT] == factors[LEFT].outer * factors[LEFT].outer_stride)
        factors[LEFT].outer *= axes_take(&job->batch, 0).extent;
    // A column of results lies in memory as a row does, and is the row that the swapped operands give.
    bool swaps = factors[RIGHT].outer == 1;
    job->left = factors[swaps];
    job->right = factors[!swaps];
    for (int i = 0; swaps && i < job->batch.count; i++) {
        int64_t *pair = job->batch.items[i].strides;
        memcpy(pair, (int64_t[]){pair[RIGHT], pair[LEFT]}, 2 * sizeof *pair);
    }
}

static void plan_work(Planner *planner, MatMulJob *job) {
    const Kernels *kernels = planner->kernels;
    int64_t rows = job->left.outer;
    int64_t columns = job->right.outer;
    int64_t products = axes_positions(&job->batch);
    int threads = products % planner->threads == 0 || products > 4 * planner->threads ? 1 : planner->threads;
    job->split = gemm_split(kernels, rows, &(PackedMatrix){NULL, job->depth, columns}, threads);
    double cycles = (double)(rows + 8) * (double)(job->depth + 8) * (double)columns / (2 * kernels->lanes);
    job->tasks =
        split_tasks((double)products * (cycles + 200), products * job->split.tasks, planner->threads);
    if (job->packs) {
        job->packed_columns = round_up(PACKED_FLOATS / MAX(job->depth, 1) + 1, kernels->gemm->panel_columns);
        int64_t floats = gemm_packed_floats(kernels, job->depth, MIN(job->packed_columns, columns));
        plan_worker_scratch(planner, &job->packed, floats * sizeof(float));
    }
    if (job->left.depth_stride != 1)
        plan_worker_scratch(planner, &job->turned, MIN(rows, GEMM_BLOCK_ROWS) * job->depth * sizeof(float));
}

static void plan(Planner *planner, const void *compiled) {
    const Fusion *fusion = compiled;
    const Tail *tail = &fusion->tail;
    MatMulJob *job = ARENA_NEW(planner->arena, MatMulJob);
    job->kernels = planner->kernels;
    job->scale = node_float_or(fusion->node, "alpha", 1);
    plan_factors(planner, fusion, job);
    job->packs = job->left.outer > FEW_ROWS || tail->output != tail->sums;
    plan_work(planner, job);
    plan_read(planner, &job->left.data, job->left.value);
    plan_read(planner, &job->right.data, job->right.value);
    tail_plan_begin(planner, tail, &job->epilogue, &job->output);
    plan_tasks(planner, "matmul", job->tasks, run, job);
    tail_plan_end(planner, tail, &job->output);
}

const StepKind matmul_step = {supports, compile, plan};
