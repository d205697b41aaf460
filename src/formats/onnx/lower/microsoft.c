// The fused float ops that ONNX Runtime's optimizer writes. Each is taken apart, and back ends fuse it again.
#include <inttypes.h>

#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/microsoft.h"

// ---- Products and convolutions with an activation ----

typedef struct Activation {
    const char *name;
    const char *parameters[2];
} Activation;

static const Activation activations[] = {
    {"Relu"},
    {"Sigmoid"},
    {"Tanh"},
    {"Softplus"},
    {"Softsign"},
    {"HardSwish"},
    {"LeakyRelu", {"alpha"}},
    {"ThresholdedRelu", {"alpha"}},
    {"Elu", {"alpha"}},
    {"Selu", {"alpha", "gamma"}},
    {"HardSigmoid", {"alpha", "beta"}},
    {"ScaledTanh", {"alpha", "beta"}},
    {"ParametricSoftplus", {"alpha", "beta"}},
    {"Clip", {"min", "max"}},
};

// An activation, with the parameters that the node gives for it.
typedef struct Ending {
    const Activation *activation; // NULL for none
    Attribute parameters[2];
    int count;
} Ending;

// FusedConv lists the parameters, and FusedGemm has an attribute for each.
static Error *take_ending(Lowering *lowering, Ending *ending) {
    const char *name = lowering_take_string(lowering, "activation", "");
    const Attribute *listed = lowering_take(lowering, "activation_params", ATTRIBUTE_FLOATS);
    *ending = (Ending){0};
    for (int i = 0; i < COUNT_OF(activations); i++) {
        if (text_equal(activations[i].name, name))
            ending->activation = &activations[i];
    }
    if (*name && !ending->activation)
        return error_unsupported("the activation '%s' is not supported", name);
    for (int i = 0; ending->activation && i < 2 && ending->activation->parameters[i]; i++) {
        const char *parameter = ending->activation->parameters[i];
        const Attribute *named = lowering_take(
            lowering, arena_format(lowering->scratch, "activation_%s", parameter), ATTRIBUTE_FLOAT);
        if (named)
            ending->parameters[ending->count++] = float_attribute(parameter, named->real);
        else if (listed && i < listed->count)
            ending->parameters[ending->count++] = float_attribute(parameter, listed->reals[i]);
    }
    lowering_take(lowering, "activation_alpha", ATTRIBUTE_FLOAT);
    lowering_take(lowering, "activation_beta", ATTRIBUTE_FLOAT);
    lowering_take(lowering, "activation_gamma", ATTRIBUTE_FLOAT);
    return NULL;
}

static Error *lower_activated(Lowering *lowering, Value *x, const Ending *ending) {
    Builder *builder = lowering->builder;
    if (!ending->activation)
        return lower_to(lowering, x);
    const char *name = ending->activation->name;
    bool is_clip = text_equal(name, "Clip");
    bool is_scaled_tanh = text_equal(name, "ScaledTanh");
    if (!is_clip && !is_scaled_tanh && !text_equal(name, "ParametricSoftplus"))
        return lower_to(lowering,
                        build_with(builder, name, ((AttributeList){ending->parameters, ending->count}), x));
    REQUIRE(ending->count == 2, "the activation %s needs 2 parameters, and has %d", name, ending->count);
    Value *first = build_scalar(builder, x->tensor.dtype, ending->parameters[0].real);
    Value *second = build_scalar(builder, x->tensor.dtype, ending->parameters[1].real);
    if (is_clip)
        return lower_to(lowering, build(builder, "Clip", x, first, second));
    Value *curve = build(builder, is_scaled_tanh ? "Tanh" : "Softplus", build(builder, "Mul", x, second));
    return lower_to(lowering, build(builder, "Mul", curve, first));
}

// The fourth input of FusedConv is added before the activation.
static Error *lower_with_activation(Lowering *lowering, const char *op_name) {
    Ending ending;
    TRY(take_ending(lowering, &ending));
    Value *result = lowering_build(lowering, op_name,
                                   (ValueList){lowering->inputs.items, MIN(lowering->inputs.count, 3)});
    return lower_activated(
        lowering, build_biased(lowering->builder, result, lowering_optional_input(lowering, 3)), &ending);
}

static Error *lower_fused_conv(Lowering *lowering) {
    return lower_with_activation(lowering, "Conv");
}

static Error *lower_fused_gemm(Lowering *lowering) {
    return lower_with_activation(lowering, "Gemm");
}

// Transposing the batch takes the first axis for the rows. A vector is never transposed.
static Value *arrange_operand(Lowering *lowering, int slot) {
    Value *operand = lowering_input(lowering, slot);
    bool swaps = lowering_take_int(lowering, slot == 0 ? "transA" : "transB", 0);
    bool rolls = lowering_take_int(lowering, slot == 0 ? "transBatchA" : "transBatchB", 0);
    int rank = value_rank(operand);
    if (!swaps && !rolls)
        return operand;
    if (rank == RANK_UNKNOWN)
        return builder_fail(lowering->builder, error_unsupported("transposing an operand needs its rank"));
    if (rank < 2)
        return operand;
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank - 2; axis++)
        order[axis] = axis + rolls;
    order[rank - 2 + swaps] = rolls ? 0 : rank - 2;
    order[rank - 1 - swaps] = rank - 1;
    return build_permuted(lowering->builder, operand, (Ints){order, rank});
}

static Error *lower_fused_matmul(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *left = arrange_operand(lowering, 0);
    Value *product = build(builder, "MatMul", left, arrange_operand(lowering, 1));
    float alpha = lowering_take_float(lowering, "alpha", 1);
    if (alpha != 1)
        product = build_with_number(builder, "Mul", product, alpha);
    return lower_to(lowering, product);
}

// ---- Activations ----

static Value *biased_input(Lowering *lowering) {
    return build_biased(lowering->builder, lowering_input(lowering, 0), lowering_optional_input(lowering, 1));
}

static Error *lower_gelu(Lowering *lowering) {
    return lower_to(lowering, build(lowering->builder, "Gelu", biased_input(lowering)));
}

static Error *lower_fast_gelu(Lowering *lowering) {
    Attribute by_tanh = string_attribute("approximate", "tanh");
    return lower_to(lowering,
                    build_with(lowering->builder, "Gelu", ATTRIBUTES(by_tanh), biased_input(lowering)));
}

static Error *lower_quick_gelu(Lowering *lowering) {
    lowering_set(lowering, float_attribute("alpha", lowering_take_float(lowering, "alpha", 1.702F)));
    return lower_as(lowering, "Swish");
}

// The axes from `axis` on make a row. The bias has fewer rows than the data: either each serves several
// adjacent ones, or they all come round again.
static Error *lower_bias_softmax(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Attribute axis = int_attribute("axis", lowering_take_int(lowering, "axis", 1));
    bool is_inner = lowering_take_int(lowering, "is_inner_broadcast", 0);
    Value *width = build_dim(builder, build_with(builder, "Flatten", ATTRIBUTES(axis), x), 1);
    Value *rest = build_size(builder, -1);
    Value *bias =
        build(builder, "Reshape", lowering_input(lowering, 1), build_joined(builder, 0, VALUES(rest, width)));
    Value *count = build_dim(builder, bias, 0);
    Value *rows =
        build(builder, "Reshape", x,
              build_joined(builder, 0, VALUES(is_inner ? count : rest, is_inner ? rest : count, width)));
    Value *sums = build(builder, "Add", rows, build_unsqueezed(builder, bias, is_inner));
    return lower_to(lowering, build_reshaped(builder, build(builder, "Softmax", sums),
                                             VALUES(build(builder, "Shape", x))));
}

// ---- Normalizations ----

static Attribute take_epsilon(Lowering *lowering, float fallback) {
    return float_attribute("epsilon", lowering_take_float(lowering, "epsilon", fallback));
}

static bool gives_output(const Lowering *lowering, int port) {
    return port < lowering->output_count && lowering->node->outputs[port];
}

// The bias comes first, since it is that of the product just before.
static Value *build_skip_sum(Lowering *lowering, int bias_slot) {
    Value *biased = build_biased(lowering->builder, lowering_input(lowering, 0),
                                 lowering_optional_input(lowering, bias_slot));
    return build(lowering->builder, "Add", biased, lowering_input(lowering, 1));
}

static Error *lower_skip_layer_norm(Lowering *lowering) {
    Value *results[4] = {[3] = build_skip_sum(lowering, 4)};
    build_node(lowering->builder, "LayerNormalization", ATTRIBUTES(take_epsilon(lowering, 1e-12F)),
               VALUES(results[3], lowering_input(lowering, 2), lowering_optional_input(lowering, 3)),
               gives_output(lowering, 1) || gives_output(lowering, 2) ? 3 : 1, results);
    lowering_set_outputs(lowering, (ValueList){results, COUNT_OF(results)});
    return NULL;
}

// Over the axes from `axis` on, in float32.
static Value *build_inverse_rms(Builder *builder, Value *x, int64_t axis, float epsilon) {
    Value *end = build_int(builder, axis < 0 ? 0 : value_rank(x));
    if (axis < -MAX_RANK || axis > MAX_RANK || (axis >= 0 && value_rank(x) == RANK_UNKNOWN))
        return builder_fail(builder,
                            error_unsupported("axis %" PRId64 " needs a known rank that has it", axis));
    Value *axes = build(builder, "Range", build_int(builder, axis), end, build_int(builder, 1));
    Value *wide = build_cast(builder, x, RABBET_FLOAT32);
    Value *mean = build(builder, "ReduceMean", build(builder, "Mul", wide, wide), axes);
    Value *padded = build(builder, "Add", mean, build_scalar(builder, RABBET_FLOAT32, epsilon));
    return build(builder, "Reciprocal", build(builder, "Sqrt", padded));
}

// Without centring, the mean that it reports is zero.
static Error *lower_skip_rms_norm(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Attribute epsilon = take_epsilon(lowering, 1e-12F);
    Value *results[4] = {[3] = build_skip_sum(lowering, 3)};
    results[0] =
        build_with(builder, "RMSNormalization", ATTRIBUTES(epsilon), results[3], lowering_input(lowering, 2));
    if (gives_output(lowering, 1) || gives_output(lowering, 2)) {
        results[2] = build_inverse_rms(builder, results[3], -1, epsilon.real);
        results[1] = build_zeros(builder, RABBET_FLOAT32, build(builder, "Shape", results[2]));
    }
    lowering_set_outputs(lowering, (ValueList){results, COUNT_OF(results)});
    return NULL;
}

static Error *lower_simplified_layer_norm(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    if (gives_output(lowering, 1))
        lowering->outputs[1] =
            build_inverse_rms(lowering->builder, x, node_int_or(lowering->node, "axis", -1),
                              node_float_or(lowering->node, "epsilon", 1e-5F));
    return lower_to(lowering,
                    lowering_build(lowering, "RMSNormalization", VALUES(x, lowering_input(lowering, 1))));
}

// How many tokens of each sequence are not padding; zeros without a mask.
static Value *build_mask_index(Builder *builder, Value *ids, Value *mask) {
    if (!mask)
        return build_zeros(builder, RABBET_INT32, build_dim(builder, ids, 0));
    Value *is_token = build_with_number(builder, "Equal", mask, 1);
    return build_reduced_along(builder, "ReduceSum", build_cast(builder, is_token, RABBET_INT32), 1);
}

static Error *lower_embed_layer_norm(Lowering *lowering) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
    Builder *builder = lowering->builder;
    Value *ids = lowering_input(lowering, IDS);
    Value *segment_ids = lowering_optional_input(lowering, SEGMENT_IDS);
    Value *position_ids = lowering_optional_input(lowering, POSITION_IDS);
    if (!position_ids)
        position_ids = build_counting(builder, build_dim(builder, ids, 1));
    Value *words = build(builder, "Gather", lowering_input(lowering, WORDS), ids);
    Value *sum = build(builder, "Add", words,
                       build(builder, "Gather", lowering_input(lowering, POSITIONS), position_ids));
    if (segment_ids)
        sum = build(builder, "Add", sum,
                    build(builder, "Gather", lowering_input(lowering, SEGMENTS), segment_ids));
    Value *gamma = lowering_input(lowering, GAMMA);
    Value *normalized = build_with(builder, "LayerNormalization", ATTRIBUTES(take_epsilon(lowering, 1e-12F)),
                                   sum, gamma, lowering_input(lowering, BETA));
    Value *mask_index = build_mask_index(builder, ids, lowering_optional_input(lowering, MASK));
    lowering_set_outputs(lowering, VALUES(normalized, mask_index, sum));
    return NULL;
}

static Error *lower_group_norm(Lowering *lowering) {
    int64_t activation = lowering_take_int(lowering, "activation", 0);
    REQUIRE(activation == 0 || activation == 1, "the attribute activation cannot be %" PRId64, activation);
    lowering_set(lowering, int_attribute("num_groups", lowering_take_int(lowering, "groups", 0)));
    lowering_set(lowering, int_attribute("channels_last", lowering_take_int(lowering, "channels_last", 1)));
    TRY(lower_as(lowering, "GroupNormalization"));
    return activation ? lower_to(lowering, build(lowering->builder, "Swish", lowering->outputs[0])) : NULL;
}

static Error *lower_channels_last_max_pool(Lowering *lowering) {
    lowering_set(lowering, int_attribute("channels_last", 1));
    return lower_as(lowering, "MaxPool");
}

static const LoweringRule rules[] = {
    {"FusedConv", 0, 1, lower_fused_conv},
    {"FusedGemm", 0, 1, lower_fused_gemm},
    {"FusedMatMul", 0, 1, lower_fused_matmul},
    {"TransposeMatMul", 0, 1, lower_fused_matmul},
    {"Gelu", 0, 1, lower_gelu},
    {"BiasGelu", 0, 1, lower_gelu},
    {"FastGelu", 0, 1, lower_fast_gelu},
    {"QuickGelu", 0, 1, lower_quick_gelu},
    {"BiasSoftmax", 0, 1, lower_bias_softmax},
    {"SkipLayerNormalization", 0, 1, lower_skip_layer_norm},
    {"SkipSimplifiedLayerNormalization", 0, 1, lower_skip_rms_norm},
    {"EmbedLayerNormalization", 0, 1, lower_embed_layer_norm},
    {"GroupNorm", 0, 1, lower_group_norm},
    {"NhwcMaxPool", 0, 1, lower_channels_last_max_pool},
};

const LoweringFamily microsoft_lowerings = {MICROSOFT_DOMAIN, rules, COUNT_OF(rules)};

// ONNX Runtime writes this one into the default domain.
static const LoweringRule stray_rules[] = {
    {"SimplifiedLayerNormalization", 1, NEWEST, lower_simplified_layer_norm}};

const LoweringFamily microsoft_stray_lowerings = {"", stray_rules, COUNT_OF(stray_rules)};
