// Ops that pool regions of interest into bins. A bin is a list of weighted rows times one of weighted
// columns. The geometry is in float32, since whole numbers of samples and of pixels are rounded from it.
#include <inttypes.h>
#include <math.h>

#include "ops/families.h"
#include "ops/reals.h"

enum { ROI_IMAGE, ROI_BOXES, ROI_BATCH_INDICES };

// Along one axis of one bin. Far beyond any real use, and yet soon done.
enum { MAX_SAMPLES = 1 << 12 };

typedef struct Strip {
    int64_t index;
    double weight;
    double least_weight; // of those that it stands for, where the largest is taken
} Strip;

// One axis of the current region.
typedef struct BinAxis {
    int64_t pixels;
    int64_t bins;
    VECTOR(Strip) strips;
    int *bounds; // bin i has the strips from bounds[i] up to bounds[i + 1]
} BinAxis;

typedef struct RoiJob {
    const OpCall *call;
    bool takes_largest;
    bool is_half_pixel;
    float scale;
    BinAxis axes[2];
    int64_t image;
    int64_t region;
} RoiJob;

static bool is_align(const OpCall *call) {
    return node_is(call->node, "RoiAlign");
}

static Error *read_settings(const OpCall *call, RoiJob *out_job) {
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const transformations[] = {"output_half_pixel", "half_pixel", NULL};
    int takes_largest = 1;
    int is_half_pixel = 0;
    Ints bins = node_ints(call->node, "pooled_shape");
    int64_t sizes[] = {node_int(call->node, "output_height"), node_int(call->node, "output_width")};
    if (is_align(call)) {
        TRY(op_choice(call, "mode", modes, &takes_largest));
        TRY(op_choice(call, "coordinate_transformation_mode", transformations, &is_half_pixel));
        bins = (Ints){sizes, 2};
    }
    REQUIRE(bins.count == 2 && bins.items[0] > 0 && bins.items[1] > 0,
            "the result needs a positive height and width");
    *out_job = (RoiJob){call, takes_largest, is_half_pixel, node_float(call->node, "spatial_scale")};
    for (int i = 0; i < 2; i++)
        out_job->axes[i] = (BinAxis){shape_dim(&call->inputs[ROI_IMAGE]->shape, 2 + i), bins.items[i]};
    return NULL;
}

static Error *infer_roi(const OpCall *call) {
    RoiJob job;
    TRY(read_settings(call, &job));
    int64_t ratio = node_int(call->node, "sampling_ratio");
    REQUIRE(ratio >= 0 && ratio <= MAX_SAMPLES, "sampling_ratio cannot be %" PRId64, ratio);
    Shape image = shape_of_rank(4);
    Dim regions = shape_dim(&call->inputs[ROI_BOXES]->shape, 0);
    TRY(op_check_shape(call, ROI_IMAGE, &image));
    TRY(op_check_dtype(call, ROI_BOXES, DTYPES_FLOAT));
    TRY(op_check_shape(call, ROI_BOXES, &SHAPE(DIM_UNKNOWN, is_align(call) ? 4 : 5)));
    TRY(op_check_list(call, ROI_BATCH_INDICES, regions));
    call->outputs[0]->shape =
        SHAPE(regions, shape_dim(&call->inputs[ROI_IMAGE]->shape, 1), job.axes[0].bins, job.axes[1].bins);
    return NULL;
}

// Neighbouring samples share their strips, so that a bin costs no more than the pixels under it. Only the
// greatest of a pixel's weights, or for a negative pixel the least, can give the largest product.
static void add_strip(const RoiJob *job, BinAxis *axis, int64_t bin, int64_t index, double weight) {
    int first = MAX(axis->bounds[bin], axis->strips.count - 2);
    for (int i = first; i < axis->strips.count; i++) {
        Strip *earlier = &axis->strips.items[i];
        if (earlier->index == index) {
            earlier->weight = job->takes_largest ? MAX(earlier->weight, weight) : earlier->weight + weight;
            earlier->least_weight = MIN(earlier->least_weight, weight);
            return;
        }
    }
    VECTOR_PUSH(job->call->scratch, &axis->strips, (Strip){index, weight, weight});
}

// One that lies outside the image counts as 0.
static void add_sample(const RoiJob *job, BinAxis *axis, int64_t bin, float place, double weight) {
    if (!(place >= -1 && place <= (float)axis->pixels)) {
        if (job->takes_largest)
            add_strip(job, axis, bin, 0, 0);
        return;
    }
    double inside = CLAMP(place, 0, (double)(axis->pixels - 1));
    int64_t low = (int64_t)inside;
    double fraction = inside - (double)low;
    add_strip(job, axis, bin, low, weight * (1 - fraction));
    add_strip(job, axis, bin, MIN(low + 1, axis->pixels - 1), weight * fraction);
}

static Error *plan_aligned(const RoiJob *job, BinAxis *axis, float from, float to) {
    float shift = job->is_half_pixel ? 0.5F : 0;
    float start = from * job->scale - shift;
    float length = to * job->scale - shift - start;
    float bin_length = (job->is_half_pixel ? length : fmaxf(length, 1)) / (float)axis->bins;
    int64_t ratio = node_int(job->call->node, "sampling_ratio");
    float samples = ratio > 0 ? (float)ratio : fmaxf(ceilf(bin_length), 0);
    REQUIRE(samples <= MAX_SAMPLES, "the region from %g to %g is too large", from, to);
    for (int64_t bin = 0; bin < axis->bins; bin++) {
        for (int i = 0; i < (int)samples && axis->pixels > 0; i++) {
            float place = start + (float)bin * bin_length + ((float)i + 0.5F) * bin_length / samples;
            add_sample(job, axis, bin, place, job->takes_largest ? 1 : 1.0 / samples);
        }
        axis->bounds[bin + 1] = axis->strips.count;
    }
    return NULL;
}

static int64_t clip_to_axis(const BinAxis *axis, double place) {
    return (int64_t)fmin(fmax(place, 0), (double)axis->pixels);
}

static void plan_whole_pixels(const RoiJob *job, BinAxis *axis, float from, float to) {
    float start = roundf(from * job->scale);
    float bin_length = fmaxf(roundf(to * job->scale) - start + 1, 1) / (float)axis->bins;
    for (int64_t bin = 0; bin < axis->bins; bin++) {
        int64_t end = clip_to_axis(axis, start + ceilf((float)(bin + 1) * bin_length));
        for (int64_t i = clip_to_axis(axis, start + floorf((float)bin * bin_length)); i < end; i++)
            add_strip(job, axis, bin, i, 1);
        axis->bounds[bin + 1] = axis->strips.count;
    }
}

// As the specification's tests have it, the largest is taken of the weighted pixels, not of the samples.
static inline __attribute__((always_inline)) double
pool_bin(const RoiJob *job, bool takes_largest, const Tensor *plane, int64_t row, int64_t column) {
    const BinAxis *down = &job->axes[0];
    const BinAxis *across = &job->axes[1];
    bool is_empty =
        down->bounds[row] == down->bounds[row + 1] || across->bounds[column] == across->bounds[column + 1];
    double result = takes_largest && !is_empty ? -INFINITY : 0;
    for (int y = down->bounds[row]; y < down->bounds[row + 1]; y++) {
        Strip line = down->strips.items[y];
        double part = takes_largest ? -INFINITY : 0;
        for (int x = across->bounds[column]; x < across->bounds[column + 1]; x++) {
            Strip strip = across->strips.items[x];
            double pixel = real_at(plane, line.index * across->pixels + strip.index);
            double value = takes_largest && pixel < 0 ? line.least_weight * strip.least_weight * pixel
                                                      : line.weight * strip.weight * pixel;
            part = takes_largest ? MAX(value, part) : part + value;
        }
        result = takes_largest ? MAX(part, result) : result + part;
    }
    return result;
}

static void pool_channel(void *context, int64_t channel, int worker) {
    (void)worker;
    const RoiJob *job = context;
    const Tensor *image = job->call->inputs[ROI_IMAGE];
    int64_t channels = image->shape.dims[1];
    int64_t offset = (job->image * channels + channel) * job->axes[0].pixels * job->axes[1].pixels;
    Tensor plane = {image->dtype, .data = (uint8_t *)image->data + dtype_bytes(image->dtype, offset)};
    int64_t next = (job->region * channels + channel) * job->axes[0].bins * job->axes[1].bins;
    for (int64_t row = 0; row < job->axes[0].bins; row++) {
        for (int64_t column = 0; column < job->axes[1].bins; column++) {
            double value = job->takes_largest ? pool_bin(job, true, &plane, row, column)
                                              : pool_bin(job, false, &plane, row, column);
            real_put(job->call->outputs[0], next++, value);
        }
    }
}

// The corners are left, top, right and bottom.
static Error *plan_region(RoiJob *job, double image, const float *corners) {
    int64_t batch = job->call->inputs[ROI_IMAGE]->shape.dims[0];
    REQUIRE(image >= 0 && image < (double)batch, "a region lies in image %g of a batch of %" PRId64, image,
            batch);
    job->image = (int64_t)image;
    for (int i = 0; i < 2; i++) {
        job->axes[i].strips.count = 0;
        if (is_align(job->call))
            TRY(plan_aligned(job, &job->axes[i], corners[1 - i], corners[3 - i]));
        else
            plan_whole_pixels(job, &job->axes[i], corners[1 - i], corners[3 - i]);
    }
    return NULL;
}

static Error *run_roi(const OpCall *call) {
    const Shape *output = &call->outputs[0]->shape;
    const float *box = op_read_as(call, ROI_BOXES, RABBET_FLOAT32);
    const double *images = op_read_as(call, ROI_BATCH_INDICES, RABBET_FLOAT64);
    Pool *pool = pool_for_work(call, 16 * (double)shape_product(output, 1, 4));
    RoiJob job;
    TRY(read_settings(call, &job));
    for (int i = 0; i < 2; i++)
        job.axes[i].bounds = ARENA_ARRAY(call->scratch, int, job.axes[i].bins + 1);
    for (job.region = 0; job.region < output->dims[0]; job.region++, box += 4) {
        double image = images ? images[job.region] : *box++;
        TRY(plan_region(&job, image, box));
        pool_run(pool, output->dims[1], pool_channel, &job);
    }
    return NULL;
}

#define POOLS_REGIONS .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_roi, .run = run_roi

static const Op ops[] = {
    {"RoiAlign", 3, 3,
     .attributes =
         RULES(STRING_RULE("mode", "avg"), STRING_RULE("coordinate_transformation_mode", "half_pixel"),
               INT_RULE("output_height", 1), INT_RULE("output_width", 1), INT_RULE("sampling_ratio", 0),
               FLOAT_RULE("spatial_scale", 1)),
     POOLS_REGIONS},
    {"MaxRoiPool", 2, 2,
     .attributes = RULES(REQUIRED_RULE("pooled_shape", INTS), FLOAT_RULE("spatial_scale", 1)), POOLS_REGIONS},
};

const OpFamily roi_ops = {ops, COUNT_OF(ops)};
