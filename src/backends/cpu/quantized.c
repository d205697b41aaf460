#include "backends/cpu/quantized.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "backends/cpu/tail.h"
#include "ops/weights.h"

// ---- Activations ----

static bool is_dequantized_from(const Compiler *compiler, const Value *value, DTypeSet dtypes) {
    const Node *node = match_dequantize(value);
    return node && conversion_is_plain(node, dtypes) &&
           (compile_can_claim(compiler, node) || value_is_constant(node->inputs[0]));
}

bool quantized_input_is_at_hand(const Compiler *compiler, const Value *value) {
    return is_dequantized_from(compiler, value, DTYPES_BYTE);
}

QuantizedInput quantized_input_take(Compiler *compiler, const Value *value) {
    Scaling scaling = scaling_of(value->producer);
    compile_bypass(compiler, value);
    return (QuantizedInput){
        value->producer->inputs[0], scaling_scale(&scaling, 0),
        coding_of(scaling.dtype == RABBET_INT8, (int32_t)scaling_zero_point(&scaling, 0))};
}

const uint8_t *quantized_input_zeros(Compiler *compiler, const QuantizedInput *input, int64_t count) {
    return memset(arena_buffer(compiler->arena, count), input->coding.zero_point ^ input->coding.flip, count);
}

static const Node *following_clamp(const Compiler *compiler, const Value *value, Activation *out_clamp) {
    const Node *node = compile_follower(compiler, value);
    if (activation_of_node(node, out_clamp) && out_clamp->kind == ACTIVATION_CLAMP)
        return node;
    *out_clamp = (Activation){ACTIVATION_CLAMP, -INFINITY, INFINITY};
    return NULL;
}

// It may come after a clamp.
static const Node *following_quantize(const Compiler *compiler, const Value *value, DTypeSet dtypes) {
    const Node *clamp = following_clamp(compiler, value, &(Activation){0});
    const Node *node = compile_follower(compiler, clamp ? clamp->outputs[0] : value);
    return node_is(node, "QuantizeLinear") && conversion_is_plain(node, dtypes) ? node : NULL;
}

bool quantized_output_is_at_hand(const Compiler *compiler, const Value *value) {
    return following_quantize(compiler, value, DTYPES_BYTE);
}

static float round_bound(const Rounder *rounder, float steps) {
    return CLAMP(rounder->ties_away ? roundf(steps) : nearbyintf(steps), rounder->low, rounder->high);
}

static QuantizedOutput take_output(Compiler *compiler, const Value *value, DTypeSet dtypes) {
    const Node *quantize = following_quantize(compiler, value, dtypes);
    Activation bounds;
    const Node *clamp = following_clamp(compiler, value, &bounds);
    if (clamp) {
        compile_claim(compiler, clamp);
        value = clamp->outputs[0];
    }
    if (!quantize)
        return (QuantizedOutput){value, true, 1, {bounds.alpha, bounds.beta}};
    compile_claim(compiler, quantize);
    Scaling scaling = scaling_of(quantize);
    float scale = scaling_scale(&scaling, 0);
    Rounder whole = rounder_of(quantize);
    return (QuantizedOutput){quantize->outputs[0],
                             false,
                             scale,
                             {round_bound(&whole, bounds.alpha / scale),
                              round_bound(&whole, bounds.beta / scale), whole.zero_point, whole.ties_away}};
}

QuantizedOutput quantized_output_take(Compiler *compiler, const Value *value) {
    return take_output(compiler, value, DTYPES_BYTE);
}

// ---- Weights ----

IntegerSource quantized_weights_layout(const Node *node) {
    const Shape *shape = value_shape(node->inputs[1]);
    if (node_is(node, "Conv")) {
        int64_t depth = shape_product(shape, 1, shape->rank);
        return (IntegerSource){.depth = depth,
                               .columns = shape->dims[0] / node_int(node, "group"),
                               .depth_stride = 1,
                               .column_stride = depth,
                               .taps = shape_product(shape, 2, shape->rank)};
    }
    bool is_transposed = node_int(node, "transB") != 0;
    Dim depth = shape_dim(shape, is_transposed ? -1 : -2);
    Dim columns = shape_dim(shape, is_transposed ? -2 : -1);
    return (IntegerSource){.depth = depth,
                           .columns = columns,
                           .depth_stride = is_transposed ? 1 : columns,
                           .column_stride = is_transposed ? depth : 1};
}

bool quantized_weights_suit(const Value *weights, int axis) {
    if (!match_quantized_weights(weights) || !match_dequantize(weights) ||
        tensor_count(&weights->tensor) == 0)
        return false;
    Scaling scaling = scaling_of(weights->producer);
    for (int64_t i = 0; i < scaling.count; i++) {
        if (!(fabsf(scaling_scale(&scaling, i)) <= 0x1p20F))
            return false;
    }
    return dtype_in(scaling.dtype, DTYPES_BYTE) && scaling.block_size == 0 &&
           (scaling.count == 1 || scaling.axis == axis);
}

bool quantized_weights_are_centred(const Value *weights) {
    Scaling scaling = scaling_of(weights->producer);
    for (int64_t i = 0; i < scaling.count; i++) {
        if (scaling_zero_point(&scaling, i) != (scaling.dtype == RABBET_UINT8 ? 128 : 0))
            return false;
    }
    return true;
}

const int32_t *quantized_weights_take(Compiler *compiler, const Value *weights, int64_t channels) {
    Scaling scaling = scaling_of(weights->producer);
    int32_t *zero_points = ARENA_ARRAY(compiler->scratch, int32_t, channels);
    for (int64_t i = 0; i < channels; i++)
        zero_points[i] = (int32_t)scaling_zero_point(&scaling, i);
    compile_bypass(compiler, weights);
    return zero_points;
}

// Layers that share their weights share the packed copy too.
const IntegerMatrix *quantized_weights_pack(Compiler *compiler, const Value *weights, IntegerSource source,
                                            int64_t count) {
    const Kernels *kernels = compiler->kernels;
    const int32_t *zero_points = quantized_weights_take(compiler, weights, count * source.columns);
    const char *layout =
        arena_format(compiler->scratch, "integers %d %" PRId64 " %" PRId64 " %" PRId64,
                     kernels->integer_gemm->word_depth, count, source.depth_stride, source.taps);
    const char *key = arena_format(compiler->arena, "%s %d", layout, weights->index);
    IntegerMatrix *matrices = map_get(&compiler->shared, key);
    if (matrices)
        return matrices;
    matrices = ARENA_ARRAY(compiler->arena, IntegerMatrix, count);
    map_put(compiler->arena, &compiler->shared, key, matrices);
    size_t bytes = integer_gemm_packed_bytes(kernels, source.depth, source.columns);
    Packed packed = compile_packed(compiler, VALUES((Value *)weights), count * bytes, layout);
    const Tensor *stored =
        packed.is_filled ? NULL : compile_read_weights(compiler, weights->producer->inputs[0]);
    for (int64_t i = 0; i < count; i++) {
        char *memory = (char *)packed.data + i * bytes;
        matrices[i] = (IntegerMatrix){memory, source.depth, source.columns};
        if (!stored)
            continue;
        source.data = (const char *)stored->data + i * source.depth * source.columns;
        source.is_signed = stored->dtype == RABBET_INT8;
        integer_gemm_pack(kernels, &source, zero_points + i * source.columns, 1, memory);
    }
    if (stored)
        tensor_evict(stored);
    return matrices;
}

// ---- Sums of products ----

// What a step of each channel's sum is worth.
typedef struct Units {
    double *items;
    int64_t count;
} Units;

// LiteRT multiplies the two scales in float32 for unsigned weights.
static Units units_of(Compiler *compiler, const Node *node, float input_scale, int64_t channels) {
    Scaling scaling = scaling_of(node->inputs[1]->producer);
    bool is_narrow = scaling.count == 1 && scaling.dtype == RABBET_UINT8;
    Units units = {ARENA_ARRAY(compiler->scratch, double, channels), channels};
    for (int64_t i = 0; i < channels; i++) {
        double unit = (double)input_scale * scaling_scale(&scaling, i);
        units.items[i] = (is_narrow ? (float)unit : unit) * node_float_or(node, "alpha", 1);
    }
    return units;
}

// The Add that gives a bias to a node without one of its own, or NULL.
static const Node *following_bias(const Compiler *compiler, const Node *node, int64_t channels) {
    const Value *sums = node->outputs[0];
    const Node *add = node_input(node, 2) ? NULL : compile_follower(compiler, sums);
    const Value *bias = node_is(add, "Add") ? add->inputs[add->inputs[0] == sums] : NULL;
    if (!bias || !value_is_weights(bias) || value_rank(bias) < 1 || value_rank(bias) > value_rank(sums) ||
        tensor_count(&bias->tensor) != channels || shape_dim(value_shape(bias), -1) != channels)
        return NULL;
    return add;
}

// The node's own bias, or else that of an Add which follows it, and which is then claimed.
static const Value *take_bias(Compiler *compiler, const Node *node, int64_t channels, const Value **sums) {
    const Node *add = following_bias(compiler, node, channels);
    if (!add)
        return node_float_or(node, "beta", 1) != 0 ? node_input(node, 2) : NULL;
    compile_claim(compiler, add);
    *sums = add->outputs[0];
    return add->inputs[add->inputs[0] == node->outputs[0]];
}

static float bias_weight(const Node *node) {
    return node_input(node, 2) ? node_float_or(node, "beta", 1) : 1;
}

// A bias that is quantized in the sums' own units, as quantizers write it, and within the limit. Otherwise
// NULL. It lies in the compiler's scratch.
static const int64_t *read_whole_bias(Compiler *compiler, const Value *bias, Units units, double limit) {
    if (!match_dequantize(bias) || tensor_count(&bias->tensor) != units.count)
        return NULL;
    Scaling scaling = scaling_of(bias->producer);
    if (scaling.block_size != 0)
        return NULL;
    const Tensor *stored = compile_read_weights(compiler, bias->producer->inputs[0]);
    int64_t *whole = ARENA_ARRAY(compiler->scratch, int64_t, units.count);
    for (int64_t i = 0; i < units.count; i++) {
        double steps = tensor_float(stored, i) - (double)scaling_zero_point(&scaling, i);
        if (!(fabs(scaling_scale(&scaling, i) - units.items[i]) <= 1e-6 * units.items[i]) ||
            steps != floor(steps) || fabs(steps) > limit)
            return NULL;
        whole[i] = (int64_t)steps;
    }
    compile_bypass(compiler, bias);
    return whole;
}

static const int32_t *read_narrow_bias(Compiler *compiler, const Value *bias, Units units, int64_t depth) {
    const int64_t *whole = read_whole_bias(compiler, bias, units, (double)(INT32_MAX - depth * 255 * 255));
    int32_t *narrow = whole ? ARENA_ARRAY(compiler->arena, int32_t, units.count) : NULL;
    for (int64_t i = 0; narrow && i < units.count; i++)
        narrow[i] = (int32_t)whole[i];
    return narrow;
}

// The whole number that gives the factor when it is multiplied by 2^(power - 31).
static double fixed_multiplier(double factor, int *out_power) {
    double multiplier = round(ldexp(frexp(factor, out_power), 31));
    if (multiplier != 0x1p31)
        return multiplier;
    ++*out_power;
    return multiplier / 2;
}

// Leaves the scales to serve unless every factor is below a half, as they nearly always are.
static void use_fixed_point(Compiler *compiler, Units units, float output_scale, Rescale *rescale) {
    int32_t *multipliers = ARENA_ARRAY(compiler->arena, int32_t, units.count);
    int32_t *exponents = ARENA_ARRAY(compiler->arena, int32_t, units.count);
    for (int64_t i = 0; i < units.count; i++) {
        int power = 0;
        double multiplier = fixed_multiplier(units.items[i] / output_scale, &power);
        bool vanishes = multiplier == 0 || power < -31;
        if (!vanishes && !(multiplier > 0 && power < 0))
            return;
        multipliers[i] = vanishes ? 0 : (int32_t)multiplier;
        exponents[i] = vanishes ? 1 : -power;
    }
    rescale->multipliers = multipliers;
    rescale->exponents = exponents;
}

QuantizedProduct quantized_product_take(Compiler *compiler, const Node *node, int64_t depth,
                                        int64_t channels) {
    QuantizedProduct product = {quantized_input_take(compiler, node->inputs[0])};
    Units units = units_of(compiler, node, product.input.scale, channels);
    const Value *sums = node->outputs[0];
    const Value *bias = take_bias(compiler, node, channels, &sums);
    QuantizedOutput output = quantized_output_take(compiler, sums);
    float beta = bias_weight(node);
    product.bias = beta == 1 ? read_narrow_bias(compiler, bias, units, depth) : NULL;
    float *shifts = bias && !product.bias ? compile_floats(compiler, bias, channels) : NULL;
    float *scales = ARENA_ARRAY(compiler->arena, float, channels);
    for (int64_t i = 0; i < channels; i++) {
        scales[i] = (float)units.items[i] / output.scale;
        if (shifts)
            shifts[i] *= beta / output.scale;
    }
    product.rescale = (Rescale){scales, shifts, output.is_float, output.rounder};
    product.output = output.value;
    // LiteRT's dense layers round only once.
    bool is_dense = !node_is(node, "Conv") && value_is_weights(node->inputs[1]);
    if (output.rounder.ties_away && !shifts && !is_dense)
        use_fixed_point(compiler, units, output.scale, &product.rescale);
    return product;
}

// ---- Groups from int16 to int16 ----

struct WideRescale {
    int64_t bias;
    // A sum below the limit is multiplied in fixed point, and rounded after each of two shifts.
    int64_t limit;
    int32_t multiplier;
    uint8_t first_shift;
    uint8_t second_shift;
    // Any other becomes sum * factor + offset.
    double factor;
    double offset;
};

static bool wide_input_is_at_hand(const Compiler *compiler, const Value *value) {
    if (!is_dequantized_from(compiler, value, DTYPE(INT16)))
        return false;
    Scaling scaling = scaling_of(value->producer);
    return scaling_is_symmetric(&scaling);
}

// Only LiteRT's answers need exact sums. Other runtimes compute such layers in float, which is faster here
// too.
bool wide_product_is_at_hand(const Compiler *compiler, const Node *node, int64_t channels) {
    const Node *add = following_bias(compiler, node, channels);
    const Node *quantize = following_quantize(compiler, (add ? add : node)->outputs[0], DTYPE(INT16));
    return wide_input_is_at_hand(compiler, node->inputs[0]) && quantize && rounder_of(quantize).ties_away;
}

// LiteRT's convolutions round an int32 sum twice. An int64 sum is rounded once, by a multiplier of 15 bits.
static void use_wide_fixed_point(WideRescale *rescale, bool sums_in_int32) {
    int power = 0;
    double multiplier = fixed_multiplier(rescale->factor, &power);
    if (!(multiplier > 0) || power < -31 || power >= 15)
        return;
    rescale->limit = (int64_t)1 << (sums_in_int32 ? 31 : 47);
    rescale->multiplier = (int32_t)(sums_in_int32 ? multiplier : MIN(round(multiplier / 0x1p16), INT16_MAX));
    rescale->first_shift = (uint8_t)(sums_in_int32 ? 31 - MAX(power, 0) : 15 - power);
    rescale->second_shift = (uint8_t)(sums_in_int32 ? MAX(-power, 0) : 0);
}

WideProduct wide_product_take(Compiler *compiler, const Node *node, int64_t channels) {
    QuantizedInput input = quantized_input_take(compiler, node->inputs[0]);
    Units units = units_of(compiler, node, input.scale, channels);
    const Value *sums = node->outputs[0];
    const Value *bias = take_bias(compiler, node, channels, &sums);
    QuantizedOutput output = take_output(compiler, sums, DTYPE(INT16));
    const int64_t *whole = bias_weight(node) == 1 ? read_whole_bias(compiler, bias, units, 0x1p53) : NULL;
    const float *reals = bias && !whole ? compile_floats(compiler, bias, channels) : NULL;
    WideRescale *rescales = ARENA_ARRAY(compiler->arena, WideRescale, channels);
    for (int64_t i = 0; i < channels; i++) {
        rescales[i] = (WideRescale){whole ? whole[i] : 0, .factor = units.items[i] / output.scale};
        if (reals)
            rescales[i].offset = (double)reals[i] * bias_weight(node) / output.scale;
        else if (node_is(node, "Conv"))
            use_wide_fixed_point(&rescales[i], whole && scaling_of(bias->producer).dtype == RABBET_INT32);
    }
    return (WideProduct){input.integers, rescales, output.rounder, output.value};
}

static int64_t rescale_wide(const WideRescale *rescale, const Rounder *rounder, int64_t sum) {
    if (llabs(sum) < rescale->limit) {
        int64_t steps = ((sum * rescale->multiplier >> (rescale->first_shift - 1)) + 1) >> 1;
        int shift = rescale->second_shift;
        return shift > 0 ? (steps + ((int64_t)1 << (shift - 1)) - (steps < 0)) >> shift : steps;
    }
    double steps = (double)sum * rescale->factor + rescale->offset;
    steps = steps > rounder->low ? MIN(steps, rounder->high) : rounder->low;
    return (int64_t)(rounder->ties_away ? round(steps) : rint(steps));
}

static int16_t store_wide(const Rounder *rounder, int64_t steps) {
    return (int16_t)(MIN(MAX(steps, (int64_t)rounder->low), (int64_t)rounder->high) + rounder->zero_point);
}

void wide_product_finish(const WideProduct *product, const int64_t *sums, Range channels, int16_t *output) {
    const WideRescale *rescales = product->rescales + channels.begin;
    const Rounder *rounder = &product->rounder;
    for (int64_t i = 0; i < channels.end - channels.begin; i++)
        output[i] = store_wide(rounder, rescale_wide(&rescales[i], rounder, sums[i] + rescales[i].bias));
}

bool wide_average_is_at_hand(const Compiler *compiler, const Node *node) {
    const Node *quantize = following_quantize(compiler, node->outputs[0], DTYPE(INT16));
    if (!quantize || !rounder_of(quantize).ties_away || node_int(node, "count_include_pad") ||
        !wide_input_is_at_hand(compiler, node->inputs[0]))
        return false;
    Scaling from = scaling_of(node->inputs[0]->producer);
    Scaling to = scaling_of(quantize);
    return scaling_equal(&from, &to);
}

WideProduct wide_average_take(Compiler *compiler, const Node *node) {
    QuantizedInput input = quantized_input_take(compiler, node->inputs[0]);
    QuantizedOutput output = take_output(compiler, node->outputs[0], DTYPE(INT16));
    return (WideProduct){input.integers, NULL, output.rounder, output.value};
}

void wide_average_finish(const WideProduct *average, const int64_t *sums, int64_t count, int64_t taps,
                         int16_t *output) {
    int64_t half = taps / 2;
    for (int64_t i = 0; i < count; i++)
        output[i] = store_wide(&average->rounder, (sums[i] + (sums[i] > 0 ? half : -half)) / MAX(taps, 1));
}
