// A quantized depthwise convolution by the dot product of bytes, a strip of pixels at a time.
#include "backends/cpu/layers/filters.h"
#include "backends/cpu/quantized.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"

typedef struct Quads {
    const Node *node;
    QuantizedProduct product;
    QuadStrip blank; // with what is known before the shapes
} Quads;

typedef struct QuadsJob {
    const Kernels *kernels;
    const Quads *self;
    Plane plane;
    const uint8_t *input;
    uint8_t *output;
    int64_t strip_pixels; // at the most
    int64_t sum_stride;
    int64_t tasks;
    WorkerScratch scratch;
} QuadsJob;

// ---- Compiling ----

static int64_t window_width(const Node *node) {
    return shape_dim(value_shape(node->inputs[1]), sliding_row_axis(node));
}

static bool pays(const Compiler *compiler, const Node *node) {
    enum { LEAST_ROWS = 3 }; // with fewer, a quad holds no more taps than a pair does
    return compiler->kernels->integer_quads && integer_depthwise_step.pays(compiler, node) &&
           filter_source(node).taps / window_width(node) >= LEAST_ROWS &&
           quantized_weights_are_centred(node->inputs[1]);
}

static const void *compile(Compiler *compiler, const Node *node) {
    FilterSource source = filter_source(node);
    Quads *self = ARENA_NEW(compiler->arena, Quads);
    *self = (Quads){node, quantized_product_take(compiler, node, source.taps, source.filters)};
    Coding coding = integer_gemm_coding(compiler->kernels, self->product.input.coding);

    int lanes = compiler->kernels->lanes;
    int64_t width = window_width(node);
    int64_t vectors_each = 1 + divide_up(source.taps / width, QUAD_ROWS) * width;
    const int32_t *zero_points = quantized_weights_take(compiler, source.weights, source.filters);
    const Tensor *stored = compile_read_weights(compiler, source.weights->producer->inputs[0]);
    size_t bytes = round_up(source.filters, lanes) * vectors_each * sizeof(uint32_t);
    uint32_t *packed = memset(arena_buffer(compiler->arena, bytes), 0, bytes);
    for (int64_t channel = 0; channel < source.filters; channel++) {
        uint32_t *words = packed + channel / lanes * lanes * vectors_each + channel % lanes;
        words[0] = self->product.bias ? self->product.bias[channel] : 0;
        for (int64_t tap = 0; tap < source.taps; tap++) {
            int32_t weight = (int32_t)tensor_int(stored, channel * source.taps + tap) - zero_points[channel];
            int64_t y = tap / width;
            words[(1 + y / QUAD_ROWS * width + tap % width) * lanes] |= (uint32_t)(uint8_t)weight
                                                                        << y % QUAD_ROWS * 8;
            words[0] -= weight * coding.zero_point;
        }
    }
    self->blank = (QuadStrip){
        .flip = coding.flip, .padding = (uint8_t)coding.zero_point, .weights = (const int32_t *)packed};
    return self;
}

// ---- Running ----

// The sums of short rows wait for those of the next, and are rescaled together.
static void run(void *context, int64_t task, int worker) {
    const QuadsJob *job = context;
    const Plane *plane = &job->plane;
    const Rescale *rescale = &job->self->product.rescale;
    int64_t pixel_bytes = plane->channels * (rescale->gives_floats ? sizeof(float) : 1);
    int32_t *sums = worker_scratch(&job->scratch, worker);
    QuadStrip quads = job->self->blank;
    quads.plane = plane;
    quads.input = job->input;
    quads.staged = sums + job->strip_pixels * job->sum_stride;
    Range all = split_range(plane_pixels(plane), MIN(job->strip_pixels, plane->x.output), job->tasks, task);
    for (int64_t first = all.begin; first < all.end; first += job->strip_pixels) {
        Range pixels = {first, MIN(first + job->strip_pixels, all.end)};
        for (quads.strip = strip_first(plane, pixels); quads.strip.count > 0;
             strip_advance(&quads.strip, plane, pixels)) {
            quads.sums = sums + (quads.strip.pixel - first) * job->sum_stride;
            job->kernels->integer_quads(&quads);
        }
        job->kernels->integer->rescale(rescale,
                                       &(Sums){sums, job->sum_stride, pixels.end - first, plane->channels, 0,
                                               job->output + first * pixel_bytes, plane->channels});
    }
}

// ---- Planning ----

// Whole rows or even parts of one, whose staged words and sums fit the nearest cache.
static int64_t choose_strip_pixels(const Plane *plane) {
    enum { CACHED_WORDS = 6 << 10, LEAST_PIXELS = 7 };
    int64_t words_each = (1 + quad_count(plane) * plane->x.stride) * plane->channels;
    int64_t pixels = MAX(CACHED_WORDS / words_each, LEAST_PIXELS);
    int64_t width = plane->x.output;
    return pixels >= width ? pixels - pixels % width : divide_up(width, width / pixels);
}

static void plan(Planner *planner, const void *compiled) {
    const Quads *self = compiled;
    QuadsJob *job = ARENA_NEW(planner->arena, QuadsJob);
    *job = (QuadsJob){planner->kernels, self, sliding_plane(planner, self->node)};
    const Plane *plane = &job->plane;
    job->strip_pixels = choose_strip_pixels(plane);
    job->sum_stride = round_up(plane->channels, planner->kernels->lanes);
    int64_t staged_pixels = MIN(job->strip_pixels, plane->x.output);
    int64_t words =
        job->strip_pixels * job->sum_stride + quad_count(plane) * quad_staged_words(plane, staged_pixels);
    double vectors = (double)plane_pixels(plane) * (double)job->sum_stride / planner->kernels->lanes;
    job->tasks = split_tasks(vectors * (double)(quad_count(plane) * plane->x.kernel + 3),
                             plane_pixels(plane) / staged_pixels, planner->threads);
    plan_worker_scratch(planner, &job->scratch, words * sizeof(int32_t));
    plan_read(planner, &job->input, self->product.input.integers);
    plan_write(planner, &job->output, self->product.output);
    plan_tasks(planner, "integer depthwise", job->tasks, run, job);
}

const StepKind integer_quads_step = {sliding_supports_conv, compile, plan, pays};
