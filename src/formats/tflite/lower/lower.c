#include "formats/tflite/lower/lower.h"

#include <inttypes.h>

#include "formats/tflite/lower/families.h"
#include "formats/tflite/lower/kept.h"

#define ADDRESS_OF(name) &(name),
static const TfliteFamily *const families[] = {TFLITE_FAMILIES(ADDRESS_OF)};

static const TfliteRule *find_rule(const Model *model, const Node *node) {
    static const TfliteRule custom_rule = {
        .lower = lower_custom, .operands = AS_STORED, .takes_complex = true};
    if (custom_kernels_find(&model->kernels, node))
        return &custom_rule;
    for (int family = 0; family < COUNT_OF(families); family++) {
        if (!text_equal(families[family]->domain, node->domain))
            continue;
        for (int i = 0; i < families[family]->count; i++) {
            if (node_is(node, families[family]->rules[i].op_name))
                return &families[family]->rules[i];
        }
    }
    return NULL;
}

bool tflite_supports(const Model *model, const Node *node) {
    return find_rule(model, node) != NULL || tflite_is_kept(model, node);
}

const char *tflite_core_op(const Lowering *lowering) {
    return find_rule(lowering->model, lowering->node)->core_op;
}

DType tflite_output_dtype(const Lowering *lowering, int port) {
    const Value *output = lowering_declared_output(lowering, port);
    return output ? output->tensor.dtype : RABBET_UNDEFINED;
}

Value *tflite_activate(Builder *builder, Value *value, int64_t activation) {
    DType dtype = value->tensor.dtype;
    switch (activation) {
    case FUSED_NONE:
        return value;
    case FUSED_RELU:
        return dtype_is_float(dtype) ? build(builder, "Relu", value)
                                     : build_with_number(builder, "Max", value, 0);
    case FUSED_RELU_N1_TO_1:
        return build_clamped(builder, value, -1, 1);
    case FUSED_RELU6:
        return build_clamped(builder, value, 0, 6);
    case FUSED_TANH:
        return build(builder, "Tanh", value);
    case FUSED_SIGN_BIT:
        return build_cast(builder, build_with_number(builder, "Less", value, 0), dtype);
    default:
        return builder_fail(builder, error_invalid("there is no fused activation %" PRId64, activation));
    }
}

static void dequantize_copied_inputs(Lowering *lowering) {
    const Value *output = lowering_declared_output(lowering, 0);
    for (int slot = 0; slot < lowering->inputs.count && tflite_is_quantized(output); slot++) {
        const Value *input = lowering->node->inputs[slot];
        if (!input || input->tensor.dtype != output->tensor.dtype)
            continue;
        // The op may move the axis that the scales lie along.
        bool has_own = tflite_is_quantized(input) && (tflite_quantization(input)->scales.count > 1 ||
                                                      tflite_quantization(output)->scales.count > 1);
        lowering->inputs.items[slot] = tflite_dequantize(lowering->builder, lowering->inputs.items[slot],
                                                         tflite_quantization(has_own ? input : output));
    }
}

static void finish_results(Lowering *lowering, Operands operands) {
    int64_t activation = lowering_take_int(lowering, "fused_activation_function", FUSED_NONE);
    for (int port = 0; port < lowering->output_count; port++) {
        Value **result = &lowering->outputs[port];
        const Value *output = lowering_declared_output(lowering, port);
        const Value *like = operands == ON_COPIES && output ? lowering_declared_output(lowering, 0) : output;
        if (*result)
            *result = tflite_activate(lowering->builder, *result, activation);
        if (*result && dtype_is_float((*result)->tensor.dtype))
            *result = tflite_as_stored(lowering->builder, *result, like);
    }
}

static bool has_complex_values(const Node *node) {
    bool is_found = false;
    for (int slot = 0; slot < node->input_count; slot++)
        is_found |= tflite_is_complex(node->inputs[slot]);
    for (int port = 0; port < node->output_count; port++)
        is_found |= tflite_is_complex(node->outputs[port]);
    return is_found;
}

static Error *apply_rule(Lowering *lowering) {
    const TfliteRule *rule = find_rule(lowering->model, lowering->node);
    if (!rule)
        return error_unsupported("this op is not supported");
    if (!rule->takes_complex && has_complex_values(lowering->node))
        return error_unsupported("this op is not supported on complex numbers");
    for (int slot = 0; slot < lowering->inputs.count && rule->operands == ON_REALS; slot++)
        lowering->inputs.items[slot] = tflite_real_input(lowering, slot);
    if (rule->operands == ON_COPIES)
        dequantize_copied_inputs(lowering);
    if (rule->lower)
        TRY(rule->lower(lowering));
    else
        lowering->outputs[0] =
            build_value(lowering->builder, rule->core_op, NO_ATTRIBUTES, lowering_inputs(lowering));
    if (rule->operands != AS_STORED)
        finish_results(lowering, rule->operands);
    return NULL;
}

static Error *lower_node(Lowering *lowering) {
    const Node *node = lowering->node;
    if (!tflite_is_kept(lowering->model, node))
        return apply_rule(lowering);
    bool tells_types =
        find_rule(lowering->model, node) && !has_complex_values(node) && !tflite_draws_from_seed(node);
    return lower_keeping(lowering, tells_types ? apply_rule : tflite_lower_declared);
}

Error *tflite_lower(const Model *model, Graph *core) {
    static const Dialect dialect = {lower_node, tflite_initialize, .has_complex = true};
    return lower_model(&dialect, model, core);
}
