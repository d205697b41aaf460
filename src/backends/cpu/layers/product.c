// Convolution as a matrix product with a row for each output pixel and a column for each filter.
//
// No patches are copied. With the channels last, each tap of a window is a stretch of the input, so a task
// only lists where its pixels' stretches begin, and points those in the padding at zeros.
#include "backends/cpu/gemm.h"
#include "backends/cpu/layers/filters.h"
#include "backends/cpu/narrow.h"

typedef struct ProductFilters {
    Filters filters;
    int64_t groups;
    int64_t stretch_taps;
    int64_t stretches; // in a window
    bool is_dots;
    PackedMatrix weights; // the first group's, which the others follow
    int64_t group_floats;
} ProductFilters;

typedef struct ProductLayer {
    Layer layer;
    const ProductFilters *filters;
    const float *zeros;
    GemmSplit split;
    size_t gemm_scratch_bytes; // which come first in the scratch
} ProductLayer;

// With few channels a tap is too short to repay the start of a loop, so each row of the window is taken
// as one stretch. Those that cross the edge of the image are then the only ones to be copied.
static int64_t stretch_taps(const FilterSource *source) {
    enum { FEW_CHANNELS = 32 };
    return source->groups == 1 && source->channels < FEW_CHANNELS ? source->adjacent_taps : 1;
}

// ---- Listing the stretches. `row` is the row of the input under one row of a strip's windows. ----

// The pixels of a strip for which so many taps from `tap` on all miss the padding.
static Range inner_pixels(const WindowAxis *x, const Strip *strip, int64_t tap, int64_t taps) {
    int64_t first = axis_position(x, strip->x, tap);
    Range inner = {0, strip->count};
    while (inner.begin < inner.end && first + inner.begin * x->stride < 0)
        inner.begin++;
    while (inner.begin < inner.end && first + (inner.end - 1) * x->stride + taps > x->input)
        inner.end--;
    return inner;
}

static const float *edge_stretch(const ProductLayer *self, const float *row, int64_t pixel, float **edges) {
    const WindowAxis *x = &self->layer.plane.x;
    int64_t channels = self->layer.plane.channels;
    if (!row || self->filters->stretch_taps == 1)
        return self->zeros;
    Range taps = axis_taps(x, pixel);
    if (taps.begin == taps.end)
        return self->zeros;
    float *copy = memset(*edges, 0, x->kernel * channels * sizeof(float));
    memcpy(copy + taps.begin * channels, row + axis_position(x, pixel, taps.begin) * channels,
           (taps.end - taps.begin) * channels * sizeof(float));
    *edges += x->kernel * channels;
    return copy;
}

static void list_tap(const ProductLayer *self, const Strip *strip, const float *row, int64_t tap,
                     const float **starts, float **edges) {
    const WindowAxis *x = &self->layer.plane.x;
    int64_t channels = self->layer.plane.channels;
    Range inner = row ? inner_pixels(x, strip, tap, self->filters->stretch_taps) : (Range){0};
    for (int64_t i = 0; i < inner.begin; i++)
        starts[i] = edge_stretch(self, row, strip->x + i, edges);
    if (inner.begin < inner.end) {
        int64_t offset = axis_position(x, strip->x + inner.begin, tap) * channels;
        int64_t step = MIN(x->stride, x->input) * channels;
        for (int64_t i = inner.begin; i < inner.end; i++, offset += step)
            starts[i] = row + offset;
    }
    for (int64_t i = inner.end; i < strip->count; i++)
        starts[i] = edge_stretch(self, row, strip->x + i, edges);
}

// The scratch holds the list, and after it the copies.
static const float *const *list_stretches(const ProductLayer *self, const LayerTask *task) {
    Range pixels = task->pixels;
    const Plane *plane = &self->layer.plane;
    int64_t rows = pixels.end - pixels.begin;
    const float **starts = (const float **)((char *)task->scratch + self->gemm_scratch_bytes);
    float *edges = (float *)(starts + rows * self->filters->stretches);
    for (Strip strip = strip_first(plane, pixels); strip.count > 0; strip_advance(&strip, plane, pixels)) {
        const float **next = starts + (strip.pixel - pixels.begin);
        for (int64_t window_row = 0; window_row < plane_window_rows(plane); window_row++) {
            const float *row = plane_row(plane, task->input, &strip, window_row);
            for (int64_t tap = 0; tap < plane->x.kernel; tap += self->filters->stretch_taps, next += rows)
                list_tap(self, &strip, row, tap, next, &edges);
        }
    }
    return starts;
}

// ---- Running ----

static Gemm gemm_of(const ProductLayer *self, const LayerTask *task) {
    return (Gemm){self->layer.kernels,
                  .rows = task->pixels.end - task->pixels.begin,
                  .right = self->filters->weights,
                  .output = task->output,
                  .output_stride = self->layer.filters,
                  .epilogue = task->epilogue,
                  .scratch = task->scratch};
}

static void multiply_groups(const ProductLayer *self, const LayerTask *task, const float *const *starts) {
    const ProductFilters *filters = self->filters;
    int64_t columns = filters->weights.columns;
    Range run;
    for (Range rest = task->filters; split_next_run(&rest, columns, &run);) {
        int64_t group = run.begin / columns;
        Gemm gemm = gemm_of(self, task);
        gemm.right.data += group * filters->group_floats;
        gemm.output += group * columns;
        gemm.epilogue = epilogue_at(&task->epilogue, 0, group * columns);
        if (group + 1 < filters->groups)
            gemm.upcoming = gemm.right.data + filters->group_floats;
        GatheredRows left = {starts, filters->stretches, group * (gemm.right.depth / filters->stretches)};
        gemm_multiply_gathered(&gemm, (Block){0, gemm.rows, run.begin % columns, run.end - run.begin}, left);
    }
}

static void multiply_listed(const ProductLayer *self, const LayerTask *task) {
    const ProductFilters *filters = self->filters;
    const float *const *starts = list_stretches(self, task);
    if (!filters->is_dots) {
        multiply_groups(self, task, starts);
        return;
    }
    PackedMatrix weights = filters->weights;
    Dots dots = {starts,
                 task->pixels.end - task->pixels.begin,
                 filters->stretches,
                 weights.depth / filters->stretches,
                 weights.data,
                 weights.columns,
                 task->output,
                 task->epilogue};
    self->layer.kernels->dots->multiply(&dots);
}

static void compute(const Layer *layer, const LayerTask *task) {
    const ProductLayer *self = (const ProductLayer *)layer;
    const Plane *plane = &layer->plane;
    int64_t rows = task->pixels.end - task->pixels.begin;
    if (self->filters->groups == 1 && !self->filters->is_dots && plane->ring_rows == 0 &&
        plane_is_pointwise(plane)) {
        Gemm gemm = gemm_of(self, task);
        gemm.left = task->input + task->pixels.begin * plane->channels;
        gemm.left_stride = plane->channels;
        gemm_multiply_block(&gemm,
                            (Block){0, rows, task->filters.begin, task->filters.end - task->filters.begin});
        return;
    }
    // Blocks are cut where tiles of either product would end.
    enum { ROW_UNIT = 24 };
    int64_t parts = divide_up(rows, GEMM_BLOCK_ROWS - GEMM_BLOCK_ROWS % ROW_UNIT);
    for (int64_t part = 0; part < parts; part++) {
        Range range = split_range(rows, ROW_UNIT, parts, part);
        LayerTask piece = {{task->pixels.begin + range.begin, task->pixels.begin + range.end},
                           task->filters,
                           task->input,
                           task->output + range.begin * layer->filters,
                           epilogue_at(&task->epilogue, range.begin, 0),
                           task->scratch};
        multiply_listed(self, &piece);
    }
}

// ---- Planning ----

static Block block_of_gemm(const Layer *layer, int64_t task) {
    return gemm_split_block(&((const ProductLayer *)layer)->split, task);
}

static Layer *plan(Planner *planner, const Filters *base, Plane plane) {
    enum { PIXEL_UNIT = 48 }; // enough to repay the reading of a group's weights
    const ProductFilters *filters = (const ProductFilters *)base;
    PackedMatrix weights = filters->weights;
    ProductLayer *self = ARENA_NEW(planner->arena, ProductLayer);
    Layer *layer = &self->layer;
    const char *name = filters->groups == 1 && plane_is_pointwise(&plane) ? "pointwise" : "convolution";
    *layer = (Layer){name, compute, plane, filters->groups * weights.columns};
    self->filters = filters;
    self->zeros = ARENA_ARRAY(planner->arena, float, filters->stretch_taps *plane.channels);
    size_t edge_bytes = filters->stretch_taps > 1 ? weights.depth * sizeof(float) : 0;
    self->gemm_scratch_bytes = gemm_scratch_bytes(planner->kernels, &weights);
    layer->scratch_bytes = self->gemm_scratch_bytes + MIN(plane_pixels(&plane), GEMM_BLOCK_ROWS) *
                                                          (filters->stretches * sizeof(float *) + edge_bytes);
    layer_split(layer, planner, (double)weights.depth / 2, PIXEL_UNIT, weights.columns);
    if (filters->groups == 1 && !filters->is_dots && !layer_is_empty(layer)) {
        self->split = gemm_split(planner->kernels, plane_pixels(&plane), &weights, planner->threads);
        layer->tasks = self->split.tasks;
        layer->block = block_of_gemm;
    }
    return layer;
}

// ---- Packing ----

// By the cycles for a pixel. A product with one vector of columns waits for its loads.
bool product_prefers_dots(const Kernels *kernels, const FilterSource *source) {
    const double product_cycles = 0.7;
    const double summing_cycles = 4;
    if (source->groups > 1 || source->filters >= kernels->lanes)
        return false;
    int64_t stretches = source->taps / stretch_taps(source);
    double vectors = (double)(stretches * divide_up(stretch_taps(source) * source->channels, kernels->lanes));
    double dots = (double)source->filters * (vectors * product_cycles + summing_cycles) +
                  (double)(stretches * divide_up(source->filters, DOT_TILE_COLUMNS));
    return dots < (double)(source->taps * source->channels) * product_cycles + summing_cycles;
}

static const float *pack_dots(Compiler *compiler, const FilterSource *source, const ProductFilters *filters) {
    int64_t padded = round_up(filters->stretch_taps * source->channels, compiler->kernels->lanes);
    size_t bytes = source->filters * filters->stretches * padded * sizeof(float);
    Packed memory = filters_memory(compiler, source, "dots", bytes);
    if (memory.is_filled)
        return memory.data;
    const char *data = filters_read(compiler, source);
    float *packed = memset(memory.data, 0, bytes);
    for (int64_t i = 0; i < source->filters * filters->stretches; i++) {
        int64_t first =
            i / filters->stretches * filters->weights.depth + i % filters->stretches * filters->stretch_taps;
        compiler->kernels->copy->transpose(&(WordCopy){data + first * sizeof(float), source->taps,
                                                       packed + i * padded, source->channels,
                                                       source->channels, filters->stretch_taps});
    }
    return packed;
}

static GemmSource group_source(const FilterSource *source) {
    int64_t depth = source->channels * source->taps;
    return (GemmSource){.depth = depth,
                        .columns = source->filters / source->groups,
                        .stride = depth,
                        .is_transposed = true,
                        .taps = source->taps,
                        .scale = 1};
}

static const float *pack_groups(Compiler *compiler, const FilterSource *source,
                                const ProductFilters *filters) {
    GemmSource group = group_source(source);
    Packed memory =
        filters_memory(compiler, source, "product", source->groups * filters->group_floats * sizeof(float));
    if (memory.is_filled)
        return memory.data;
    const char *data = filters_read(compiler, source);
    float *packed = memory.data;
    for (int64_t i = 0; i < source->groups; i++) {
        group.data = data + i * group.columns * group.depth * sizeof(float);
        gemm_pack(compiler->kernels, &group, packed + i * filters->group_floats);
    }
    return packed;
}

const Filters *product_pack(Compiler *compiler, const FilterSource *source) {
    ProductFilters *self = ARENA_NEW(compiler->arena, ProductFilters);
    *self = (ProductFilters){{plan},
                             source->groups,
                             stretch_taps(source),
                             source->taps / stretch_taps(source),
                             product_prefers_dots(compiler->kernels, source)};
    if (source->groups == 1 && !self->is_dots && !source->rearrange &&
        narrow_compile(compiler, source->weights, group_source(source), &self->weights)) {
        compile_bypass(compiler, source->weights);
        return &self->filters;
    }
    self->weights = (PackedMatrix){NULL, source->channels * source->taps, source->filters / source->groups};
    self->group_floats = gemm_packed_floats(compiler->kernels, self->weights.depth, self->weights.columns);
    self->weights.data =
        self->is_dots ? pack_dots(compiler, source, self) : pack_groups(compiler, source, self);
    return &self->filters;
}
