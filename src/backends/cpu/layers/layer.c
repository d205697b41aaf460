#include "backends/cpu/layers/layer.h"

// ---- Splitting ----

static Block even_block(const Layer *layer, int64_t task) {
    int64_t parts = layer->filter_parts;
    Range pixels =
        split_range(plane_pixels(&layer->plane), layer->pixel_unit, layer->tasks / parts, task / parts);
    Range filters = split_range(layer->filters, layer->filter_unit, parts, task % parts);
    return (Block){pixels.begin, pixels.end - pixels.begin, filters.begin, filters.end - filters.begin};
}

void layer_split(Layer *layer, const Planner *planner, double vector_cycles, int64_t pixel_unit,
                 int64_t filter_unit) {
    layer->kernels = planner->kernels;
    if (layer_is_empty(layer))
        return;
    int64_t pixels = plane_pixels(&layer->plane);
    int64_t pixel_units = divide_up(pixels, pixel_unit);
    double cycles =
        vector_cycles * (double)pixels * (double)divide_up(layer->filters, planner->kernels->lanes);
    int64_t tasks =
        split_tasks(cycles, pixel_units * divide_up(layer->filters, filter_unit), planner->threads);
    int64_t pixel_parts = MIN(tasks, pixel_units);
    layer->block = even_block;
    layer->pixel_unit = pixel_unit;
    layer->filter_unit = filter_unit;
    layer->filter_parts = tasks / pixel_parts;
    layer->tasks = pixel_parts * layer->filter_parts;
}

// ---- Pools ----

typedef struct PoolingLayer {
    Layer layer;
    bool is_max;
    bool counts_padding;
} PoolingLayer;

static void pool(const Layer *layer, const LayerTask *task) {
    const PoolingLayer *self = (const PoolingLayer *)layer;
    Pooling pooling = {layer->plane, self->is_max, self->counts_padding, task->input};
    layer->kernels->pooling->pool(&pooling, task->pixels, task->filters, task->output);
}

Layer *pooling_layer(Planner *planner, const Node *node, Plane plane) {
    enum { CHANNEL_UNIT = 64 }; // whole cache lines
    PoolingLayer *self = ARENA_NEW(planner->arena, PoolingLayer);
    self->is_max = node_is(node, "MaxPool") || node_is(node, "GlobalMaxPool");
    self->counts_padding = node_int(node, "count_include_pad") != 0;
    self->layer = (Layer){self->is_max ? "max pool" : "average pool", pool, plane, plane.channels};
    layer_split(&self->layer, planner, 2 * (double)plane.y.kernel * (double)plane.x.kernel, 1, CHANNEL_UNIT);
    return &self->layer;
}

// ---- Layers that take each pixel by itself, and never read a ring ----

static Layer pixelwise(const Planner *planner, const char *name,
                       void (*compute)(const Layer *, const LayerTask *), const Shape *input,
                       int64_t filters) {
    enum { VECTOR_CYCLES = 3, PIXEL_UNIT = 16 };
    Plane plane = {axis_pointwise(input->dims[1]), axis_pointwise(input->dims[2]), input->dims[0],
                   input->dims[3]};
    Layer layer = {name, compute, plane, filters};
    layer_split(&layer, planner, VECTOR_CYCLES, PIXEL_UNIT, filters);
    return layer;
}

static int64_t image_pixels(const Layer *layer) {
    return layer->plane.y.output * layer->plane.x.output;
}

static void interleave(const Layer *layer, const LayerTask *task) {
    int64_t area = image_pixels(layer);
    int64_t channels = layer->filters;
    Range run;
    for (Range rest = task->pixels; split_next_run(&rest, area, &run);) {
        const float *from = task->input + run.begin / area * area * channels + run.begin % area;
        float *to = task->output + (run.begin - task->pixels.begin) * channels;
        layer->kernels->copy->transpose(&(WordCopy){from, area, to, channels, channels, run.end - run.begin});
    }
}

Layer *interleaving_layer(Planner *planner, const Shape *output) {
    Layer *layer = ARENA_NEW(planner->arena, Layer);
    *layer = pixelwise(planner, "transpose", interleave, output, output->dims[3]);
    return layer;
}

typedef struct GatingLayer {
    Layer layer;
    const float *gate;
    int64_t image_step;
} GatingLayer;

static void apply_gate(const Layer *layer, const LayerTask *task) {
    const GatingLayer *self = (const GatingLayer *)layer;
    int64_t channels = layer->filters;
    Range run;
    for (Range rest = task->pixels; split_next_run(&rest, image_pixels(layer), &run);) {
        const float *factors = self->gate + run.begin / image_pixels(layer) * self->image_step;
        float *to = task->output + (run.begin - task->pixels.begin) * channels;
        layer->kernels->depthwise->scale(task->input + run.begin * channels, factors, to, run.end - run.begin,
                                         channels);
    }
}

Layer *gating_layer(Planner *planner, const Shape *output, const Value *gate) {
    GatingLayer *self = ARENA_NEW(planner->arena, GatingLayer);
    self->layer = pixelwise(planner, "gate", apply_gate, output, output->dims[3]);
    self->image_step = plan_shape(planner, gate)->dims[0] == 1 ? 0 : output->dims[3];
    plan_read(planner, &self->gate, gate);
    return &self->layer;
}

static void repeat(const Layer *layer, const LayerTask *task) {
    int64_t channels = layer->plane.channels;
    layer->kernels->depthwise->repeat(task->input + task->pixels.begin * channels, task->output,
                                      (task->pixels.end - task->pixels.begin) * channels,
                                      layer->filters / channels);
}

Layer *repeating_layer(Planner *planner, const Plane *convolution, int64_t times) {
    int64_t images = convolution->images;
    if (convolution->z.kernel > 0)
        images = images / MAX(convolution->z.output, 1) * convolution->z.input;
    Shape input = SHAPE(images, convolution->y.input, convolution->x.input, convolution->channels);
    Layer *layer = ARENA_NEW(planner->arena, Layer);
    *layer = pixelwise(planner, "depthwise", repeat, &input, convolution->channels * times);
    return layer;
}
