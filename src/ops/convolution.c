// Conv and ConvTranspose, as matrix products over a tile of positions at a time.
//
// A tile's patches are a matrix with a row for each channel and tap, and a column for each position. Conv
// gathers it from the input and multiplies; ConvTranspose multiplies and scatters it over the output.
#include <inttypes.h>

#include "ops/families.h"
#include "ops/matrix.h"
#include "ops/reals.h"
#include "ops/window.h"

enum { TILE_POSITIONS = 256, TILE_ELEMENTS = 1 << 19, IN_PADDING = -1 };

static bool is_transposed(const OpCall *call) {
    return node_is(call->node, "ConvTranspose");
}

static Error *resolve(const OpCall *call, Window *out_window) {
    return window_resolve(call->node, &call->inputs[0]->shape, &call->inputs[1]->shape, out_window);
}

static Error *infer_convolution(const OpCall *call) {
    TRY(op_check_same_dtype(call, 1, 0));
    TRY(op_check_same_dtype(call, 2, 0));
    Window window;
    TRY(resolve(call, &window));
    int64_t groups = node_int(call->node, "group");
    REQUIRE(groups >= 1 && groups <= MAX_ELEMENTS, "there cannot be %" PRId64 " groups", groups);

    // The weights' first axis spans all groups, and their second spans one.
    const Shape *weights = &call->inputs[1]->shape;
    Dim first = shape_dim(weights, 0);
    Dim second = dim_multiply(shape_dim(weights, 1), groups);
    REQUIRE(!dim_is_known(first) || first % groups == 0,
            "the weights %s do not divide into %" PRId64 " groups", shape_text(weights).text, groups);
    Dim expected = is_transposed(call) ? first : second;
    Dim features = is_transposed(call) ? second : first;
    REQUIRE(!dim_differs(window.channels, expected),
            "the input has %" PRId64 " channels, but the weights expect %" PRId64, window.channels, expected);
    TRY(op_check_shape(call, 2, &SHAPE(features)));
    call->outputs[0]->shape = window_output_shape(&window, features);
    return NULL;
}

// Tiles are cut from the dense side: Conv's output, or ConvTranspose's input. Taps land on the tapped side.
typedef struct Convolution {
    const OpCall *call;
    Window window;
    const Tensor *dense_tensor;
    const Tensor *tapped_tensor;
    Images dense;
    Images tapped;
    int64_t groups;
    int64_t taps;
    int64_t patch_rows;
    int64_t tile_width;
    int64_t tile_count;
    // A tile's worth of each for each worker.
    int64_t *targets;
    Tensor patches;
} Convolution;

typedef struct Tile {
    int64_t image;
    int64_t first;
    int64_t width;
    int64_t *targets; // for each tap and position, an offset within a channel, or IN_PADDING
    Tensor patches;
} Tile;

// Fills one column of a tile's targets, an axis at a time from the innermost.
static void find_targets(const Convolution *job, int64_t position, int64_t *column, int64_t width) {
    bool transposed = job->dense_tensor == job->call->inputs[0];
    int64_t found = 1;
    int64_t step = job->tapped.position_step;
    column[0] = 0;
    for (int i = job->window.rank - 1; i >= 0; i--) {
        const WindowAxis *axis = &job->window.axes[i];
        int64_t dense_length = transposed ? axis->input : axis->output;
        int64_t tapped_length = transposed ? axis->output : axis->input;
        int64_t start = position % dense_length * axis->stride - axis->pad_before;
        // Backwards, since the first tap's results replace what the others read.
        for (int64_t tap = axis->kernel - 1; tap >= 0; tap--) {
            int64_t at = start + tap * axis->dilation;
            for (int64_t inner = 0; inner < found; inner++) {
                int64_t offset = column[inner * width];
                bool is_inside = at >= 0 && at < tapped_length && offset != IN_PADDING;
                column[(tap * found + inner) * width] = is_inside ? offset + at * step : IN_PADDING;
            }
        }
        position /= dense_length;
        found *= axis->kernel;
        step *= tapped_length;
    }
}

static Tile open_tile(const Convolution *job, int64_t index, int worker) {
    Tile tile = {index / job->tile_count, index % job->tile_count * job->tile_width};
    tile.width = MIN(job->tile_width, job->dense.positions - tile.first);
    tile.targets = job->targets + worker * job->taps * job->tile_width;
    tile.patches = job->patches;
    tile.patches.data = matrix_at(&job->patches, worker * job->patch_rows * job->tile_width, 0, 0).data;
    for (int64_t i = 0; i < tile.width; i++)
        find_targets(job, tile.first + i, tile.targets + i, tile.width);
    return tile;
}

// The tile's positions in a group's channels.
static Matrix dense_part(const Convolution *job, const Tile *tile, int64_t group) {
    const Images *dense = &job->dense;
    int64_t offset = images_offset(dense, tile->image, group * (dense->channels / job->groups));
    return matrix_at(job->dense_tensor, offset + tile->first * dense->position_step, dense->channel_step,
                     dense->position_step);
}

// Inlined with a constant size, each memcpy is one move.
static inline void gather_channel(uint8_t *to, const uint8_t *from, const int64_t *targets, int64_t count,
                                  int64_t size) {
    static const uint8_t zero[sizeof(double)] = {0};
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, targets[i] == IN_PADDING ? zero : from + targets[i] * size, size);
}

static void gather_patches(const Convolution *job, const Tile *tile, int64_t group) {
    int64_t channels = job->tapped.channels / job->groups;
    int64_t count = job->taps * tile->width;
    int64_t size = (int64_t)dtype_size(tile->patches.dtype);
    for (int64_t channel = 0; channel < channels; channel++) {
        int64_t offset = images_offset(&job->tapped, tile->image, group * channels + channel);
        const uint8_t *from = (const uint8_t *)job->tapped_tensor->data + offset * size;
        uint8_t *to = (uint8_t *)tile->patches.data + channel * count * size;
        if (size == sizeof(float))
            gather_channel(to, from, tile->targets, count, sizeof(float));
        else
            gather_channel(to, from, tile->targets, count, sizeof(double));
    }
}

static void scatter_patches(const Convolution *job, const Tile *tile, int64_t group) {
    const Tensor *output = job->tapped_tensor;
    int64_t channels = job->tapped.channels / job->groups;
    int64_t count = job->taps * tile->width;
    for (int64_t channel = 0; channel < channels; channel++) {
        int64_t offset = images_offset(&job->tapped, tile->image, group * channels + channel);
        for (int64_t i = 0; i < count; i++) {
            if (tile->targets[i] == IN_PADDING)
                continue;
            int64_t to = offset + tile->targets[i];
            real_put(output, to, real_at(output, to) + real_at(&tile->patches, channel * count + i));
        }
    }
}

static void convolve_tile(void *context, int64_t index, int worker) {
    const Convolution *job = context;
    Tile tile = open_tile(job, index, worker);
    int64_t features = job->dense.channels / job->groups;
    for (int64_t group = 0; group < job->groups; group++) {
        gather_patches(job, &tile, group);
        MatrixProduct product = {
            tile.patches.dtype,
            features,
            tile.width,
            job->patch_rows,
            .left = matrix_at(job->call->inputs[1], group * features * job->patch_rows, job->patch_rows, 1),
            .right = matrix_at(&tile.patches, 0, tile.width, 1),
            .result = dense_part(job, &tile, group),
            .accumulates = true};
        matrix_multiply(&product, job->call->pool);
    }
}

static void spread_tile(void *context, int64_t index, int worker) {
    const Convolution *job = context;
    Tile tile = open_tile(job, index, worker);
    int64_t channels = job->dense.channels / job->groups;
    for (int64_t group = 0; group < job->groups; group++) {
        MatrixProduct product = {
            tile.patches.dtype,
            job->patch_rows,
            tile.width,
            channels,
            .left = matrix_at(job->call->inputs[1], group * channels * job->patch_rows, 1, job->patch_rows),
            .right = dense_part(job, &tile, group),
            .result = matrix_at(&tile.patches, 0, tile.width, 1)};
        matrix_multiply(&product, job->call->pool);
        scatter_patches(job, &tile, group);
    }
}

static void fill_with_bias(const OpCall *call) {
    const Tensor *bias = op_input(call, 2);
    const Tensor *output = call->outputs[0];
    if (!bias) {
        memset(output->data, 0, tensor_bytes(output));
        return;
    }
    Images images = images_of(call->node, &output->shape);
    for (int64_t at = 0, count = tensor_count(output); at < count;) {
        for (int64_t channel = 0; channel < images.channels; channel++) {
            double value = real_at(bias, channel);
            for (int64_t i = 0; i < images.channel_step; i++)
                real_put(output, at++, value);
        }
    }
}

static double convolution_flops(const OpCall *call) {
    const Shape *weights = &call->inputs[1]->shape;
    Dim count = tensor_count(is_transposed(call) ? call->inputs[0] : call->outputs[0]);
    if (!dim_is_known(count) || !shape_is_static(weights))
        return 0;
    return 2 * (double)count * (double)shape_product(weights, 1, weights->rank);
}

static Error *run_convolution(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    const Shape *weights = &call->inputs[1]->shape;
    fill_with_bias(call);
    if (tensor_count(input) == 0)
        return NULL;
    bool transposed = is_transposed(call);
    Convolution job = {call, .groups = node_int(call->node, "group")};
    TRY(resolve(call, &job.window));
    job.dense_tensor = transposed ? input : call->outputs[0];
    job.tapped_tensor = transposed ? call->outputs[0] : input;
    job.dense = images_of(call->node, &job.dense_tensor->shape);
    job.tapped = images_of(call->node, &job.tapped_tensor->shape);
    job.taps = shape_product(weights, 2, weights->rank);
    job.patch_rows = shape_product(weights, 1, weights->rank);
    int64_t widest = CLAMP(round_up(TILE_ELEMENTS / job.patch_rows, 8), 8, TILE_POSITIONS);
    job.tile_width = MIN(widest, job.dense.positions);
    job.tile_count = divide_up(job.dense.positions, job.tile_width);

    // ConvTranspose's tiles overlap in the output, so only its products are shared among threads.
    int64_t tiles = job.dense.count * job.tile_count;
    Pool *pool = transposed || tiles == 1 ? NULL : pool_for_work(call, convolution_flops(call) / 8);
    int64_t columns = pool_threads(pool) * job.tile_width;
    job.targets = arena_buffer(call->scratch, job.taps * columns * sizeof(int64_t));
    job.patches = tensor_create(call->scratch, input->dtype, SHAPE(job.patch_rows, columns));
    pool_run(pool, tiles, transposed ? spread_tile : convolve_tile, &job);
    return NULL;
}

#define CONVOLUTION_RULES OPTIONAL_RULE("kernel_shape", INTS), INT_RULE("group", 1), WINDOW_RULES

static const Op ops[] = {
    {"Conv", 2, 3, .attributes = RULES(CONVOLUTION_RULES), .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES,
     .infer = infer_convolution, .run = run_convolution, .flops = convolution_flops},
    {"ConvTranspose", 2, 3,
     .attributes =
         RULES(CONVOLUTION_RULES, OPTIONAL_RULE("output_padding", INTS), OPTIONAL_RULE("output_shape", INTS)),
     .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_convolution, .run = run_convolution,
     .flops = convolution_flops},
};

const OpFamily convolution_ops = {ops, COUNT_OF(ops)};
