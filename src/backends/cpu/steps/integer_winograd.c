// A quantized 3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), where products are of 16 bits anyway: it takes
// 16 of them in the place of 36. The filters' transform is doubled along each axis, so all stays whole and
// the sums are exact.
#include "backends/cpu/layers/filters.h"
#include "backends/cpu/quantized.h"
#include "backends/cpu/sliding.h"
#include "backends/cpu/steps/kinds.h"

enum { POINTS = INTEGER_POINTS, SIDE = 4, TAPS = 9, MOST_TILES = 30 };

typedef struct IntegerWinograd {
    const Node *node;
    QuantizedProduct product;
    int64_t channels;
    int64_t filters;
    const int16_t *panels;  // for each panel's filters, one for each point
    const uint8_t *padding; // a pixel
} IntegerWinograd;

typedef struct WinogradJob {
    const Kernels *kernels;
    const IntegerWinograd *self;
    Plane plane;
    Plane tiles; // whose outputs are tiles
    const uint8_t *input;
    char *output;
    GemmSplit split;
    int64_t tile_bytes; // of a point
    WorkerScratch points;
    WorkerScratch sums;
} WinogradJob;

// ---- Compiling ----

static bool suits(const WindowAxis *axis) {
    enum { LEAST_SIDE = 10 }; // with fewer tiles, the larger weights cost more than is saved
    return axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1 && axis->output >= LEAST_SIDE;
}

// Four times each sum must fit a word.
static bool pays(const Compiler *compiler, const Node *node) {
    enum { LEAST_CHANNELS = 32 };
    FilterSource source = filter_source(node);
    if (compiler->kernels->integer_gemm->has_dot_product || value_rank(node->outputs[0]) != 4 ||
        source.groups != 1 || source.channels % (2 * compiler->kernels->lanes) != 0 ||
        MIN(source.channels, source.filters) < LEAST_CHANNELS ||
        4 * TAPS * source.channels > INTEGER_MAX_DEPTH || !integer_conv_step.pays(compiler, node))
        return false;
    Plane plane = sliding_likely_plane(node);
    return suits(&plane.x) && suits(&plane.y);
}

static void transform_taps(const int *taps, int64_t step, int *to, int64_t to_step) {
    to[0] = 2 * taps[0];
    to[to_step] = taps[0] + taps[step] + taps[2 * step];
    to[2 * to_step] = taps[0] - taps[step] + taps[2 * step];
    to[3 * to_step] = 2 * taps[2 * step];
}

// `to` is the filter's first pair.
static void pack_filter(const uint8_t *from, Coding coding, int64_t channels, int64_t width, int16_t *to) {
    for (int64_t channel = 0; channel < channels; channel++) {
        int taps[TAPS];
        int rows[3 * SIDE];
        int points[POINTS];
        for (int i = 0; i < TAPS; i++)
            taps[i] = (from[channel * TAPS + i] ^ coding.flip) - coding.zero_point;
        for (int64_t y = 0; y < 3; y++)
            transform_taps(taps + 3 * y, 1, rows + SIDE * y, 1);
        for (int x = 0; x < SIDE; x++)
            transform_taps(rows + x, SIDE, points + x, SIDE);
        for (int i = 0; i < POINTS; i++)
            to[(i * channels + channel / 2 * 2) * width + channel % 2] = (int16_t)points[i];
    }
}

static int64_t panel_width(const Kernels *kernels, int64_t filters_left) {
    return MIN(kernels->integer_gemm->panel_columns, round_up(filters_left, kernels->lanes));
}

static const void *compile(Compiler *compiler, const Node *node) {
    const Kernels *kernels = compiler->kernels;
    FilterSource source = filter_source(node);
    int64_t channels = source.channels;
    QuantizedProduct product = quantized_product_take(compiler, node, TAPS * channels, source.filters);
    const int32_t *zero_points = quantized_weights_take(compiler, source.weights, source.filters);
    size_t bytes = POINTS * channels * round_up(source.filters, kernels->lanes) * sizeof(int16_t);
    Packed packed = filters_memory(compiler, &source, "integer winograd", bytes);
    const Tensor *stored =
        packed.is_filled ? NULL : compile_read_weights(compiler, source.weights->producer->inputs[0]);
    if (stored)
        memset(packed.data, 0, bytes);
    for (int64_t filter = 0; stored && filter < source.filters; filter++) {
        int64_t first = filter - filter % kernels->integer_gemm->panel_columns;
        pack_filter((const uint8_t *)stored->data + filter * channels * TAPS,
                    coding_of(stored->dtype == RABBET_INT8, zero_points[filter]), channels,
                    panel_width(kernels, source.filters - first),
                    (int16_t *)packed.data + first * POINTS * channels + 2 * (filter - first));
    }
    IntegerWinograd *self = ARENA_NEW(compiler->arena, IntegerWinograd);
    *self = (IntegerWinograd){node,        product,
                              channels,    source.filters,
                              packed.data, quantized_input_zeros(compiler, &product.input, channels)};
    return self;
}

// ---- Running ----

static void spread_tiles(const WinogradJob *job, Range tiles, uint8_t *points) {
    const Plane *plane = &job->tiles;
    IntegerTile tile = {.channels = plane->channels,
                        .coding = job->self->product.input.coding,
                        .points = points,
                        .point_stride = (MOST_TILES + 1) * job->tile_bytes};
    for (Strip strip = strip_first(plane, tiles); strip.count > 0; strip_advance(&strip, plane, tiles)) {
        for (int64_t place = strip.x; place < strip.x + strip.count;
             place++, tile.points += job->tile_bytes) {
            for (int i = 0; i < POINTS; i++) {
                int64_t y = axis_position(&plane->y, strip.y, i / SIDE);
                int64_t x = axis_position(&plane->x, place, i % SIDE);
                int64_t pixel = (strip.image * plane->y.input + y) * plane->x.input + x;
                bool is_inside = axis_holds(&plane->y, y) && axis_holds(&plane->x, x);
                tile.pixels[i] = is_inside ? job->input + pixel * plane->channels : job->self->padding;
            }
            job->kernels->integer_windows->spread_tile(&tile);
        }
    }
}

// The sums of each point have room for MOST_TILES rows, and those of the pixels follow them.
static void write_pixels(const WinogradJob *job, Range tiles, Range filters, int32_t *sums) {
    const QuantizedProduct *product = &job->self->product;
    const Plane *plane = &job->plane;
    int64_t stride = job->kernels->integer_gemm->panel_columns;
    int64_t point_stride = (MOST_TILES + 1) * stride;
    int32_t *pixels = sums + POINTS * point_stride;
    int64_t count = filters.end - filters.begin;
    for (Strip strip = strip_first(&job->tiles, tiles); strip.count > 0;
         strip_advance(&strip, &job->tiles, tiles)) {
        job->kernels->integer_windows->gather_tiles(
            &(IntegerTileSums){sums + (strip.pixel - tiles.begin) * stride, point_stride, strip.count, count,
                               product->bias ? product->bias + filters.begin : NULL, pixels});
        for (int64_t y = 2 * strip.y; y < MIN(2 * strip.y + 2, plane->y.output); y++) {
            int64_t pixel = (strip.image * plane->y.output + y) * plane->x.output + 2 * strip.x;
            char *output = job->output + dtype_bytes(product->output->tensor.dtype,
                                                     pixel * job->self->filters + filters.begin);
            job->kernels->integer->rescale(&product->rescale,
                                           &(Sums){pixels + y % 2 * 2 * strip.count * stride, stride,
                                                   MIN(2 * strip.count, plane->x.output - 2 * strip.x), count,
                                                   filters.begin, output, job->self->filters});
        }
    }
}

static void convolve_panel(const WinogradJob *job, Range tiles, Range filters, const uint8_t *points,
                           int32_t *sums) {
    const IntegerGemmKernels *kernels = job->kernels->integer_gemm;
    int64_t channels = job->self->channels;
    IntegerPass pass = {points,
                        job->tile_bytes,
                        tiles.end - tiles.begin,
                        channels,
                        (const int8_t *)(job->self->panels + filters.begin * POINTS * channels),
                        filters.end - filters.begin,
                        .form = FORM_WIDE,
                        .sums = sums};
    for (int i = 0; i < POINTS; i++) {
        pass.upcoming = pass.panel + channels * panel_width(job->kernels, pass.columns) * sizeof(int16_t);
        kernels->multiply(&pass);
        pass.panel = pass.upcoming;
        pass.left += (MOST_TILES + 1) * job->tile_bytes;
        pass.sums += (MOST_TILES + 1) * kernels->panel_columns;
    }
    write_pixels(job, tiles, filters, sums);
}

static void run(void *context, int64_t task, int worker) {
    const WinogradJob *job = context;
    Block block = gemm_split_block(&job->split, task);
    uint8_t *points = worker_scratch(&job->points, worker);
    int64_t width = job->kernels->integer_gemm->panel_columns;
    int64_t end = block.column + block.columns;
    int64_t parts = divide_up(block.rows, MOST_TILES);
    for (int64_t part = 0; part < parts; part++) {
        Range tiles = split_range(block.rows, INTEGER_TILE_ROWS, parts, part);
        tiles = (Range){block.row + tiles.begin, block.row + tiles.end};
        spread_tiles(job, tiles, points);
        for (int64_t filter = block.column; filter < end; filter += width)
            convolve_panel(job, tiles, (Range){filter, MIN(filter + width, end)}, points,
                           worker_scratch(&job->sums, worker));
    }
}

static WindowAxis axis_of_tiles(WindowAxis axis) {
    axis.output = divide_up(axis.output, 2);
    axis.stride = 2;
    return axis;
}

// An odd number of tiles, and of cache lines for each, keeps the points in different sets of the cache.
static void plan(Planner *planner, const void *compiled) {
    const IntegerWinograd *self = compiled;
    Plane plane = sliding_plane(planner, self->node);
    WinogradJob *job = ARENA_NEW(planner->arena, WinogradJob);
    *job = (WinogradJob){planner->kernels,
                         self,
                         plane,
                         {axis_of_tiles(plane.y), axis_of_tiles(plane.x), plane.images, plane.channels}};
    job->split = integer_gemm_split(planner->kernels, plane_pixels(&job->tiles), POINTS * self->channels,
                                    self->filters, planner->threads);
    job->tile_bytes = odd_lines(self->channels * (int64_t)sizeof(int16_t), LINE_BYTES);
    size_t rows = (size_t)(POINTS + 4) * (MOST_TILES + 1);
    plan_worker_scratch(planner, &job->points, job->tile_bytes * POINTS * (MOST_TILES + 1));
    plan_worker_scratch(planner, &job->sums,
                        rows * planner->kernels->integer_gemm->panel_columns * sizeof(int32_t));
    plan_read(planner, &job->input, self->product.input.integers);
    plan_write(planner, &job->output, self->product.output);
    plan_tasks(planner, "integer winograd", job->split.tasks, run, job);
}

const StepKind integer_winograd_step = {sliding_supports_conv, compile, plan, pays};
