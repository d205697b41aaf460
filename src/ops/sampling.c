// Ops that read an image between its pixels: GridSample and DeformConv. A point becomes a list of weighted
// pixels once, which then serves every channel.
#include <inttypes.h>
#include <math.h>

#include "ops/families.h"
#include "ops/matrix.h"
#include "ops/reals.h"
#include "ops/window.h"

typedef enum Interpolation { NEAREST, LINEAR, CUBIC } Interpolation;
typedef enum Outside { ZEROS, BORDER, REFLECTION } Outside;

// A task takes about so many taps, which then stay in the first cache.
enum { TASK_TAPS = 512 };

typedef struct Tap {
    int64_t offset;
    double weight;
} Tap;

typedef struct Sampler {
    const Tensor *image; // [batch, channels, ...]
    int rank;            // of the spatial axes
    Interpolation interpolation;
    Outside outside;
    bool aligns_corners;
    int64_t plane;      // the elements of one channel
    int64_t most_taps;  // of one point
    int64_t tile;       // the points of one task
    int64_t points;     // of one result
    int64_t tile_count; // of one result
    Tap *taps;          // a tile's for each worker
    int64_t *counts;    // likewise
} Sampler;

// Completes a sampler from its image, its modes and the result's shape.
static void sampler_prepare(Sampler *sampler, const OpCall *call, Pool *pool) {
    const Shape *shape = &sampler->image->shape;
    sampler->rank = shape->rank - 2;
    sampler->plane = shape_product(shape, 2, shape->rank);
    sampler->points = shape_product(&call->outputs[0]->shape, 2, shape->rank);
    sampler->most_taps = (int64_t)1 << (sampler->interpolation * sampler->rank);
    sampler->tile = MIN(divide_up(TASK_TAPS, sampler->most_taps), sampler->points);
    sampler->tile_count = divide_up(sampler->points, sampler->tile);
    int64_t slots = sampler->tile * pool_threads(pool);
    sampler->taps = arena_buffer(call->scratch, slots * sampler->most_taps * sizeof(Tap));
    sampler->counts = arena_buffer(call->scratch, slots * sizeof(int64_t));
}

// The pixel that stands for an index, or -1 for a zero.
static int64_t find_pixel(const Sampler *sampler, int64_t index, int64_t size) {
    if (index >= 0 && index < size)
        return index;
    if (sampler->outside == ZEROS || size == 0)
        return -1;
    if (sampler->outside == BORDER || size == 1)
        return CLAMP(index, 0, size - 1);
    int64_t period = sampler->aligns_corners ? 2 * size - 2 : 2 * size;
    int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - !sampler->aligns_corners;
}

// Keys's kernel, with a = -0.75.
static double cubic_weight(double distance) {
    if (distance <= 1)
        return (1.25 * distance - 2.25) * distance * distance + 1;
    return ((-0.75 * distance + 3.75) * distance - 6) * distance + 3;
}

static int find_axis_taps(const Sampler *sampler, double coordinate, int64_t size, Tap out_taps[4]) {
    // A NaN too counts as far outside.
    double place = coordinate >= -0x1p52 ? MIN(coordinate, 0x1p52) : -0x1p52;
    Interpolation mode = sampler->interpolation;
    int64_t first = (int64_t)(mode == NEAREST ? nearbyint(place) : floor(place)) - (mode == CUBIC);
    int count = 0;
    for (int64_t index = first; index < first + (1 << mode); index++) {
        double distance = mode == NEAREST ? 0 : fabs(place - (double)index);
        out_taps[count] =
            (Tap){find_pixel(sampler, index, size), mode == CUBIC ? cubic_weight(distance) : 1 - distance};
        count += out_taps[count].offset >= 0;
    }
    return count;
}

// Sets one of the workers' lists of taps. The coordinates are in pixels.
static void place_point(const Sampler *sampler, int64_t slot, const double *coordinates, double weight) {
    Tap *taps = sampler->taps + slot * sampler->most_taps;
    int64_t count = 1;
    taps[0] = (Tap){0, weight};
    for (int axis = 0; axis < sampler->rank; axis++) {
        int64_t size = sampler->image->shape.dims[2 + axis];
        Tap along[4];
        int width = find_axis_taps(sampler, coordinates[axis], size, along);
        for (int64_t i = count - 1; i >= 0; i--) {
            Tap outer = taps[i];
            for (int k = 0; k < width; k++)
                taps[i * width + k] =
                    (Tap){outer.offset * size + along[k].offset, outer.weight * along[k].weight};
        }
        count *= width;
    }
    sampler->counts[slot] = count;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SAMPLE_AS(Type)                                                               \
    const Type *pixels = (const Type *)sampler->image->data + plane * sampler->plane; \
    for (int64_t point = 0; point < count; point++, taps += sampler->most_taps) {     \
        double sum = 0;                                                               \
        for (int64_t i = 0; i < counts[point]; i++)                                   \
            sum += taps[i].weight * pixels[taps[i].offset];                           \
        ((Type *)to->data)[offset + point] = (Type)sum;                               \
    }
// NOLINTEND(bugprone-macro-parentheses)

// Reads one channel of one image at a worker's points.
static void sample_plane(const Sampler *sampler, int worker, int64_t plane, int64_t count, const Tensor *to,
                         int64_t offset) {
    const Tap *taps = sampler->taps + worker * sampler->tile * sampler->most_taps;
    const int64_t *counts = sampler->counts + worker * sampler->tile;
    if (to->dtype == RABBET_FLOAT32) {
        SAMPLE_AS(float)
    } else {
        SAMPLE_AS(double)
    }
}

// ---- GridSample ----

static Error *read_modes(const OpCall *call, Sampler *out_sampler) {
    static const char *const interpolations[] = {"nearest", "linear", "cubic", NULL};
    static const char *const outsides[] = {"zeros", "border", "reflection", NULL};
    int interpolation = 0;
    int outside = 0;
    TRY(op_choice(call, "mode", interpolations, &interpolation));
    TRY(op_choice(call, "padding_mode", outsides, &outside));
    *out_sampler = (Sampler){call->inputs[0], .interpolation = interpolation, .outside = outside,
                             .aligns_corners = node_int(call->node, "align_corners") != 0};
    return NULL;
}

static Error *infer_grid_sample(const OpCall *call) {
    const Shape *image = &call->inputs[0]->shape;
    const Shape *grid = &call->inputs[1]->shape;
    Sampler sampler;
    TRY(read_modes(call, &sampler));
    TRY(op_check_dtype(call, 1, DTYPES_FLOAT));
    int rank = MAX(image->rank, grid->rank);
    if (rank == RANK_UNKNOWN)
        return NULL;
    TRY(shape_check_least_rank(rank, 3));
    Shape shape = shape_of_rank(rank);
    TRY(op_check_shape(call, 0, &shape));
    shape.dims[0] = shape_dim(image, 0);
    shape.dims[rank - 1] = rank - 2;
    TRY(op_check_shape(call, 1, &shape));
    shape.dims[0] = dim_merge(shape_dim(image, 0), shape_dim(grid, 0));
    shape.dims[1] = shape_dim(image, 1);
    for (int axis = 2; axis < rank; axis++)
        shape.dims[axis] = shape_dim(grid, axis - 1);
    call->outputs[0]->shape = shape;
    return NULL;
}

typedef struct GridJob {
    Sampler sampler;
    Tensor grid;
    const Tensor *output;
} GridJob;

// From -1..1 to pixels, in the grid's precision, which decides which way a tie between two pixels falls.
static double grid_coordinate(const GridJob *job, int64_t index, int64_t size) {
    bool is_aligned = job->sampler.aligns_corners;
    if (job->grid.dtype == RABBET_FLOAT32) {
        float shifted = ((const float *)job->grid.data)[index] + 1;
        return is_aligned ? shifted / 2 * (float)(size - 1) : (shifted * (float)size - 1) / 2;
    }
    double shifted = real_at(&job->grid, index) + 1;
    return is_aligned ? shifted / 2 * (double)(size - 1) : (shifted * (double)size - 1) / 2;
}

static void sample_grid_tile(void *context, int64_t task, int worker) {
    const GridJob *job = context;
    const Sampler *sampler = &job->sampler;
    const Dim *sizes = sampler->image->shape.dims;
    int64_t image = task / sampler->tile_count;
    int64_t first = task % sampler->tile_count * sampler->tile;
    int64_t count = MIN(sampler->tile, sampler->points - first);
    for (int64_t i = 0; i < count; i++) {
        // The grid lists the last axis first.
        int64_t last = (image * sampler->points + first + i + 1) * sampler->rank - 1;
        double coordinates[MAX_SPATIAL_RANK];
        for (int axis = 0; axis < sampler->rank; axis++)
            coordinates[axis] = grid_coordinate(job, last - axis, sizes[2 + axis]);
        place_point(sampler, worker * sampler->tile + i, coordinates, 1);
    }
    for (int64_t plane = image * sizes[1]; plane < (image + 1) * sizes[1]; plane++)
        sample_plane(sampler, worker, plane, count, job->output, plane * sampler->points + first);
}

static Error *run_grid_sample(const OpCall *call) {
    DType precision = call->inputs[1]->dtype == RABBET_FLOAT64 ? RABBET_FLOAT64 : RABBET_FLOAT32;
    GridJob job = {.grid = {precision, .data = (void *)op_read_as(call, 1, precision)},
                   .output = call->outputs[0]};
    TRY(read_modes(call, &job.sampler));
    Pool *pool = pool_for_work(call, 4 * (double)tensor_count(job.output));
    sampler_prepare(&job.sampler, call, pool);
    pool_run(pool, job.output->shape.dims[0] * job.sampler.tile_count, sample_grid_tile, &job);
    return NULL;
}

// ---- DeformConv: the samples of a tile of positions form a matrix, which the weights multiply ----

enum { DEFORM_IMAGE, DEFORM_WEIGHTS, DEFORM_OFFSETS, DEFORM_BIAS, DEFORM_MASK };

static Error *resolve_deformed(const OpCall *call, Window *out_window) {
    return window_resolve(call->node, &call->inputs[DEFORM_IMAGE]->shape,
                          &call->inputs[DEFORM_WEIGHTS]->shape, out_window);
}

static Error *check_groups(const OpCall *call, const char *attribute, Dim channels) {
    int64_t groups = node_int(call->node, attribute);
    REQUIRE(groups >= 1 && groups <= MAX_ELEMENTS, "the attribute %s cannot be %" PRId64, attribute, groups);
    REQUIRE(!dim_is_known(channels) || channels % groups == 0,
            "%s is %" PRId64 ", which does not divide %" PRId64 " channels", attribute, groups, channels);
    return NULL;
}

static Error *infer_deformed(const OpCall *call) {
    const Shape *weights = &call->inputs[DEFORM_WEIGHTS]->shape;
    for (int slot = DEFORM_WEIGHTS; slot < call->input_count; slot++)
        TRY(op_check_same_dtype(call, slot, DEFORM_IMAGE));
    Window window;
    TRY(resolve_deformed(call, &window));
    Dim features = shape_dim(weights, 0);
    TRY(check_groups(call, "group", features));
    TRY(check_groups(call, "offset_group", window.channels));
    Dim expected = dim_multiply(shape_dim(weights, 1), node_int(call->node, "group"));
    REQUIRE(!dim_differs(window.channels, expected),
            "the input has %" PRId64 " channels, but the weights expect %" PRId64, window.channels, expected);
    TRY(op_check_shape(call, DEFORM_BIAS, &SHAPE(features)));
    Dim moved_taps = node_int(call->node, "offset_group");
    for (int axis = 0; axis < window.rank; axis++)
        moved_taps = dim_multiply(moved_taps, window.axes[axis].kernel);
    Shape mask = window_output_shape(&window, moved_taps);
    Shape offsets = window_output_shape(&window, dim_multiply(moved_taps, MAX(window.rank, 1)));
    TRY(op_check_shape(call, DEFORM_MASK, &mask));
    TRY(op_check_shape(call, DEFORM_OFFSETS, &offsets));
    call->outputs[0]->shape = window_output_shape(&window, features);
    return NULL;
}

typedef struct DeformJob {
    const OpCall *call;
    Sampler sampler;
    Window window;
    int64_t kernel_taps;
    int64_t offset_groups;
    int64_t groups;
    Tensor samples; // [workers, channels, kernel taps, tile]
} DeformJob;

// `moved_tap` counts through the images, the offset groups and the kernel.
static void place_moved_tap(const DeformJob *job, int64_t slot, int64_t moved_tap, int64_t position) {
    const Sampler *sampler = &job->sampler;
    const Tensor *mask = op_input(job->call, DEFORM_MASK);
    double coordinates[MAX_SPATIAL_RANK];
    int64_t tap = moved_tap;
    int64_t place = position;
    for (int i = sampler->rank - 1; i >= 0; i--) {
        const WindowAxis *axis = &job->window.axes[i];
        int64_t pixel = axis_position(axis, place % axis->output, tap % axis->kernel);
        int64_t offset = (moved_tap * sampler->rank + i) * sampler->points + position;
        coordinates[i] = (double)pixel + real_at(job->call->inputs[DEFORM_OFFSETS], offset);
        place /= axis->output;
        tap /= axis->kernel;
    }
    place_point(sampler, slot, coordinates, mask ? real_at(mask, moved_tap * sampler->points + position) : 1);
}

static void multiply_samples(const DeformJob *job, int worker, int64_t image, int64_t first, int64_t count) {
    const Tensor *output = job->call->outputs[0];
    const Tensor *bias = op_input(job->call, DEFORM_BIAS);
    int64_t features = output->shape.dims[1];
    int64_t points = job->sampler.points;
    int64_t tile = job->sampler.tile;
    int64_t corner = image * features * points + first;
    for (int64_t feature = 0; feature < features && bias; feature++) {
        for (int64_t i = 0; i < count; i++)
            real_put(output, corner + feature * points + i, real_at(bias, feature));
    }
    int64_t rows = features / job->groups;
    int64_t depth = job->window.channels / job->groups * job->kernel_taps;
    MatrixProduct product = {output->dtype, rows, count, depth, .accumulates = bias != NULL};
    for (int64_t group = 0; group < job->groups; group++) {
        product.left = matrix_at(job->call->inputs[DEFORM_WEIGHTS], group * rows * depth, depth, 1);
        product.right = matrix_at(&job->samples, (worker * job->groups + group) * depth * tile, tile, 1);
        product.result = matrix_at(output, corner + group * rows * points, points, 1);
        matrix_multiply(&product, NULL);
    }
}

static void convolve_tile(void *context, int64_t task, int worker) {
    const DeformJob *job = context;
    const Sampler *sampler = &job->sampler;
    int64_t image = task / sampler->tile_count;
    int64_t first = task % sampler->tile_count * sampler->tile;
    int64_t count = MIN(sampler->tile, sampler->points - first);
    int64_t channels = job->window.channels;
    int64_t members = channels / job->offset_groups;
    int64_t moved_taps = job->offset_groups * job->kernel_taps;
    for (int64_t moved_tap = 0; moved_tap < moved_taps; moved_tap++) {
        for (int64_t i = 0; i < count; i++)
            place_moved_tap(job, worker * sampler->tile + i, image * moved_taps + moved_tap, first + i);
        int64_t first_channel = moved_tap / job->kernel_taps * members;
        for (int64_t channel = first_channel; channel < first_channel + members; channel++) {
            int64_t row = (worker * channels + channel) * job->kernel_taps + moved_tap % job->kernel_taps;
            sample_plane(sampler, worker, image * channels + channel, count, &job->samples,
                         row * sampler->tile);
        }
    }
    multiply_samples(job, worker, image, first, count);
}

static Error *run_deformed(const OpCall *call) {
    const Tensor *image = call->inputs[DEFORM_IMAGE];
    DeformJob job = {call, {image, .interpolation = LINEAR, .outside = ZEROS}};
    TRY(resolve_deformed(call, &job.window));
    job.kernel_taps = (int64_t)window_taps(&job.window);
    job.offset_groups = node_int(call->node, "offset_group");
    job.groups = node_int(call->node, "group");
    Pool *pool = pool_for_work(call, op_flops(call));
    sampler_prepare(&job.sampler, call, pool);
    Shape samples = SHAPE(pool_threads(pool), job.window.channels, job.kernel_taps, job.sampler.tile);
    TRY(shape_check(&samples));
    job.samples = tensor_create(call->scratch, image->dtype, samples);
    pool_run(pool, job.window.batch * job.sampler.tile_count, convolve_tile, &job);
    return NULL;
}

static double deformed_flops(const OpCall *call) {
    const Shape *weights = &call->inputs[DEFORM_WEIGHTS]->shape;
    if (!shape_is_static(weights) || !shape_is_static(&call->outputs[0]->shape))
        return 0;
    return 2 * (double)tensor_count(call->outputs[0]) * (double)shape_product(weights, 1, weights->rank);
}

static const Op ops[] = {
    {"GridSample", 2, 2,
     .attributes = RULES(INT_RULE("align_corners", 0), STRING_RULE("mode", "linear"),
                         STRING_RULE("padding_mode", "zeros")),
     .accepts = DTYPES_NUMBER | DTYPE(BOOL), .computes = REAL_DTYPES, .infer = infer_grid_sample,
     .run = run_grid_sample},
    {"DeformConv", 3, 5,
     .attributes = RULES(OPTIONAL_RULE("kernel_shape", INTS), OPTIONAL_RULE("pads", INTS),
                         OPTIONAL_RULE("strides", INTS), OPTIONAL_RULE("dilations", INTS),
                         INT_RULE("group", 1), INT_RULE("offset_group", 1)),
     .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_deformed, .run = run_deformed,
     .flops = deformed_flops},
};

const OpFamily sampling_ops = {ops, COUNT_OF(ops)};
