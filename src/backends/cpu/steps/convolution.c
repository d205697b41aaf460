// Conv as a matrix product with a row for each output pixel and a column for each filter.
//
// No patches are copied. With the channels last, each tap of a window is a stretch of the input, so a task
// only lists where its pixels' stretches begin, and points those in the padding at zeros.
#include "backends/cpu/gemm.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"

// With fewer channels a tap is too short to repay the start of a loop, so each row of the window is taken
// as one stretch. Those that cross the edge of the image are then the only ones to be copied.
enum { FEW_CHANNELS = 32 };

typedef struct Convolution {
    const Node *node;
    int64_t groups;
    PackedMatrix weights; // the first group's, which the others follow
    int64_t group_floats;
    Tail tail;
} Convolution;

typedef struct ConvolutionJob {
    const Convolution *convolution;
    Plane plane;
    Gemm gemm; // of the first group
    GemmSplit split;
    int64_t group_parts;
    bool joins_taps;
    int64_t segments;
    const float *zeros;
    WorkerScratch starts;
    WorkerScratch edges;
} ConvolutionJob;

static const void *compile(Compiler *compiler, const Node *node) {
    const Tensor *weights = compile_read_weights(compiler, node->inputs[1]);
    int64_t filters = weights->shape.dims[0];
    int64_t groups = node_int(node, "group");
    int64_t depth = tensor_count(weights) / filters;
    GemmSource source = {.depth = depth,
                         .columns = filters / groups,
                         .stride = depth,
                         .is_transposed = true,
                         .taps = depth / weights->shape.dims[1],
                         .scale = 1};
    int64_t group_floats = gemm_packed_floats(compiler->kernels, depth, source.columns);
    float *packed = arena_buffer(compiler->arena, groups * group_floats * sizeof(float));
    for (int64_t group = 0; group < groups; group++) {
        source.data = (const char *)weights->data + group * source.columns * depth * sizeof(float);
        gemm_pack(compiler->kernels, &source, packed + group * group_floats);
    }
    tensor_evict(weights);

    Convolution *convolution = ARENA_NEW(compiler->arena, Convolution);
    *convolution = (Convolution){node, groups, {packed, depth, source.columns}, group_floats};
    convolution->tail = tail_compile(compiler, node->outputs[0], filters, sliding_bias(compiler, node));
    return convolution;
}

// ---- Listing the stretches. `row` is the row of the input under one row of a strip's windows. ----

static void list_taps(const ConvolutionJob *job, const Strip *strip, const float *row, const float **starts,
                      int64_t block_rows) {
    const WindowAxis x = job->plane.x;
    int64_t channels = job->plane.channels;
    for (int64_t tap = 0; tap < x.kernel; tap++, starts += block_rows) {
        int64_t column = axis_position(&x, strip->x, tap);
        for (int64_t i = 0; i < strip->count; i++, column += x.stride)
            starts[i] = row && axis_holds(&x, column) ? row + column * channels : job->zeros;
    }
}

// Returns the room that is left for copies.
static float *list_joined_taps(const ConvolutionJob *job, const Strip *strip, const float *row,
                               const float **starts, float *edges) {
    const WindowAxis x = job->plane.x;
    int64_t channels = job->plane.channels;
    int64_t column = axis_position(&x, strip->x, 0);
    for (int64_t i = 0; i < strip->count; i++, column += x.stride) {
        if (row && column >= 0 && column + x.kernel <= x.input) {
            starts[i] = row + column * channels;
            continue;
        }
        Range taps = axis_taps(&x, strip->x + i);
        starts[i] = job->zeros;
        if (row && taps.begin < taps.end) {
            starts[i] = memset(edges, 0, x.kernel * channels * sizeof(float));
            memcpy(edges + taps.begin * channels, row + (column + taps.begin) * channels,
                   (taps.end - taps.begin) * channels * sizeof(float));
            edges += x.kernel * channels;
        }
    }
    return edges;
}

static const float *const *list_stretches(const ConvolutionJob *job, Block block, int worker) {
    const Plane *plane = &job->plane;
    const float **starts = worker_scratch(&job->starts, worker);
    float *edges = job->joins_taps ? worker_scratch(&job->edges, worker) : NULL;
    Range pixels = {block.row, block.row + block.rows};
    for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels)) {
        const float **first = starts + (strip.pixel - block.row);
        for (int64_t tap = 0; tap < plane->y.kernel; tap++) {
            const float *row = NULL;
            if (axis_holds(&plane->y, axis_position(&plane->y, strip.y, tap)) && plane->x.input > 0)
                row = job->gemm.left + plane_row_offset(plane, &strip, tap);
            if (job->joins_taps)
                edges = list_joined_taps(job, &strip, row, first + tap * block.rows, edges);
            else
                list_taps(job, &strip, row, first + tap * plane->x.kernel * block.rows, block.rows);
        }
    }
    return starts;
}

// ---- Running ----

static void run_gathered(void *context, int64_t task, int worker) {
    const ConvolutionJob *job = context;
    const Convolution *convolution = job->convolution;
    Block block = gemm_split_block(&job->split, task / job->group_parts);
    Range groups = split_range(convolution->groups, 1, job->group_parts, task % job->group_parts);
    GatheredRows left = {list_stretches(job, block, worker), job->segments};
    for (int64_t group = groups.begin; group < groups.end; group++) {
        Gemm gemm = job->gemm;
        int64_t first_filter = group * gemm.right.columns;
        gemm.right.data += group * convolution->group_floats;
        gemm.output += first_filter;
        gemm.epilogue = epilogue_at(&gemm.epilogue, 0, first_filter);
        left.offset = group * (gemm.right.depth / job->segments);
        gemm_multiply_gathered(&gemm, block, left);
    }
}

static void run_pointwise(void *context, int64_t task, int worker) {
    (void)worker;
    const ConvolutionJob *job = context;
    gemm_multiply_block(&job->gemm, gemm_split_block(&job->split, task));
}

// ---- Planning ----

static bool is_pointwise(const WindowAxis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->input == axis->output;
}

static void plan_gathered(Planner *planner, ConvolutionJob *job) {
    const Plane *plane = &job->plane;
    const Gemm *gemm = &job->gemm;
    int64_t groups = job->convolution->groups;
    job->joins_taps = groups == 1 && plane->channels < FEW_CHANNELS && plane->x.dilation == 1;
    job->segments = plane->y.kernel * (job->joins_taps ? 1 : plane->x.kernel);
    job->zeros = ARENA_ARRAY(planner->arena, float, plane->channels *(job->joins_taps ? plane->x.kernel : 1));
    int64_t block_rows = MIN(gemm->rows, GEMM_BLOCK_ROWS);
    plan_worker_scratch(planner, &job->starts, block_rows * job->segments * sizeof(float *));
    if (job->joins_taps)
        plan_worker_scratch(planner, &job->edges, block_rows * gemm->right.depth * sizeof(float));

    double cycles =
        (double)gemm->rows * (double)(groups * job->convolution->group_floats) / planner->kernels->lanes;
    int64_t tasks = split_tasks(cycles, groups * job->split.tasks, planner->threads);
    job->group_parts = divide_up(tasks, job->split.tasks);
    plan_tasks(planner, "convolution", job->split.tasks * job->group_parts, run_gathered, job);
}

static void plan(Planner *planner, const void *compiled) {
    const Convolution *convolution = compiled;
    PackedMatrix weights = convolution->weights;
    ConvolutionJob *job = ARENA_NEW(planner->arena, ConvolutionJob);
    job->convolution = convolution;
    job->plane = sliding_plane(planner, convolution->node);
    job->gemm = (Gemm){planner->kernels, .left_stride = weights.depth, .rows = plane_pixels(&job->plane),
                       .right = weights, .output_stride = convolution->groups * weights.columns};
    job->split =
        gemm_split(planner->kernels, job->gemm.rows, weights.depth, weights.columns, planner->threads);
    plan_read(planner, &job->gemm.left, convolution->node->inputs[0]);
    tail_plan_begin(planner, &convolution->tail, &job->gemm.epilogue, &job->gemm.output);
    if (convolution->groups == 1 && is_pointwise(&job->plane.y) && is_pointwise(&job->plane.x))
        plan_tasks(planner, "pointwise", job->split.tasks, run_pointwise, job);
    else
        plan_gathered(planner, job);
    tail_plan_end(planner, &convolution->tail, &job->gemm.output);
}

const StepKind convolution_step = {sliding_supports_conv, compile, plan};
