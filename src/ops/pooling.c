// Pools. Each output position lists the input positions under its window, and a block of channels then
// shares that list. Only taps that land on the input are visited, however large the window is.
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "ops/families.h"
#include "ops/reals.h"
#include "ops/window.h"

// One cache line when the channels come last, and few enough streams when they come first.
enum { BLOCK_CHANNELS = 16 };

typedef enum PoolKind { POOL_MAX, POOL_AVERAGE, POOL_NORM } PoolKind;

typedef struct Pooling {
    Window window;
    PoolKind kind;
    const Tensor *input;
    const Tensor *output;
    int64_t *indices; // NULL unless they are wanted
    Images from;
    Images to;
    bool counts_padding;
    bool is_column_major;
    double power;
    double lowest; // the maximum of no elements
    int64_t most_taps;
    int64_t *positions; // most_taps for each worker
} Pooling;

// What lies under one window.
typedef struct Patch {
    int64_t *positions; // in row-major order
    int64_t count;
    double padded_count; // with the taps on the padding, but not those past it
} Patch;

static Error *infer_pool(const OpCall *call) {
    Window window;
    TRY(window_resolve(call->node, &call->inputs[0]->shape, NULL, &window));
    int64_t power = node_int_or(call->node, "p", 1);
    REQUIRE(power >= 1, "the attribute p must be at least 1, but is %" PRId64, power);
    int64_t order = node_int(call->node, "storage_order");
    REQUIRE(order == 0 || order == 1, "the attribute storage_order must be 0 or 1, but is %" PRId64, order);
    call->outputs[0]->shape = window_output_shape(&window, window.channels);
    if (call->output_count > 1)
        *call->outputs[1] = (Tensor){RABBET_INT64, .shape = call->outputs[0]->shape};
    return NULL;
}

static Patch find_patch(const Window *window, int64_t position, int64_t *positions) {
    Patch patch = {positions, 1, 1};
    positions[0] = 0;
    int64_t step = 1;
    for (int i = window->rank - 1; i >= 0; i--) {
        const WindowAxis *axis = &window->axes[i];
        int64_t output = position % axis->output;
        int64_t first = axis_taps_before(axis, output, 0);
        int64_t count = axis_taps_before(axis, output, axis->input) - first;
        // Backwards, since the first tap's results replace what the others read.
        for (int64_t tap = count - 1; tap >= 0; tap--) {
            int64_t offset = axis_position(axis, output, first + tap) * step;
            for (int64_t inner = 0; inner < patch.count; inner++)
                positions[tap * patch.count + inner] = positions[inner] + offset;
        }
        patch.count *= count;
        patch.padded_count *= (double)axis_taps_before(axis, output, axis->input + axis->pad_after);
        position /= axis->output;
        step *= axis->input;
    }
    return patch;
}

static double patch_element(const Pooling *job, const Patch *patch, int64_t origin, int64_t i) {
    return real_at(job->input, origin + patch->positions[i] * job->from.position_step);
}

// The first of equals wins, and a NaN only where there is nothing else. -1 if the patch is empty.
static int64_t find_largest(const Pooling *job, const Patch *patch, int64_t origin, double *out_largest) {
    int64_t best = -1;
    double largest = NAN;
    for (int64_t i = 0; i < patch->count; i++) {
        double value = patch_element(job, patch, origin, i);
        if (value > largest || isnan(largest)) {
            largest = value;
            best = patch->positions[i];
        }
    }
    *out_largest = best < 0 ? job->lowest : largest;
    return best;
}

static double average(const Pooling *job, const Patch *patch, int64_t origin) {
    double sum = 0;
    for (int64_t i = 0; i < patch->count; i++)
        sum += patch_element(job, patch, origin, i);
    return sum / MAX(job->counts_padding ? patch->padded_count : (double)patch->count, 1);
}

static double norm(const Pooling *job, const Patch *patch, int64_t origin) {
    double sum = 0;
    for (int64_t i = 0; i < patch->count; i++) {
        double size = fabs(patch_element(job, patch, origin, i));
        sum += job->power == 2 ? size * size : pow(size, job->power);
    }
    return pow(sum, 1 / job->power);
}

static int64_t column_major(const Window *window, int64_t position) {
    int64_t turned = 0;
    for (int i = window->rank - 1; i >= 0; i--) {
        turned = turned * window->axes[i].input + position % window->axes[i].input;
        position /= window->axes[i].input;
    }
    return turned;
}

static void pool_element(const Pooling *job, const Patch *patch, int64_t image, int64_t channel,
                         int64_t position) {
    int64_t origin = images_offset(&job->from, image, channel);
    int64_t to = images_offset(&job->to, image, channel) + position * job->to.position_step;
    if (job->kind != POOL_MAX) {
        real_put(job->output, to,
                 job->kind == POOL_AVERAGE ? average(job, patch, origin) : norm(job, patch, origin));
        return;
    }
    double largest = 0;
    int64_t best = find_largest(job, patch, origin, &largest);
    real_put(job->output, to, largest);
    if (!job->indices)
        return;
    // Indices count as if the channels came first, so that a change of layout only transposes them.
    int64_t plane = (image * job->from.channels + channel) * job->from.positions;
    job->indices[to] =
        best < 0 ? -1 : plane + (job->is_column_major ? column_major(&job->window, best) : best);
}

static void pool_block(void *context, int64_t block, int worker) {
    const Pooling *job = context;
    int64_t blocks_across = divide_up(job->from.channels, BLOCK_CHANNELS);
    int64_t image = block / blocks_across;
    int64_t first = block % blocks_across * BLOCK_CHANNELS;
    int64_t end = MIN(first + BLOCK_CHANNELS, job->from.channels);
    for (int64_t position = 0; position < job->to.positions; position++) {
        Patch patch = find_patch(&job->window, position, job->positions + worker * job->most_taps);
        for (int64_t channel = first; channel < end; channel++)
            pool_element(job, &patch, image, channel, position);
    }
}

static double pool_flops(const OpCall *call) {
    if (!shape_is_static(&call->inputs[0]->shape))
        return 0;
    Window window;
    error_free(window_resolve(call->node, &call->inputs[0]->shape, NULL, &window));
    return (double)tensor_count(call->outputs[0]) * window_taps(&window);
}

// By the node's own type, since the kernel may have been given a wider one.
static double lowest_value(const Node *node) {
    switch (node->inputs[0]->tensor.dtype) {
    case RABBET_INT8:
        return INT8_MIN;
    case RABBET_UINT8:
        return 0;
    case RABBET_FLOAT64:
        return -DBL_MAX;
    default:
        return -FLT_MAX;
    }
}

static Error *run_pool(const OpCall *call) {
    const Node *node = call->node;
    Pooling job = {
        .kind = *(const PoolKind *)node->op->detail,
        .input = call->inputs[0],
        .output = call->outputs[0],
        .indices = call->output_count > 1 ? call->outputs[1]->data : NULL,
        .from = images_of(node, &call->inputs[0]->shape),
        .to = images_of(node, &call->outputs[0]->shape),
        .counts_padding = node_int(node, "count_include_pad"),
        .is_column_major = node_int(node, "storage_order"),
        .power = (double)node_int(node, "p"),
        .lowest = lowest_value(node),
        .most_taps = 1,
    };
    TRY(window_resolve(node, &job.input->shape, NULL, &job.window));
    // No tap survives an empty axis, so the axes outside it need no room.
    for (int i = job.window.rank - 1; i >= 0 && job.window.axes[i].input > 0; i--)
        job.most_taps *= MIN(job.window.axes[i].kernel, job.window.axes[i].input);
    int64_t blocks = job.from.count * divide_up(job.from.channels, BLOCK_CHANNELS);
    Pool *pool = blocks > 1 ? pool_for_work(call, pool_flops(call)) : NULL;
    job.positions = arena_buffer(call->scratch, job.most_taps * sizeof(int64_t) * pool_threads(pool));
    pool_run(pool, blocks, pool_block, &job);
    return NULL;
}

#define SLIDING_RULES REQUIRED_RULE("kernel_shape", INTS), INT_RULE("ceil_mode", 0), WINDOW_RULES
#define POOLS(kind)                                                                     \
    .computes = REAL_DTYPES, .infer = infer_pool, .run = run_pool, .flops = pool_flops, \
    .detail = &(const PoolKind) {                                                       \
        kind                                                                            \
    }

static const Op ops[] = {
    {"MaxPool", 1, 1, .extra_outputs = 1, .attributes = RULES(SLIDING_RULES, INT_RULE("storage_order", 0)),
     .accepts = DTYPES_FLOAT | DTYPE(INT8) | DTYPE(UINT8), POOLS(POOL_MAX)},
    {"AveragePool", 1, 1, .attributes = RULES(SLIDING_RULES, INT_RULE("count_include_pad", 0)),
     .accepts = DTYPES_FLOAT, POOLS(POOL_AVERAGE)},
    {"LpPool", 1, 1, .attributes = RULES(SLIDING_RULES, INT_RULE("p", 2)), .accepts = DTYPES_FLOAT,
     POOLS(POOL_NORM)},
    {"GlobalMaxPool", 1, 1, .attributes = RULES(CHANNELS_LAST_RULE), .accepts = DTYPES_FLOAT,
     POOLS(POOL_MAX)},
    {"GlobalAveragePool", 1, 1, .attributes = RULES(CHANNELS_LAST_RULE), .accepts = DTYPES_FLOAT,
     POOLS(POOL_AVERAGE)},
    {"GlobalLpPool", 1, 1, .attributes = RULES(CHANNELS_LAST_RULE, INT_RULE("p", 2)), .accepts = DTYPES_FLOAT,
     POOLS(POOL_NORM)},
};

const OpFamily pooling_ops = {ops, COUNT_OF(ops)};
