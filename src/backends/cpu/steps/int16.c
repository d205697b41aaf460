// Convolutions, dense layers and averages on int16 activations. Sums are exact, and the compiler vectorizes
// their loops.
#include <inttypes.h>

#include "backends/cpu/layers/filters.h"
#include "backends/cpu/quantized.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"

enum {
    LANES = 8, // windows and filters are padded to a multiple of this
    FILTERS_AT_ONCE = 4,
    PIXELS_AT_ONCE = 8,
    SAFE_DEPTH = 256, // so many products of 16 bits by 9 fit in an int32
};

typedef struct WideLayer {
    const Node *node;
    WideProduct product;    // an average has no rescales
    FilterSource source;    // a dense layer's filters have one tap, and an average has none
    int64_t depth;          // of a window, with its padding; 0 if each channel is summed alone
    const int16_t *weights; // [filter][tap][channel], or without a depth [tap][filter]
} WideLayer;

typedef struct WideJob {
    const WideLayer *self;
    Plane plane;
    const int16_t *input;
    int16_t *output;
    bool splits_filters; // and not pixels
    int64_t tasks;
    WorkerScratch scratch;
} WideJob;

// ---- Compiling ----

static bool is_dense(const Node *node) {
    return node_is(node, "MatMul") || node_is(node, "Gemm");
}

static bool supports(const Node *node, const char **out_reason) {
    if (is_dense(node))
        return dense_step.supports(node, out_reason);
    if (node_is(node, "AveragePool") || node_is(node, "GlobalAveragePool"))
        return sliding_supports(node, out_reason);
    return sliding_supports_conv(node, out_reason);
}

static bool pays(const Compiler *compiler, const Node *node) {
    if (!is_dense(node) && value_rank(node->outputs[0]) > 4)
        return false;
    if (node->input_count == 1)
        return wide_average_is_at_hand(compiler, node);
    int axis = quantized_weights_axis(node);
    return quantized_weights_suit(node->inputs[1], axis) &&
           wide_product_is_at_hand(compiler, node, value_shape(node->inputs[1])->dims[axis]);
}

static FilterSource dense_source(const Node *node) {
    const Dim *dims = value_shape(node->inputs[1])->dims;
    int axis = quantized_weights_axis(node);
    return (FilterSource){node->inputs[1], dims[axis], 1, dims[!axis], 1};
}

static const int16_t *pack_weights(Compiler *compiler, const WideLayer *self) {
    const FilterSource *source = &self->source;
    bool filters_last = quantized_weights_axis(self->node) == 1;
    const int32_t *zero_points = quantized_weights_take(compiler, source->weights, source->filters);
    size_t bytes = (source->filters + FILTERS_AT_ONCE) * MAX(self->depth, source->taps) * sizeof(int16_t);
    const char *layout = arena_format(compiler->scratch, "int16 %d %" PRId64, filters_last, self->depth);
    Packed packed = compile_packed(compiler, VALUES(source->weights), bytes, layout);
    if (packed.is_filled)
        return packed.data;
    const Tensor *stored = compile_read_weights(compiler, source->weights->producer->inputs[0]);
    int16_t *weights = memset(packed.data, 0, bytes);
    int64_t length = source->channels * source->taps;
    for (int64_t filter = 0; filter < source->filters; filter++) {
        for (int64_t i = 0; i < length; i++) {
            int64_t from = filters_last ? i * source->filters + filter : filter * length + i;
            int64_t place = i % source->taps * source->channels + i / source->taps;
            int64_t to = self->depth ? filter * self->depth + place : i * source->filters + filter;
            weights[to] = (int16_t)(tensor_int(stored, from) - zero_points[filter]);
        }
    }
    tensor_evict(stored);
    return weights;
}

static const void *compile(Compiler *compiler, const Node *node) {
    WideLayer *self = ARENA_NEW(compiler->arena, WideLayer);
    self->node = node;
    if (node->input_count == 1) {
        self->product = wide_average_take(compiler, node);
        return self;
    }
    FilterSource source = is_dense(node) ? dense_source(node) : filter_source(node);
    self->source = source;
    self->product = wide_product_take(compiler, node, source.filters);
    if (source.channels > 1 || source.filters > source.groups)
        self->depth = divide_up(source.channels * source.taps, LANES) * LANES;
    self->weights = pack_weights(compiler, self);
    return self;
}

// ---- Running ----

// The part of a pixel's window that misses the padding.
typedef struct Patch {
    Strip at;
    Range rows;
    Range columns;
} Patch;

static Patch patch_of(const Plane *plane, int64_t pixel) {
    Strip at = strip_first(plane, (Range){pixel, pixel + 1});
    return (Patch){at, axis_taps(&plane->y, at.y), axis_taps(&plane->x, at.x)};
}

static const int16_t *patch_tap(const WideJob *job, const Patch *patch, int64_t row, int64_t column) {
    const Plane *plane = &job->plane;
    int64_t y = patch->at.image * plane->y.input + axis_position(&plane->y, patch->at.y, row);
    int64_t x = axis_position(&plane->x, patch->at.x, column);
    return job->input + (y * plane->x.input + x) * plane->channels;
}

static void add_tap(int64_t *restrict sums, const int16_t *input, const int16_t *weights, int64_t count) {
    if (weights) {
        for (int64_t i = 0; i < count; i++)
            sums[i] += (int32_t)(input[i] * weights[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            sums[i] += input[i];
    }
}

static void run_channelwise(void *context, int64_t task, int worker) {
    const WideJob *job = context;
    const WideLayer *self = job->self;
    int64_t channels = job->plane.channels;
    int64_t *sums = worker_scratch(&job->scratch, worker);
    Range pixels = split_range(plane_pixels(&job->plane), 1, job->tasks, task);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        Patch patch = patch_of(&job->plane, pixel);
        int64_t taps = 0;
        memset(sums, 0, channels * sizeof *sums);
        for (int64_t row = patch.rows.begin; row < patch.rows.end; row++) {
            for (int64_t column = patch.columns.begin; column < patch.columns.end; column++, taps++) {
                const int16_t *weights =
                    self->weights ? self->weights + (row * job->plane.x.kernel + column) * channels : NULL;
                add_tap(sums, patch_tap(job, &patch, row, column), weights, channels);
            }
        }
        int16_t *output = job->output + pixel * channels;
        if (self->weights)
            wide_product_finish(&self->product, sums, (Range){0, channels}, output);
        else
            wide_average_finish(&self->product, sums, channels, taps, output);
    }
}

static void stage_window(const WideJob *job, int64_t pixel, int64_t group, int16_t *window) {
    int64_t channels = job->self->source.channels;
    Patch patch = patch_of(&job->plane, pixel);
    memset(window, 0, job->self->depth * sizeof *window);
    for (int64_t row = patch.rows.begin; row < patch.rows.end; row++) {
        for (int64_t column = patch.columns.begin; column < patch.columns.end; column++)
            memcpy(window + (row * job->plane.x.kernel + column) * channels,
                   patch_tap(job, &patch, row, column) + group * channels, channels * sizeof *window);
    }
}

static void add_products(int64_t *sums, const int16_t *window, const int16_t *weights, int64_t depth) {
    for (int64_t first = 0; first < depth; first += SAFE_DEPTH) {
        int64_t count = MIN(depth - first, SAFE_DEPTH) / LANES * LANES;
        int32_t parts[FILTERS_AT_ONCE] = {0};
        for (int64_t i = 0; i < count; i++) {
#pragma GCC unroll 4
            for (int filter = 0; filter < FILTERS_AT_ONCE; filter++)
                parts[filter] += window[first + i] * weights[filter * depth + first + i];
        }
#pragma GCC unroll 4
        for (int filter = 0; filter < FILTERS_AT_ONCE; filter++)
            sums[filter] += parts[filter];
    }
}

// For a few pixels, and filters of one group.
static void multiply_tile(const WideJob *job, Range pixels, Range filters, int16_t *windows) {
    const WideLayer *self = job->self;
    int64_t group = filters.begin / (self->source.filters / self->source.groups);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++)
        stage_window(job, pixel, group, windows + (pixel - pixels.begin) * self->depth);
    for (int64_t first = filters.begin; first < filters.end; first += FILTERS_AT_ONCE) {
        Range few = {first, MIN(first + FILTERS_AT_ONCE, filters.end)};
        for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
            int64_t sums[FILTERS_AT_ONCE] = {0};
            add_products(sums, windows + (pixel - pixels.begin) * self->depth,
                         self->weights + first * self->depth, self->depth);
            wide_product_finish(&self->product, sums, few,
                                job->output + pixel * self->source.filters + first);
        }
    }
}

static void run_products(void *context, int64_t task, int worker) {
    const WideJob *job = context;
    const FilterSource *source = &job->self->source;
    Range pixels = {0, plane_pixels(&job->plane)};
    Range filters = {0, source->filters};
    if (job->splits_filters)
        filters = split_range(filters.end, FILTERS_AT_ONCE, job->tasks, task);
    else
        pixels = split_range(pixels.end, PIXELS_AT_ONCE, job->tasks, task);
    for (Range tile; split_next_run(&pixels, PIXELS_AT_ONCE, &tile);) {
        for (Range rest = filters, part; split_next_run(&rest, source->filters / source->groups, &part);)
            multiply_tile(job, tile, part, worker_scratch(&job->scratch, worker));
    }
}

// ---- Planning ----

static void plan(Planner *planner, const void *compiled) {
    const WideLayer *self = compiled;
    const FilterSource *source = &self->source;
    int64_t count = tensor_count(plan_tensor(planner, self->product.output));
    bool has_rows = is_dense(self->node);
    WideJob *job = ARENA_NEW(planner->arena, WideJob);
    job->self = self;
    job->plane =
        has_rows ? (Plane){axis_pointwise(1), axis_pointwise(count / source->filters), 1, source->channels}
                 : sliding_plane(planner, self->node);
    int64_t pixels = plane_pixels(&job->plane);
    job->splits_filters = self->depth > 0 && pixels < source->filters;
    double taps = (double)job->plane.y.kernel * (double)job->plane.x.kernel;
    double cycles = (double)count * (LANES + (self->depth ? (double)self->depth / LANES : taps));
    job->tasks = split_tasks(cycles, job->splits_filters ? source->filters : pixels, planner->threads);
    plan_worker_scratch(planner, &job->scratch,
                        self->depth ? PIXELS_AT_ONCE * self->depth * sizeof(int16_t)
                                    : job->plane.channels * sizeof(int64_t));
    plan_read(planner, &job->input, self->product.input);
    plan_write(planner, &job->output, self->product.output);
    const char *name = has_rows ? "int16 dense" : self->weights ? "int16 conv" : "int16 pool";
    plan_tasks(planner, name, job->tasks, self->depth ? run_products : run_channelwise, job);
}

const StepKind int16_step = {supports, compile, plan, pays};
