#include "formats/tensorflow/lower/layers.h"

#include <inttypes.h>

Value *tensorflow_ranked_input(Lowering *lowering, int slot, int rank) {
    Builder *builder = lowering->builder;
    Value *input = lowering_input(lowering, slot);
    if (value_rank(input) == rank)
        return input;
    Error *error = require_rank(input, rank, "it");
    if (error)
        return builder_fail(builder, error_context(error, "input %d", slot));
    Value *shape = build(builder, "Reshape", build(builder, "Shape", input), build_size(builder, rank));
    return build_reshaped(builder, input, VALUES(shape));
}

// ---- Windows ----

static bool is_one_of(const char *text, const char *const *choices) {
    while (*choices && !text_equal(text, *choices))
        choices++;
    return *choices != NULL;
}

bool tensorflow_channels_last(Lowering *lowering) {
    static const char *const last[] = {"NHWC", "NDHWC", "CHANNELS_LAST", NULL};
    static const char *const first[] = {"NCHW", "NCDHW", "CHANNELS_FIRST", NULL};
    const char *format = node_string_or(lowering->node, "data_format", "NHWC");
    if (!is_one_of(format, last) && !is_one_of(format, first))
        builder_fail(lowering->builder, error_unsupported("the data_format cannot be '%s'", format));
    return is_one_of(format, last);
}

static int first_spatial_axis(const Sliding *sliding) {
    return sliding->channels_last ? 1 : 2;
}

Error *tensorflow_spatial_entries(const Sliding *sliding, const char *name, Ints list, int64_t *out_entries) {
    REQUIRE(list.count == sliding->rank + 2, "%s must have %d entries, but has %d", name, sliding->rank + 2,
            list.count);
    for (int axis = 0; axis < list.count; axis++) {
        int i = axis - first_spatial_axis(sliding);
        int64_t entry = list.items[axis];
        REQUIRE(entry > 0 && entry <= INT32_MAX, "an entry of %s cannot be %" PRId64, name, entry);
        if (i >= 0 && i < sliding->rank)
            out_entries[i] = entry;
        else if (entry != 1)
            return error_unsupported("%s must be 1 for the batch and the channels, but is %" PRId64, name,
                                     entry);
    }
    return NULL;
}

static Error *read_explicit_pads(Ints pairs, Sliding *sliding) {
    REQUIRE(pairs.count == 2 * (sliding->rank + 2), "explicit_paddings must have %d entries, but has %d",
            2 * (sliding->rank + 2), pairs.count);
    for (int entry = 0; entry < pairs.count; entry++) {
        int i = entry / 2 - first_spatial_axis(sliding);
        bool is_spatial = i >= 0 && i < sliding->rank;
        int64_t amount = pairs.items[entry];
        REQUIRE(amount >= 0 && amount <= (is_spatial ? INT32_MAX : 0), "axis %d cannot be padded by %" PRId64,
                entry / 2, amount);
        if (is_spatial)
            sliding->pads[entry % 2 * sliding->rank + i] = amount;
    }
    return NULL;
}

Error *tensorflow_sliding(Lowering *lowering, int rank, Ints strides, Ints dilations, Sliding *out_sliding) {
    REQUIRE(rank >= 1 && rank <= MAX_SPATIAL_RANK, "there cannot be %d spatial axes", rank);
    const char *padding = node_string_or(lowering->node, "padding", "");
    *out_sliding =
        (Sliding){rank, tensorflow_channels_last(lowering), .is_same = text_equal(padding, "SAME")};
    TRY(tensorflow_spatial_entries(out_sliding, "strides", strides, out_sliding->strides));
    for (int i = 0; i < rank; i++)
        out_sliding->dilations[i] = 1;
    if (dilations.count > 0)
        TRY(tensorflow_spatial_entries(out_sliding, "dilations", dilations, out_sliding->dilations));
    if (text_equal(padding, "EXPLICIT"))
        return read_explicit_pads(node_ints(lowering->node, "explicit_paddings"), out_sliding);
    REQUIRE(out_sliding->is_same || text_equal(padding, "VALID"),
            "the padding must be SAME, VALID or EXPLICIT, but is '%s'", padding);
    return NULL;
}

// ---- Fused ops ----

Value *tensorflow_add_bias(Builder *builder, Value *x, Value *bias, bool channels_last) {
    if (!channels_last) {
        Value *rank = build(builder, "Shape", build(builder, "Shape", x));
        Value *ones =
            build(builder, "Expand", build_int(builder, 1), build_with_number(builder, "Sub", rank, 2));
        bias = build_reshaped(builder, bias, VALUES(build(builder, "Shape", bias), ones));
    }
    return build(builder, "Add", x, bias);
}

Value *tensorflow_activate(Lowering *lowering, const char *name, Value *x) {
    static const char *const core_ops[][2] = {
        {"Elu", "Elu"},
        {"GeluExact", "Gelu"},
        {"Identity", "Identity"},
        {"Mish", "Mish"},
        {"Relu", "Relu"},
        {"Sigmoid", "Sigmoid"},
        {"Softplus", "Softplus"},
        {"Tanh", "Tanh"},
        {"_FusedHardSwish", "HardSwish"},
        {"_MklFusedMish", "Mish"},
        {"_MklSwish", "Swish"},
    };
    Builder *builder = lowering->builder;
    DType dtype = x->tensor.dtype;
    for (int i = 0; i < COUNT_OF(core_ops); i++) {
        if (text_equal(name, core_ops[i][0]))
            return build(builder, core_ops[i][1], x);
    }
    if (text_equal(name, "Relu6"))
        return build(builder, "Clip", x, build_scalar(builder, dtype, 0), build_scalar(builder, dtype, 6));
    if (text_equal(name, "GeluApproximate"))
        return build_with(builder, "Gelu", ATTRIBUTES(string_attribute("approximate", "tanh")), x);
    if (!text_equal(name, "LeakyRelu"))
        return builder_fail(builder, error_unsupported("the fused op '%s' is not supported", name));
    float slope = node_float_or(lowering->node, "leakyrelu_alpha", 0.2F);
    return build_with(builder, "LeakyRelu", ATTRIBUTES(float_attribute("alpha", slope)), x);
}

// The operands are the scale, the offset, the mean and the variance.
static Value *apply_batch_norm(Lowering *lowering, Value *x, int *slot, bool channels_last) {
    Value *inputs[5] = {x};
    for (int i = 1; i < COUNT_OF(inputs); i++)
        inputs[i] = lowering_input(lowering, (*slot)++);
    float epsilon = node_float_or(lowering->node, "epsilon", 1e-4F);
    return build_value(
        lowering->builder, "BatchNormalization",
        ATTRIBUTES(float_attribute("epsilon", epsilon), int_attribute("channels_last", channels_last)),
        (ValueList){inputs, COUNT_OF(inputs)});
}

Value *tensorflow_apply_fused(Lowering *lowering, Value *x, int slot, bool channels_last) {
    Builder *builder = lowering->builder;
    const Attribute *names = attribute_find(node_attributes(lowering->node), "fused_ops");
    int count = names && names->kind == ATTRIBUTE_STRINGS ? names->count : 0;
    for (int i = 0; i < count; i++) {
        const char *name = names->strings[i];
        if (text_equal(name, "BiasAdd"))
            x = tensorflow_add_bias(builder, x, lowering_input(lowering, slot++), channels_last);
        else if (text_equal(name, "FusedBatchNorm"))
            x = apply_batch_norm(lowering, x, &slot, channels_last);
        else if (text_equal(name, "Add") || text_equal(name, "Mul"))
            x = build(builder, name, x, lowering_input(lowering, slot++));
        else
            x = tensorflow_activate(lowering, name, x);
    }
    return x;
}
