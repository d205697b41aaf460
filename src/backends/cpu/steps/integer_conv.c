// A quantized convolution as an integer product, whose left operand is staged from the windows.
#include "backends/cpu/layers/filters.h"
#include "backends/cpu/quantized.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"

typedef struct Convolution {
    const Node *node;
    QuantizedProduct product;
    int64_t groups;
    const IntegerMatrix *weights; // for each group
    const uint8_t *padding;       // a row of a window that lies outside the image, and some slack
    int64_t padding_bytes;
} Convolution;

typedef struct ConvolutionJob {
    const Convolution *convolution;
    Plane plane;
    bool is_pointwise;
    IntegerGemm gemm; // the first group's
    int64_t input_bytes;
    GemmSplit split; // of each group
    int64_t tasks;
    WorkerScratch scratch;
} ConvolutionJob;

// ---- Compiling ----

// With only a channel or two in each group, the float kernels are faster.
static bool pays(const Compiler *compiler, const Node *node) {
    enum { LEAST_GROUP_AREA = 16 };
    FilterSource source = filter_source(node);
    return value_rank(node->outputs[0]) < 5 && quantized_input_is_at_hand(compiler, node->inputs[0]) &&
           quantized_weights_suit(node->inputs[1], 0) && source.channels * source.taps <= INTEGER_MAX_DEPTH &&
           (source.groups == 1 || source.channels * source.filters / source.groups >= LEAST_GROUP_AREA);
}

static const void *compile(Compiler *compiler, const Node *node) {
    FilterSource source = filter_source(node);
    IntegerSource layout = quantized_weights_layout(node);
    Convolution *self = ARENA_NEW(compiler->arena, Convolution);
    *self = (Convolution){node, quantized_product_take(compiler, node, layout.depth, source.filters),
                          source.groups};
    self->weights = quantized_weights_pack(compiler, source.weights, layout, source.groups);
    self->padding_bytes =
        source.channels * shape_dim(value_shape(source.weights), sliding_row_axis(node)) + INTEGER_ROW_SLACK;
    self->padding = quantized_input_zeros(compiler, &self->product.input, self->padding_bytes);
    return self;
}

// ---- Staging ----

// One group's windows.
typedef struct Windows {
    const ConvolutionJob *job;
    const uint8_t *input;
    int64_t channels;
} Windows;

// One row of a strip's windows.
typedef struct WindowRow {
    const Windows *windows;
    const uint8_t *input; // or NULL, in the padding
    int64_t first_x;
    Staging staging; // for the first tap of the window at that place
} WindowRow;

// So many taps, side by side, of the windows at these places.
static inline void stage_taps(const WindowRow *row, Range places, int64_t tap, int64_t taps, bool is_inside) {
    if (places.begin >= places.end || taps == 0)
        return;
    const ConvolutionJob *job = row->windows->job;
    const Kernels *kernels = job->gemm.kernels;
    Staging staging = row->staging;
    staging.rows = places.end - places.begin;
    staging.length = taps * row->windows->channels;
    staging.to += (places.begin - row->first_x) * staging.to_stride +
                  tap * row->windows->channels * integer_gemm_staged_size(kernels);
    if (is_inside) {
        staging.from = row->input + axis_position(&job->plane.x, places.begin, tap) * job->plane.channels;
        staging.from_stride = job->plane.x.stride * job->plane.channels;
        staging.end = job->gemm.left + job->input_bytes;
    } else {
        staging.from = job->convolution->padding;
        staging.end = staging.from + job->convolution->padding_bytes;
    }
    kernels->integer_gemm->stage(&staging);
}

static void stage_tap_by_tap(const WindowRow *row, Range places) {
    const WindowAxis *axis = &row->windows->job->plane.x;
    for (int64_t tap = 0; tap < axis->kernel; tap++) {
        Range inside = axis_outputs_inside(axis, tap, places);
        stage_taps(row, (Range){places.begin, inside.begin}, tap, 1, false);
        stage_taps(row, inside, tap, 1, true);
        stage_taps(row, (Range){inside.end, places.end}, tap, 1, false);
    }
}

// For taps that lie side by side in the input.
static void stage_window_by_window(const WindowRow *row, Range places) {
    const WindowAxis *axis = &row->windows->job->plane.x;
    for (int64_t x = places.begin; x < places.end; x++) {
        Range inside = axis_taps(axis, x);
        stage_taps(row, (Range){x, x + 1}, 0, inside.begin, false);
        stage_taps(row, (Range){x, x + 1}, inside.begin, inside.end - inside.begin, true);
        stage_taps(row, (Range){x, x + 1}, inside.end, axis->kernel - inside.end, false);
    }
}

// With few channels, windows at the edges would cost more in calls than a padded copy of the whole row does.
static bool stage_through_line(const WindowRow *row, Range places) {
    enum { LINE = 2048 };
    uint8_t line[LINE + INTEGER_ROW_SLACK];
    const ConvolutionJob *job = row->windows->job;
    const WindowAxis *axis = &job->plane.x;
    int64_t channels = job->plane.channels;
    int64_t left = axis_position(axis, places.begin, 0);
    int64_t span = axis_span(axis, places.end - places.begin);
    int64_t begin = MAX(left, 0);
    int64_t end = MIN(left + span, axis->input);
    if (span > LINE / channels || begin >= end || end - begin == span)
        return false;
    memset(line, job->convolution->padding[0], span * channels + INTEGER_ROW_SLACK);
    memcpy(line + (begin - left) * channels, row->input + begin * channels, (end - begin) * channels);
    Staging staging = row->staging;
    staging.from = line;
    staging.from_stride = axis->stride * channels;
    staging.end = line + sizeof line;
    staging.rows = places.end - places.begin;
    staging.length = axis->kernel * channels;
    job->gemm.kernels->integer_gemm->stage(&staging);
    return true;
}

static void stage_row(const WindowRow *row, Range places) {
    const Plane *plane = &row->windows->job->plane;
    int64_t taps = plane->x.kernel;
    if (!row->input) {
        stage_taps(row, places, 0, taps, false);
    } else if (plane->x.dilation > 1 || row->windows->channels < plane->channels) {
        stage_tap_by_tap(row, places);
    } else if (!stage_through_line(row, places)) {
        Range whole = axis_outputs_inside(&plane->x, taps - 1, axis_outputs_inside(&plane->x, 0, places));
        stage_window_by_window(row, (Range){places.begin, whole.begin});
        stage_taps(row, whole, 0, taps, true);
        stage_window_by_window(row, (Range){whole.end, places.end});
    }
}

static void stage_windows(const void *context, Range pixels, const Staging *blank) {
    const Windows *windows = context;
    const Plane *plane = &windows->job->plane;
    int64_t row_bytes =
        plane->x.kernel * windows->channels * integer_gemm_staged_size(windows->job->gemm.kernels);
    for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels)) {
        WindowRow row = {windows, NULL, strip.x, *blank};
        row.staging.to += (strip.pixel - pixels.begin) * blank->to_stride;
        for (int64_t tap = 0; tap < plane->y.kernel; tap++, row.staging.to += row_bytes) {
            int64_t y = axis_position(&plane->y, strip.y, tap);
            bool is_inside = axis_holds(&plane->y, y) && plane->x.input > 0;
            row.input = is_inside ? windows->input +
                                        (strip.image * plane->y.input + y) * plane->x.input * plane->channels
                                  : NULL;
            stage_row(&row, (Range){strip.x, strip.x + strip.count});
        }
    }
}

// ---- Running ----

static void run(void *context, int64_t task, int worker) {
    const ConvolutionJob *job = context;
    int64_t groups = job->convolution->groups;
    int64_t channels = job->plane.channels / groups;
    void *scratch = worker_scratch(&job->scratch, worker);
    Range pieces = split_range(groups * job->split.tasks, 1, job->tasks, task);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++) {
        int64_t group = piece % groups;
        Block block = gemm_split_block(&job->split, piece / groups);
        IntegerGemm gemm = job->gemm;
        gemm.right = job->convolution->weights[group];
        gemm.first_column = group * gemm.right.columns;
        gemm.left += job->input_bytes > 0 ? group * channels : 0;
        if (job->is_pointwise)
            integer_gemm_multiply(&gemm, block, scratch);
        else
            integer_gemm_multiply_staged(&gemm, block, stage_windows, &(Windows){job, gemm.left, channels},
                                         scratch);
    }
}

static void plan(Planner *planner, const void *compiled) {
    const Convolution *self = compiled;
    const QuantizedProduct *product = &self->product;
    IntegerMatrix weights = self->weights[0];
    Plane plane = sliding_plane(planner, self->node);
    ConvolutionJob *job = ARENA_NEW(planner->arena, ConvolutionJob);
    *job = (ConvolutionJob){self, plane, plane_is_pointwise(&plane)};
    job->gemm = (IntegerGemm){planner->kernels,
                              NULL,
                              plane.channels,
                              plane_pixels(&plane),
                              product->input.coding,
                              weights,
                              product->bias,
                              product->rescale,
                              .output_stride = self->groups * weights.columns};
    job->input_bytes = tensor_count(plan_tensor(planner, product->input.integers));
    job->split = integer_gemm_split(planner->kernels, job->gemm.rows, weights.depth, weights.columns,
                                    planner->threads);
    job->tasks = job->split.tasks;
    if (self->groups > 1) {
        double products = (double)job->gemm.rows * (double)weights.depth * (double)job->gemm.output_stride;
        job->tasks =
            split_tasks(products / planner->kernels->lanes, self->groups * job->tasks, planner->threads);
    }
    plan_worker_scratch(planner, &job->scratch, integer_gemm_scratch_bytes(planner->kernels, weights.depth));
    plan_read(planner, &job->gemm.left, product->input.integers);
    plan_write(planner, &job->gemm.output, product->output);
    plan_tasks(planner, "integer conv", job->tasks, run, job);
}

const StepKind integer_conv_step = {sliding_supports_conv, compile, plan, pays};
