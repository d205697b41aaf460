// The launches of kernels/tiled.cu.
#include "ops/layer.h"

typedef struct Tiling {
    const char *name;
    int rows;
    int columns;
    int depth;
    int warps_down;
    int warps_across;
    int warps_deep;
    int stages;
} Tiling;

// From those for many rows and little depth, to those that spread a deep sum over several warps.
static const Tiling tilings[] = {
    {"tiled 128x64", 128, 64, 32, 4, 1, 1, 3}, {"tiled 128x32", 128, 32, 32, 4, 1, 1, 3},
    {"tiled 64x64", 64, 64, 64, 2, 2, 1, 4},   {"tiled 32x32", 32, 32, 128, 1, 1, 4, 4},
    {"tiled 16x32", 16, 32, 256, 1, 1, 8, 3},
};

// Elements after each row in shared memory.
enum { ROW_PADDING = 8 };
// A tiling is worth timing if it about fills the device, or if it is deep and needs few rounds.
enum { MOST_ROUNDS_OF_DEEP_TILES = 6 };

static int64_t depth_of(const Convolution *geometry) {
    return geometry->window.y.taps * geometry->window.x.taps * geometry->window.channels;
}

static int64_t count_tiles(const Tiling *tiling, const Convolution *geometry) {
    return divide_up(window_pixels(&geometry->window), tiling->rows) *
           divide_up(geometry->filters, tiling->columns);
}

static bool might_win(const Tiling *tiling, const Convolution *geometry, int multiprocessors) {
    int64_t tiles = count_tiles(tiling, geometry);
    if (tiling->warps_deep == 1)
        return tiles >= multiprocessors / 4;
    bool is_smallest = tiling == &tilings[COUNT_OF(tilings) - 1];
    return tiles <= MOST_ROUNDS_OF_DEEP_TILES * multiprocessors &&
           (!is_smallest || depth_of(geometry) >= tiling->depth);
}

static Launch *tiled_launch(Planner *planner, const Tiling *tiling, const Layer *layer, const Tensor *weights,
                            const Term *tail, const Tensor *destination) {
    const Convolution *geometry = &layer->geometry;
    int64_t slices = divide_up(depth_of(geometry), tiling->depth);
    // Stages that would stay empty only keep other blocks out.
    int64_t stages = slices == 1 ? 2 : tiling->stages;
    Source source = source_begin(planner);
    source_window(&source, &geometry->window);
    source_define(&source, "Element", dtype_facts(weights->storage).stored_as);
    source_constant(&source, "TILE_ROWS", tiling->rows);
    source_constant(&source, "TILE_COLUMNS", tiling->columns);
    source_constant(&source, "TILE_DEPTH", tiling->depth);
    source_constant(&source, "WARPS_DOWN", tiling->warps_down);
    source_constant(&source, "WARPS_ACROSS", tiling->warps_across);
    source_constant(&source, "WARPS_DEEP", tiling->warps_deep);
    source_constant(&source, "STAGES", stages);
    source_constant(&source, "IS_POINTWISE", window_is_pointwise(&geometry->window));
    source_constant(&source, "HAS_FIXED_WEIGHTS", tensor_is_constant(weights));
    source_size(&source, "rows", window_pixels(&geometry->window));
    source_size(&source, "filters", geometry->filters);
    source_size(&source, "depth", depth_of(geometry));
    source_size(&source, "slices", slices);
    source_size(&source, "tiles_across", divide_up(geometry->filters, tiling->columns));
    source_pointer(&source, "input", &layer->input);
    source_pointer(&source, "weights", weights);
    source_writer(&source, tail, destination, writer_lanes(tail, destination, geometry->filters));

    int64_t stage_bytes = (tiling->rows + tiling->columns) * (tiling->depth + ROW_PADDING) * sizeof(uint16_t);
    int64_t sum_bytes = tiling->warps_deep * tiling->rows * (tiling->columns + ROW_PADDING) * sizeof(float);
    int64_t warps = tiling->warps_down * tiling->warps_across * tiling->warps_deep;
    return source_finish(
        &source, "tiled.cu",
        (Grid){count_tiles(tiling, geometry), warps * WARP, MAX(stages * stage_bytes, sum_bytes)});
}

void add_tiled_methods(Planner *planner, Methods *methods, const Layer *layer, const Tensor *weights,
                       const Term *tail, const Tensor *destination) {
    const Convolution *geometry = &layer->geometry;
    if (!dtype_is_narrow(weights->storage) || geometry->groups > 1 ||
        geometry->window.channels % MOST_LANES != 0)
        return;
    const char *wanted = planner->context->preferred_method;
    for (const Tiling *tiling = tilings; tiling < tilings + COUNT_OF(tilings); tiling++) {
        if (might_win(tiling, geometry, planner->context->device.multiprocessors) ||
            (wanted && text_equal(wanted, tiling->name)))
            add_method(
                planner, methods,
                (Method){tiling->name, {tiled_launch(planner, tiling, layer, weights, tail, destination)}});
    }
}
