// Batch, instance and group normalization in either layout, with the activation that follows.
//
// The work comes in chunks: a channel's plane, or with channels last, a cacheful of pixels. Each chunk's
// means and squared deviations are taken in two passes, and the chunks of a group are then pooled in double.
#include <math.h>

#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"
#include "backends/cpu/tail.h"
#include "ops/window.h"

enum { INPUT, SCALE, BIAS, MEAN, VARIANCE, OPERANDS };
enum { CHUNK_FLOATS = 4096, LEAST_CHUNK_PIXELS = 32 };

typedef struct Fusion {
    const Node *node;
    Activation activation;
    const Value *output;
} Fusion;

typedef struct ChannelNormJob {
    const Kernels *kernels;
    Activation activation;
    const float *operands[OPERANDS];
    float *output;
    float epsilon;
    int64_t images;
    int64_t channels;
    int64_t members; // channels in a group
    int64_t pixels;
    bool is_last;
    int64_t band_pixels;
    int64_t bands; // in an image
    int64_t chunks;
    int64_t tasks;
    float *band_means; // by image, band and channel
    float *band_squares;
    float *means; // by image and channel
    float *gains;
} ChannelNormJob;

typedef struct Chunk {
    MatrixView matrix;
    int64_t image;
    int64_t channel; // its first
} Chunk;

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is_any(node, "BatchNormalization", "InstanceNormalization", "GroupNormalization"))
        return false;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!step_takes_float32(node->inputs[slot], out_reason))
            return false;
    }
    return true;
}

static const void *compile(Compiler *compiler, const Node *node) {
    Fusion *fusion = ARENA_NEW(compiler->arena, Fusion);
    *fusion = (Fusion){node, .output = node->outputs[0]};
    const Node *follower = compile_follower(compiler, fusion->output);
    if (follower && activation_of_node(follower, &fusion->activation)) {
        compile_claim(compiler, follower);
        fusion->output = follower->outputs[0];
    }
    return fusion;
}

static Range band_at(const ChannelNormJob *job, int64_t band) {
    return (Range){band * job->band_pixels, MIN((band + 1) * job->band_pixels, job->pixels)};
}

static Chunk chunk_at(const ChannelNormJob *job, int64_t index) {
    const float *input = job->operands[INPUT];
    if (!job->is_last) {
        MatrixView plane = {input + index * job->pixels, job->pixels, 1, job->pixels};
        return (Chunk){plane, index / job->channels, index % job->channels};
    }
    int64_t image = index / job->bands;
    Range pixels = band_at(job, index % job->bands);
    input += (image * job->pixels + pixels.begin) * job->channels;
    return (Chunk){{input, job->channels, pixels.end - pixels.begin, job->channels}, image};
}

static void measure_chunks(void *context, int64_t task, int worker) {
    (void)worker;
    const ChannelNormJob *job = context;
    const ReductionKernels *kernels = job->kernels->reduction;
    void (*const *reduce)(const Reduction *) = job->is_last ? kernels->down_columns : kernels->along_rows;
    Range chunks = split_range(job->chunks, 1, job->tasks, task);
    for (int64_t i = chunks.begin; i < chunks.end; i++) {
        MatrixView matrix = chunk_at(job, i).matrix;
        int64_t at = job->is_last ? i * job->channels : i;
        float share = 1 / (float)(job->is_last ? matrix.rows : matrix.columns);
        reduce[REDUCE_SUM](&(Reduction){matrix, job->band_means + at, share});
        reduce[REDUCE_SQUARES](&(Reduction){matrix, job->band_squares + at, 1, job->band_means + at});
    }
}

static void set_channel(const ChannelNormJob *job, int64_t image, int64_t channel, double mean,
                        double variance) {
    job->means[image * job->channels + channel] = (float)mean;
    job->gains[image * job->channels + channel] =
        job->operands[SCALE][channel] / sqrtf((float)variance + job->epsilon);
}

// The moments are taken about one of the chunks' means, so that they cannot cancel.
static void pool_group(const ChannelNormJob *job, int64_t image, int64_t first) {
    int64_t at = image * job->bands * job->channels + first;
    double origin = job->band_means[at];
    double sum = 0;
    double squares = 0;
    for (int64_t band = 0; band < job->bands; band++, at += job->channels) {
        Range pixels = band_at(job, band);
        double weight = (double)(pixels.end - pixels.begin);
        for (int64_t i = at; i < at + job->members; i++) {
            double distance = job->band_means[i] - origin;
            sum += weight * distance;
            squares += job->band_squares[i] + weight * distance * distance;
        }
    }
    double count = (double)(job->members * job->pixels);
    double shift = sum / count;
    for (int64_t channel = first; channel < first + job->members; channel++)
        set_channel(job, image, channel, origin + shift, squares / count - shift * shift);
}

static void find_gains(void *context, int64_t image, int worker) {
    (void)worker;
    const ChannelNormJob *job = context;
    for (int64_t channel = 0; channel < job->channels; channel += job->members) {
        if (job->operands[MEAN])
            set_channel(job, image, channel, job->operands[MEAN][channel], job->operands[VARIANCE][channel]);
        else
            pool_group(job, image, channel);
    }
}

static void normalize_chunks(void *context, int64_t task, int worker) {
    (void)worker;
    const ChannelNormJob *job = context;
    Range chunks = split_range(job->chunks, 1, job->tasks, task);
    for (int64_t i = chunks.begin; i < chunks.end; i++) {
        Chunk chunk = chunk_at(job, i);
        MatrixView from = chunk.matrix;
        float *to = job->output + (from.data - job->operands[INPUT]);
        int64_t at = (job->operands[MEAN] ? 0 : chunk.image * job->channels) + chunk.channel;
        ChannelAffine affine = {job->means + at, job->gains + at, job->operands[BIAS] + chunk.channel};
        if (job->is_last)
            job->kernels->normalization->by_column(affine, from.data, to, from.rows, from.columns);
        else
            job->kernels->normalization->by_row(affine, from.data, to, from.columns);
        if (job->activation.kind != ACTIVATION_NONE)
            job->kernels->activation->apply(&job->activation, to, to, from.rows * from.columns);
    }
}

static void plan_chunks(Planner *planner, const Node *node, ChannelNormJob *job) {
    const Shape *shape = plan_shape(planner, node->inputs[INPUT]);
    Images images = images_of(node, shape);
    bool is_batch_norm = node->input_count > MEAN;
    job->channels = images.channels;
    job->members = images.channels / node_int_or(node, "num_groups", images.channels);
    job->is_last = images.channel_step == 1 && images.channels > 1;
    bool joins_images = is_batch_norm && (job->is_last || images.channels == 1);
    job->images = joins_images ? 1 : images.count;
    job->pixels = images.positions * (joins_images ? images.count : 1);
    job->band_pixels = job->is_last ? MAX(CHUNK_FLOATS / job->channels, LEAST_CHUNK_PIXELS) : job->pixels;
    job->bands = divide_up(job->pixels, job->band_pixels);
    job->chunks = job->images * (job->is_last ? job->bands : job->channels);
    job->tasks =
        split_tasks(4 * (double)shape_count(shape) / planner->kernels->lanes, job->chunks, planner->threads);
}

static void plan(Planner *planner, const void *compiled) {
    const Fusion *fusion = compiled;
    const Node *node = fusion->node;
    ChannelNormJob *job = ARENA_NEW(planner->arena, ChannelNormJob);
    job->kernels = planner->kernels;
    job->activation = fusion->activation;
    job->epsilon = node_float(node, "epsilon");
    plan_chunks(planner, node, job);
    for (int slot = 0; slot < node->input_count; slot++)
        plan_read(planner, &job->operands[slot], node->inputs[slot]);
    plan_write(planner, &job->output, fusion->output);
    plan_offer_in_place(planner, fusion->output, node->inputs[INPUT]);
    size_t bytes = job->images * job->channels * sizeof(float);
    plan_scratch(planner, &job->means, bytes);
    plan_scratch(planner, &job->gains, bytes);
    bool measures = node->input_count <= MEAN;
    if (measures) {
        plan_scratch(planner, &job->band_means, job->bands * bytes);
        plan_scratch(planner, &job->band_squares, job->bands * bytes);
        plan_tasks(planner, "group norm", job->tasks, measure_chunks, job);
    }
    plan_tasks(planner, "batch norm", measures ? job->images : 1, find_gains, job);
    plan_tasks(planner, "normalize", job->tasks, normalize_chunks, job);
}

const StepKind channel_norm_step = {supports, compile, plan};
