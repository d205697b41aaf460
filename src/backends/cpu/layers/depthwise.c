#include "backends/cpu/layers/filters.h"

typedef struct DepthwiseFilters {
    Filters filters;
    int64_t group;
    const float *weights;
} DepthwiseFilters;

typedef struct DepthwiseLayer {
    Layer layer;
    const DepthwiseFilters *filters;
    const float *zeros;
} DepthwiseLayer;

bool depthwise_suits(const Kernels *kernels, const FilterSource *source) {
    return source->groups > 1 && source->filters == source->groups * source->channels &&
           kernels->lanes % source->channels == 0;
}

static void compute(const Layer *layer, const LayerTask *task) {
    const DepthwiseLayer *self = (const DepthwiseLayer *)layer;
    Depthwise depthwise = {layer->plane,           self->filters->group, task->input,    self->zeros,
                           self->filters->weights, task->output,         task->epilogue, task->scratch};
    layer->kernels->depthwise->convolve(&depthwise, task->pixels);
}

static Layer *plan(Planner *planner, const Filters *filters, Plane plane) {
    DepthwiseLayer *self = ARENA_NEW(planner->arena, DepthwiseLayer);
    self->layer = (Layer){"depthwise", compute, plane, plane.channels};
    self->layer.scratch_bytes = depthwise_table_size(&plane) * sizeof(float *);
    self->filters = (const DepthwiseFilters *)filters;
    self->zeros = ARENA_ARRAY(planner->arena, float, plane.channels);
    // Whole rows, where there are enough of them, leave the fewest tiles part empty.
    int64_t unit = plane.images * plane.y.output >= planner->threads ? plane.x.output : DEPTHWISE_TILE_PIXELS;
    double products = (double)(plane_window_rows(&plane) * plane.x.kernel * self->filters->group);
    layer_split(&self->layer, planner, products, unit, plane.channels);
    return &self->layer;
}

const Filters *depthwise_pack(Compiler *compiler, const FilterSource *source) {
    int64_t floats = source->channels * source->taps * round_up(source->filters, compiler->kernels->lanes);
    Packed packed = filters_memory(compiler, source, "depthwise", floats * sizeof(float));
    if (!packed.is_filled)
        compiler->kernels->depthwise->pack(filters_read(compiler, source), source->filters, source->channels,
                                           source->taps, packed.data);
    DepthwiseFilters *self = ARENA_NEW(compiler->arena, DepthwiseFilters);
    *self = (DepthwiseFilters){{plan}, source->channels, packed.data};
    return &self->filters;
}
