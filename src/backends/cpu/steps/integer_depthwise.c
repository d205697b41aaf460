// A quantized depthwise convolution, a band of rows and two vectors of channels at a time. Where windows
// hardly overlap, as in a streaming model, it goes a pixel at a time instead.
#include "backends/cpu/layers/filters.h"
#include "backends/cpu/quantized.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"

typedef struct IntegerDepthwise {
    const Node *node;
    QuantizedProduct product;
    const int32_t *weights; // as in IntegerBand, for each vector of channels
    int64_t vectors_each;
    const uint8_t *padding; // a pixel of it
} IntegerDepthwise;

typedef struct DepthwiseJob {
    const Kernels *kernels;
    const IntegerDepthwise *layer;
    Plane plane;
    const uint8_t *input;
    uint8_t *output;
    int64_t bands;  // of an image
    int64_t strips; // of channels
    int64_t sum_words;
    int64_t tasks;
    WorkerScratch scratch;
} DepthwiseJob;

// ---- Compiling ----

static bool are_at_most(Ints numbers, int64_t most) {
    for (int i = 0; i < numbers.count; i++) {
        if (numbers.items[i] > most)
            return false;
    }
    return true;
}

static bool pays(const Compiler *compiler, const Node *node) {
    enum { MOST_DILATION = 32 }; // a band stages all that its windows span
    FilterSource source = filter_source(node);
    return value_rank(node->outputs[0]) < 5 && source.groups > 1 && source.channels == 1 &&
           source.filters == source.groups && source.taps <= INTEGER_MAX_DEPTH &&
           are_at_most(node_ints(node, "strides"), 2) &&
           are_at_most(node_ints(node, "dilations"), MOST_DILATION) &&
           quantized_input_is_at_hand(compiler, node->inputs[0]) &&
           quantized_weights_suit(node->inputs[1], 0);
}

static const void *compile(Compiler *compiler, const Node *node) {
    FilterSource source = filter_source(node);
    int lanes = compiler->kernels->lanes;
    int64_t width = shape_dim(value_shape(source.weights), sliding_row_axis(node));
    int64_t pairs = divide_up(width, 2);
    IntegerDepthwise *self = ARENA_NEW(compiler->arena, IntegerDepthwise);
    *self = (IntegerDepthwise){node, quantized_product_take(compiler, node, source.taps, source.filters),
                               .vectors_each = 1 + source.taps / width * pairs};
    const int32_t *zero_points = quantized_weights_take(compiler, source.weights, source.filters);
    const Tensor *stored = compile_read_weights(compiler, source.weights->producer->inputs[0]);
    size_t bytes = round_up(source.filters, lanes) * self->vectors_each * sizeof(uint32_t);
    uint32_t *packed = memset(arena_buffer(compiler->arena, bytes), 0, bytes);
    for (int64_t channel = 0; channel < source.filters; channel++) {
        uint32_t *words = packed + channel / lanes * lanes * self->vectors_each + channel % lanes;
        words[0] = self->product.bias ? self->product.bias[channel] : 0;
        for (int64_t tap = 0; tap < source.taps; tap++) {
            int32_t weight = (int32_t)tensor_int(stored, channel * source.taps + tap) - zero_points[channel];
            int64_t x = tap % width;
            words[(1 + tap / width * pairs + x / 2) * lanes] |= (uint32_t)(uint16_t)weight << x % 2 * 16;
            words[0] -= weight * self->product.input.coding.zero_point;
        }
    }
    self->weights = (const int32_t *)packed;
    self->padding = quantized_input_zeros(compiler, &self->product.input, source.filters);
    return self;
}

// ---- Running ----

static void compute(const DepthwiseJob *job, int64_t image, Range rows, int64_t channel, int32_t *scratch) {
    const Plane *plane = &job->plane;
    const QuantizedProduct *product = &job->layer->product;
    int64_t lanes = job->kernels->lanes;
    int64_t count = MIN(2 * lanes, plane->channels - channel);
    int64_t image_bytes = plane->y.input * plane->x.input * plane->channels;
    for (int64_t done = 0; done < count; done += lanes) {
        job->kernels->integer_windows->depthwise(
            &(IntegerBand){plane, job->input + image * image_bytes + channel + done,
                           job->input + plane->images * image_bytes, product->input.coding, rows,
                           job->layer->weights + (channel + done) * job->layer->vectors_each,
                           scratch + job->sum_words, scratch + done});
    }
    int64_t pixel = (image * plane->y.output + rows.begin) * plane->x.output;
    size_t size = dtype_size(product->output->tensor.dtype);
    job->kernels->integer->rescale(
        &product->rescale,
        &(Sums){scratch, 2 * lanes, (rows.end - rows.begin) * plane->x.output, count, channel,
                job->output + (pixel * plane->channels + channel) * size, plane->channels});
}

static void run(void *context, int64_t task, int worker) {
    const DepthwiseJob *job = context;
    Range pieces = split_range(job->plane.images * job->bands * job->strips, 1, job->tasks, task);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++) {
        int64_t band = piece / job->strips;
        compute(job, band / job->bands, split_range(job->plane.y.output, 1, job->bands, band % job->bands),
                piece % job->strips * 2 * job->kernels->lanes, worker_scratch(&job->scratch, worker));
    }
}

// An odd window's last pair ends with a weight of 0, and so may read anything.
static void list_taps(const DepthwiseJob *job, const Strip *strip, int64_t x, const uint8_t **taps) {
    const Plane plane = job->plane;
    const uint8_t *padding = job->layer->padding;
    for (int64_t row = 0; row < plane.y.kernel; row++) {
        int64_t y = axis_position(&plane.y, strip->y, row);
        for (int64_t tap = 0; tap < 2 * band_pairs(&plane); tap++) {
            int64_t column = axis_position(&plane.x, x, tap);
            *taps++ = axis_holds(&plane.y, y) && axis_holds(&plane.x, column)
                          ? job->input +
                                ((strip->image * plane.y.input + y) * plane.x.input + column) * plane.channels
                          : padding;
        }
    }
}

static void run_by_pixels(void *context, int64_t task, int worker) {
    const DepthwiseJob *job = context;
    const Plane *plane = &job->plane;
    const QuantizedProduct *product = &job->layer->product;
    int32_t *sums = worker_scratch(&job->scratch, worker);
    const uint8_t **taps = (const uint8_t **)(sums + job->sum_words);
    IntegerPixel pixel = {
        taps, job->layer->vectors_each - 1, plane->channels, product->input.coding, job->layer->weights,
        sums};
    int64_t pixel_bytes = plane->channels * (product->rescale.gives_floats ? sizeof(float) : 1);
    Range pixels = split_range(plane_pixels(plane), 1, job->tasks, task);
    uint8_t *output = job->output + pixels.begin * pixel_bytes;
    for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels)) {
        for (int64_t x = strip.x; x < strip.x + strip.count; x++, output += pixel_bytes) {
            list_taps(job, &strip, x, taps);
            job->kernels->integer_windows->depthwise_pixel(&pixel);
            job->kernels->integer->rescale(&product->rescale,
                                           &(Sums){sums, 0, 1, plane->channels, 0, output});
        }
    }
}

// ---- Planning ----

// Bands fit the nearest caches, but are tall enough not to stage most rows twice. Each thread has whole ones
// if it can, since threads that shared pixels would share cache lines.
static int64_t count_bands(const Planner *planner, const Plane *plane) {
    enum { BAND_VECTORS = 320, LEAST_ROWS = 6 };
    int64_t rows = MAX(BAND_VECTORS / plane->x.output, MAX(LEAST_ROWS, axis_span(&plane->y, 1)));
    int64_t bands = divide_up(plane->y.output, rows);
    if (plane->images == 1 && plane->y.output >= LEAST_ROWS * planner->threads)
        bands = round_up(bands, planner->threads);
    return MIN(bands, plane->y.output);
}

// Bands make each pair of the input once, but for one vector of channels at a time and in whole tiles.
static bool suits_bands(const Plane *plane) {
    enum { LEAST_USES = 2 };
    double used = (double)(plane->y.output * plane->x.output) * (double)(plane->y.kernel * band_pairs(plane));
    double staged = (double)axis_span(&plane->y, plane->y.output) * (double)band_staged_width(plane);
    return plane->x.output >= INTEGER_BAND_TILE / 2 || used > LEAST_USES * staged;
}

// Both set the most tasks that there can be, and return the bytes of scratch that a worker needs.
static size_t plan_bands(const Planner *planner, DepthwiseJob *job) {
    const Plane *plane = &job->plane;
    int64_t lanes = planner->kernels->lanes;
    job->bands = count_bands(planner, plane);
    job->strips = divide_up(plane->channels, 2 * lanes);
    job->tasks = plane->images * job->bands * job->strips;
    int64_t rows = divide_up(plane->y.output, job->bands);
    job->sum_words = (rows * plane->x.output + INTEGER_BAND_TILE) * 2 * lanes;
    int64_t staged_words =
        (axis_span(&plane->y, rows) * band_staged_width(plane) + INTEGER_BAND_TILE) * lanes;
    return (job->sum_words + staged_words) * sizeof(int32_t);
}

static size_t plan_pixels(const Planner *planner, DepthwiseJob *job) {
    job->tasks = plane_pixels(&job->plane);
    job->sum_words = round_up(job->plane.channels, 2 * (int64_t)planner->kernels->lanes);
    return job->sum_words * sizeof(int32_t) + 2 * job->layer->vectors_each * sizeof(uint8_t *);
}

static void plan(Planner *planner, const void *compiled) {
    const IntegerDepthwise *self = compiled;
    int64_t count = tensor_count(plan_tensor(planner, self->product.output));
    int64_t lanes = planner->kernels->lanes;
    DepthwiseJob *job = ARENA_NEW(planner->arena, DepthwiseJob);
    *job = (DepthwiseJob){planner->kernels, self, sliding_plane(planner, self->node)};
    bool is_banded = suits_bands(&job->plane);
    plan_worker_scratch(planner, &job->scratch,
                        is_banded ? plan_bands(planner, job) : plan_pixels(planner, job));
    job->tasks = split_tasks((double)count / (double)lanes * (double)(self->vectors_each + 4), job->tasks,
                             planner->threads);
    plan_read(planner, &job->input, self->product.input.integers);
    plan_write(planner, &job->output, self->product.output);
    plan_tasks(planner, "integer depthwise", job->tasks, is_banded ? run : run_by_pixels, job);
}

const StepKind integer_depthwise_step = {sliding_supports_conv, compile, plan, pays};
