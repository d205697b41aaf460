// A quantized convolution that reads its windows from a padded band of the input. With few filters, copying
// each window would take as long as multiplying it.
#include "backends/cpu/layers/filters.h"
#include "backends/cpu/quantized.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"

typedef struct Direct {
    const Node *node;
    QuantizedProduct product;
    int64_t row_depth;
    IntegerMatrix weights;
} Direct;

typedef struct DirectJob {
    Plane plane;
    IntegerGemm gemm;
    IntegerWindows windows;
    int64_t bands; // of an image
    int64_t tasks;
    WorkerScratch sums;
    WorkerScratch band;
} DirectJob;

// ---- Compiling ----

static bool is_dense(const WindowAxis *axis) {
    return axis->dilation == 1 && axis->kernel > 1 && axis->stride <= axis->kernel;
}

// Weights are not fetched ahead, so they must be few. A short row would leave its tiles part empty.
static bool pays(const Compiler *compiler, const Node *node) {
    enum { MOST_WEIGHTS = 128 << 10, LEAST_WIDTH = 12 };
    FilterSource source = filter_source(node);
    if (!compiler->kernels->integer_gemm->has_dot_product || source.groups != 1 ||
        source.filters * source.channels * source.taps > MOST_WEIGHTS ||
        !integer_conv_step.pays(compiler, node))
        return false;
    Plane plane = sliding_likely_plane(node);
    return is_dense(&plane.x) && is_dense(&plane.y) && plane.x.output >= LEAST_WIDTH &&
           quantized_weights_are_centred(source.weights);
}

// As [row][tap][channel], each row padded with zeros to whole words.
static IntegerMatrix pack(Compiler *compiler, const FilterSource *source, int64_t width, int64_t row_depth) {
    int64_t depth = source->taps / width * row_depth;
    const int32_t *zero_points = quantized_weights_take(compiler, source->weights, source->filters);
    Packed packed =
        compile_packed(compiler, VALUES(source->weights),
                       integer_gemm_packed_bytes(compiler->kernels, depth, source->filters), "integer rows");
    if (packed.is_filled)
        return (IntegerMatrix){packed.data, depth, source->filters};
    const uint8_t *from = compile_read_weights(compiler, source->weights->producer->inputs[0])->data;
    uint8_t *rows = ARENA_ARRAY(compiler->scratch, uint8_t, source->filters * depth);
    for (int64_t filter = 0; filter < source->filters; filter++) {
        for (int64_t channel = 0; channel < source->channels; channel++) {
            for (int64_t tap = 0; tap < source->taps; tap++)
                rows[filter * depth + tap / width * row_depth + tap % width * source->channels + channel] =
                    *from++ - zero_points[filter];
        }
    }
    return integer_gemm_pack(compiler->kernels,
                             &(IntegerSource){rows, true, depth, source->filters, 1, depth}, &(int32_t){0}, 0,
                             packed.data);
}

static const void *compile(Compiler *compiler, const Node *node) {
    FilterSource source = filter_source(node);
    int64_t width = shape_dim(value_shape(source.weights), -1);
    Direct *self = ARENA_NEW(compiler->arena, Direct);
    self->node = node;
    self->product = quantized_product_take(compiler, node, source.channels * source.taps, source.filters);
    self->row_depth = round_up(width * source.channels, compiler->kernels->integer_gemm->word_depth);
    self->weights = pack(compiler, &source, width, self->row_depth);
    return self;
}

// ---- Running ----

// The places along an axis that some outputs read, less the padding. They count from the first, padding or
// not.
static Range inner_places(const WindowAxis *axis, Range outputs) {
    int64_t first = axis_position(axis, outputs.begin, 0);
    int64_t span = axis_span(axis, outputs.end - outputs.begin);
    int64_t begin = CLAMP(-first, 0, span);
    return (Range){begin, CLAMP(axis->input - first, begin, span)};
}

static void stage_band(const DirectJob *job, int64_t image, Range rows, uint8_t *to) {
    const Plane *plane = &job->plane;
    const Kernels *kernels = job->gemm.kernels;
    Coding coding = integer_gemm_coding(kernels, job->gemm.left_coding);
    int64_t stride = job->windows.row_stride;
    Range ys = inner_places(&plane->y, rows);
    Range xs = inner_places(&plane->x, (Range){0, plane->x.output});
    memset(to, coding.zero_point, axis_span(&plane->y, rows.end - rows.begin) * stride);
    if (ys.begin == ys.end || xs.begin == xs.end)
        return;
    int64_t row_bytes = plane->x.input * plane->channels;
    int64_t top = image * plane->y.input + axis_position(&plane->y, rows.begin, 0) + ys.begin;
    Staging staging = {job->gemm.left + top * row_bytes +
                           (axis_position(&plane->x, 0, 0) + xs.begin) * plane->channels,
                       row_bytes,
                       job->gemm.left + plane->images * plane->y.input * row_bytes,
                       ys.end - ys.begin,
                       (xs.end - xs.begin) * plane->channels,
                       coding.flip,
                       to + ys.begin * stride + xs.begin * plane->channels,
                       stride};
    kernels->integer_gemm->stage(&staging);
    for (int64_t row = 0; row < staging.rows; row++)
        memset(staging.to + row * stride + staging.length, coding.zero_point, INTEGER_ROW_SLACK);
}

static void run(void *context, int64_t task, int worker) {
    const DirectJob *job = context;
    const Plane *plane = &job->plane;
    IntegerWindows windows = job->windows;
    windows.data = worker_scratch(&job->band, worker);
    Range bands = split_range(plane->images * job->bands, 1, job->tasks, task);
    for (int64_t band = bands.begin; band < bands.end; band++) {
        int64_t image = band / job->bands;
        Range rows = split_range(plane->y.output, 1, job->bands, band % job->bands);
        stage_band(job, image, rows, windows.data);
        windows.first_pixel = (image * plane->y.output + rows.begin) * plane->x.output;
        Block block = {windows.first_pixel, (rows.end - rows.begin) * plane->x.output, 0,
                       job->gemm.right.columns};
        integer_gemm_multiply_windows(&job->gemm, block, &windows, worker_scratch(&job->sums, worker));
    }
}

// ---- Planning ----

static void plan(Planner *planner, const void *compiled) {
    enum { BAND_BYTES = 16 << 10, RESCALING_DEPTH = 32 };
    const Direct *self = compiled;
    const QuantizedProduct *product = &self->product;
    const Kernels *kernels = planner->kernels;
    Plane plane = sliding_plane(planner, self->node);
    DirectJob *job = ARENA_NEW(planner->arena, DirectJob);
    job->plane = plane;
    job->gemm = (IntegerGemm){kernels,
                              .left_coding = product->input.coding,
                              .right = self->weights,
                              .bias = product->bias,
                              .rescale = product->rescale,
                              .output_stride = self->weights.columns};
    int64_t stride =
        odd_lines(axis_span(&plane.x, plane.x.output) * plane.channels + INTEGER_ROW_SLACK, LINE_BYTES);
    job->windows = (IntegerWindows){.width = plane.x.output,
                                    .pixel_stride = plane.x.stride * plane.channels,
                                    .strip_stride = plane.y.stride * stride,
                                    .rows = plane.y.kernel,
                                    .row_stride = stride,
                                    .row_depth = self->row_depth};
    double cycles = (double)plane_pixels(&plane) * (double)(self->weights.depth + RESCALING_DEPTH) *
                    (double)divide_up(self->weights.columns, kernels->lanes) / 8;
    job->tasks = split_tasks(cycles, plane.images * plane.y.output, planner->threads);
    int64_t bands = divide_up(plane.y.output, MAX(BAND_BYTES / job->windows.strip_stride, plane.y.kernel));
    job->bands = MIN(round_up(bands, divide_up(job->tasks, plane.images)), plane.y.output);
    plan_worker_scratch(planner, &job->sums, integer_gemm_sum_bytes(kernels));
    plan_worker_scratch(planner, &job->band,
                        axis_span(&plane.y, divide_up(plane.y.output, job->bands)) * stride);
    plan_read(planner, &job->gemm.left, product->input.integers);
    plan_write(planner, &job->gemm.output, product->output);
    plan_tasks(planner, "integer conv", job->tasks, run, job);
}

const StepKind integer_direct_step = {sliding_supports_conv, compile, plan, pays};
