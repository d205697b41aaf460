// The normalizations: those with a scale for each channel, and those that work along lanes.
// Statistics are always taken in double, which is at least what stash_type can ask for.
#include <inttypes.h>
#include <math.h>

#include "ops/families.h"
#include "ops/reals.h"
#include "ops/walk.h"
#include "ops/window.h"

// ---- By channel ----

static Dim channel_count(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    return input->rank == 1 ? 1 : shape_dim(input, channel_axis(call->node, input->rank));
}

static Error *infer_by_channel(const OpCall *call, int least_rank) {
    TRY(shape_check_least_rank(call->inputs[0]->shape.rank, least_rank));
    for (int slot = 1; slot < call->input_count; slot++) {
        TRY(op_check_dtype(call, slot, DTYPES_FLOAT));
        TRY(op_check_shape(call, slot, &SHAPE(channel_count(call))));
    }
    call->outputs[0]->shape = call->inputs[0]->shape;
    return NULL;
}

static Error *infer_batch_norm(const OpCall *call) {
    if (node_int(call->node, "training_mode"))
        return error_unsupported("BatchNormalization runs only in its inference form");
    return infer_by_channel(call, 1);
}

static Error *infer_instance_norm(const OpCall *call) {
    return infer_by_channel(call, 2);
}

static Error *infer_group_norm(const OpCall *call) {
    TRY(infer_by_channel(call, 2));
    int64_t groups = node_int(call->node, "num_groups");
    Dim channels = channel_count(call);
    REQUIRE(groups >= 1, "there cannot be %" PRId64 " groups", groups);
    REQUIRE(!dim_is_known(channels) || channels % groups == 0,
            "%" PRId64 " channels do not divide into %" PRId64 " groups", channels, groups);
    return NULL;
}

// In either layout, memory holds `channel_step` elements of each channel in turn, over and over.
typedef struct ChannelNorm {
    const OpCall *call;
    Images images;
    const double *scales;
    const double *biases;
    double *gains;
} ChannelNorm;

static ChannelNorm open_channel_norm(const OpCall *call) {
    Images images = images_of(call->node, &call->inputs[0]->shape);
    return (ChannelNorm){call, images, op_read_as(call, 1, RABBET_FLOAT64),
                         op_read_as(call, 2, RABBET_FLOAT64),
                         ARENA_ARRAY(call->scratch, double, images.channels)};
}

static void normalize_channels(const ChannelNorm *norm, int64_t begin, int64_t end, const double *means,
                               const double *variances) {
    const Tensor *input = norm->call->inputs[0];
    const Tensor *output = norm->call->outputs[0];
    double epsilon = node_float(norm->call->node, "epsilon");
    for (int64_t channel = 0; channel < norm->images.channels; channel++)
        norm->gains[channel] = norm->scales[channel] / sqrt(variances[channel] + epsilon);
    for (int64_t at = begin; at < end;) {
        for (int64_t channel = 0; channel < norm->images.channels; channel++) {
            for (int64_t i = 0; i < norm->images.channel_step; i++, at++) {
                double deviation = real_at(input, at) - means[channel];
                real_put(output, at, deviation * norm->gains[channel] + norm->biases[channel]);
            }
        }
    }
}

static Error *run_batch_norm(const OpCall *call) {
    ChannelNorm norm = open_channel_norm(call);
    normalize_channels(&norm, 0, tensor_count(call->inputs[0]), op_read_as(call, 3, RABBET_FLOAT64),
                       op_read_as(call, 4, RABBET_FLOAT64));
    return NULL;
}

// Gives each channel the average over its group in one image: of the elements, or given their means, of
// their squared deviations.
static void average_groups(const ChannelNorm *norm, int64_t image, const double *means,
                           double *out_averages) {
    const Images *images = &norm->images;
    const Tensor *input = norm->call->inputs[0];
    memset(out_averages, 0, images->channels * sizeof(double));
    for (int64_t at = images_offset(images, image, 0); at < images_offset(images, image + 1, 0);) {
        for (int64_t channel = 0; channel < images->channels; channel++) {
            double sum = 0;
            for (int64_t i = 0; i < images->channel_step; i++, at++) {
                double value = real_at(input, at);
                sum += means ? (value - means[channel]) * (value - means[channel]) : value;
            }
            out_averages[channel] += sum;
        }
    }
    int64_t members = images->channels / node_int_or(norm->call->node, "num_groups", images->channels);
    for (double *group = out_averages; group < out_averages + images->channels; group += members) {
        double sum = 0;
        for (int64_t i = 0; i < members; i++)
            sum += group[i];
        for (int64_t i = 0; i < members; i++)
            group[i] = sum / (double)(members * images->positions);
    }
}

// InstanceNormalization has a group for each channel.
static Error *run_group_norm(const OpCall *call) {
    ChannelNorm norm = open_channel_norm(call);
    double *means = ARENA_ARRAY(call->scratch, double, norm.images.channels);
    double *variances = ARENA_ARRAY(call->scratch, double, norm.images.channels);
    for (int64_t image = 0; image < norm.images.count; image++) {
        average_groups(&norm, image, NULL, means);
        average_groups(&norm, image, means, variances);
        normalize_channels(&norm, images_offset(&norm.images, image, 0),
                           images_offset(&norm.images, image + 1, 0), means, variances);
    }
    return NULL;
}

// ---- Over the last axes ----

static Error *infer_over_last_axes(const OpCall *call, int *out_axis) {
    const Shape *input = &call->inputs[0]->shape;
    call->outputs[0]->shape = *input;
    for (int slot = 1; slot < call->input_count; slot++) {
        TRY(op_check_dtype(call, slot, DTYPES_FLOAT));
        TRY(op_check_broadcasts_to(call, slot, input));
    }
    int64_t stash = node_int(call->node, "stash_type");
    REQUIRE(stash > 0 && stash < 64 && dtype_in((DType)stash, DTYPES_FLOAT),
            "stash_type must be a float type, but is %" PRId64, stash);
    return input->rank == RANK_UNKNOWN ? NULL : op_axis(call, "axis", input->rank, out_axis);
}

static Error *infer_layer_norm(const OpCall *call) {
    int axis = 0;
    TRY(infer_over_last_axes(call, &axis));
    Tensor statistic = {(DType)node_int(call->node, "stash_type"), .shape = call->inputs[0]->shape};
    for (; axis < statistic.shape.rank; axis++)
        statistic.shape.dims[axis] = 1;
    for (int port = 1; port < call->output_count; port++)
        *call->outputs[port] = statistic;
    return NULL;
}

static Error *infer_rms_norm(const OpCall *call) {
    int axis = 0;
    call->outputs[0]->dtype = call->inputs[1]->dtype;
    return infer_over_last_axes(call, &axis);
}

// A scale or bias, spelled out over as many lanes as it takes to repeat.
typedef struct Pattern {
    const double *values; // NULL if the input is omitted
    int64_t period;
} Pattern;

static Pattern spell_out(const OpCall *call, int slot, int axis) {
    if (!op_input(call, slot) || tensor_count(call->inputs[0]) == 0)
        return (Pattern){0};
    Shape shape = call->inputs[0]->shape;
    int64_t from_strides[MAX_RANK] = {0};
    broadcast_strides(&call->inputs[slot]->shape, shape.rank, from_strides);
    for (int i = 0; i < axis && from_strides[i] == 0; i++)
        shape.dims[i] = 1;
    int64_t to_strides[MAX_RANK];
    shape_strides(&shape, to_strides);
    double *values = arena_buffer(call->scratch, shape_count(&shape) * sizeof(double));
    copy_strided(values, to_strides, op_read_as(call, slot, RABBET_FLOAT64), from_strides, &shape,
                 sizeof(double));
    return (Pattern){values, shape_count(&shape)};
}

static const double *pattern_for(Pattern pattern, const Lane *lane) {
    return pattern.values ? pattern.values + lane->index * lane->length % pattern.period : NULL;
}

typedef struct LayerNorm {
    const OpCall *call;
    bool centers;
    double epsilon;
    Pattern scale;
    Pattern bias;
} LayerNorm;

static void normalize_layer(const Lane *lane, const void *context) {
    const LayerNorm *norm = context;
    double *values = lane->values;
    double sum = 0;
    for (int64_t i = 0; norm->centers && i < lane->length; i++)
        sum += values[i];
    double mean = sum / (double)lane->length;
    double squares = 0;
    for (int64_t i = 0; i < lane->length; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    double inverse_deviation = 1 / sqrt(squares / (double)lane->length + norm->epsilon);

    const double *scale = pattern_for(norm->scale, lane);
    const double *bias = pattern_for(norm->bias, lane);
    for (int64_t i = 0; i < lane->length; i++)
        values[i] = (values[i] - mean) * inverse_deviation * scale[i];
    for (int64_t i = 0; bias && i < lane->length; i++)
        values[i] += bias[i];
    for (int port = 1; port < norm->call->output_count; port++)
        reals_store(norm->call->outputs[port], lane->index, port == 1 ? &mean : &inverse_deviation, 1);
}

// RMSNormalization takes the mean to be zero.
static Error *run_layer_norm(const OpCall *call) {
    int rank = call->inputs[0]->shape.rank;
    int axis = 0;
    TRY(op_axis(call, "axis", rank, &axis));
    LayerNorm norm = {call, node_is(call->node, "LayerNormalization"), node_float(call->node, "epsilon"),
                      spell_out(call, 1, axis), spell_out(call, 2, axis)};
    map_lanes(call, axis, rank, normalize_layer, &norm);
    return NULL;
}

// ---- Along one axis ----

static Error *infer_lp_norm(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    int64_t power = node_int(call->node, "p");
    REQUIRE(power == 1 || power == 2, "the attribute p must be 1 or 2, but is %" PRId64, power);
    call->outputs[0]->shape = *input;
    int axis = 0;
    return input->rank == RANK_UNKNOWN ? NULL : op_axis(call, "axis", input->rank, &axis);
}

static void divide_by_norm(const Lane *lane, const void *context) {
    bool is_euclidean = *(const bool *)context;
    double sum = 0;
    for (int64_t i = 0; i < lane->length; i++)
        sum += is_euclidean ? lane->values[i] * lane->values[i] : fabs(lane->values[i]);
    double norm = is_euclidean ? sqrt(sum) : sum;
    for (int64_t i = 0; i < lane->length; i++)
        lane->values[i] = norm == 0 ? 0 : lane->values[i] / norm;
}

static Error *run_lp_norm(const OpCall *call) {
    int axis = 0;
    TRY(op_axis(call, "axis", call->inputs[0]->shape.rank, &axis));
    map_lanes(call, axis, axis + 1, divide_by_norm, &(bool){node_int(call->node, "p") == 2});
    return NULL;
}

static Error *infer_lrn(const OpCall *call) {
    int64_t size = node_int(call->node, "size");
    REQUIRE(size >= 1, "the attribute size must be at least 1, but is %" PRId64, size);
    return infer_by_channel(call, 2);
}

typedef struct LocalResponse {
    int64_t size;
    double alpha;
    double beta;
    double bias;
} LocalResponse;

static void damp_by_neighbours(const Lane *lane, const void *context) {
    const LocalResponse *response = context;
    double *squares = lane->spare;
    for (int64_t i = 0; i < lane->length; i++)
        squares[i] = lane->values[i] * lane->values[i];
    for (int64_t i = 0; i < lane->length; i++) {
        int64_t last = MIN(i + response->size / 2, lane->length - 1);
        double sum = 0;
        for (int64_t j = MAX(i - (response->size - 1) / 2, 0); j <= last; j++)
            sum += squares[j];
        lane->values[i] /=
            pow(response->bias + response->alpha / (double)response->size * sum, response->beta);
    }
}

static Error *run_lrn(const OpCall *call) {
    const Node *node = call->node;
    LocalResponse response = {node_int(node, "size"), node_float(node, "alpha"), node_float(node, "beta"),
                              node_float(node, "bias")};
    int axis = channel_axis(node, call->inputs[0]->shape.rank);
    map_lanes(call, axis, axis + 1, damp_by_neighbours, &response);
    return NULL;
}

#define EPSILON_RULE FLOAT_RULE("epsilon", 1e-5F)
#define STASH_RULE INT_RULE("stash_type", RABBET_FLOAT32)
#define LAYER_RULES RULES(INT_RULE("axis", -1), EPSILON_RULE, STASH_RULE)

static const Op ops[] = {
    {"BatchNormalization", 5, 5,
     .attributes =
         RULES(EPSILON_RULE, FLOAT_RULE("momentum", 0.9F), INT_RULE("training_mode", 0), CHANNELS_LAST_RULE),
     .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_batch_norm, .run = run_batch_norm},
    {"InstanceNormalization", 3, 3, .attributes = RULES(EPSILON_RULE, CHANNELS_LAST_RULE),
     .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_instance_norm, .run = run_group_norm},
    {"GroupNormalization", 3, 3,
     .attributes = RULES(REQUIRED_RULE("num_groups", INT), EPSILON_RULE, STASH_RULE, CHANNELS_LAST_RULE),
     .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_group_norm, .run = run_group_norm},
    {"LayerNormalization", 2, 3, .extra_outputs = 2, .attributes = LAYER_RULES, .accepts = DTYPES_FLOAT,
     .infer = infer_layer_norm, .run = run_layer_norm},
    {"RMSNormalization", 2, 2, .attributes = LAYER_RULES, .accepts = DTYPES_FLOAT, .infer = infer_rms_norm,
     .run = run_layer_norm},
    {"LpNormalization", 1, 1, .attributes = RULES(INT_RULE("axis", -1), INT_RULE("p", 2)),
     .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_lp_norm, .run = run_lp_norm},
    {"LRN", 1, 1,
     .attributes = RULES(REQUIRED_RULE("size", INT), FLOAT_RULE("alpha", 1e-4F), FLOAT_RULE("beta", 0.75F),
                         FLOAT_RULE("bias", 1), CHANNELS_LAST_RULE),
     .accepts = DTYPES_FLOAT, .computes = REAL_DTYPES, .infer = infer_lrn, .run = run_lrn},
};

const OpFamily normalization_ops = {ops, COUNT_OF(ops)};
