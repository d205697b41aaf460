#include "backends/cpu/conversion.h"

static bool has_one_float32_scale(const Node *node, DTypeSet dtypes) {
    const Tensor *scale = &node->inputs[1]->tensor;
    int64_t precision = node_int(node, "precision");
    return dtype_in(conversion_integers(node)->tensor.dtype, dtypes) &&
           conversion_reals(node)->tensor.dtype == RABBET_FLOAT32 && scale->dtype == RABBET_FLOAT32 &&
           tensor_count(scale) == 1 && (precision == 0 || precision == RABBET_FLOAT32);
}

// Two such scales can be multiplied, and divided by a third, without leaving the range of floats.
static bool is_usual_scale(double scale) {
    return scale >= 0x1p-40 && scale <= 0x1p20;
}

bool conversion_is_plain(const Node *node, DTypeSet dtypes) {
    return node_has_scaling(node) && has_one_float32_scale(node, dtypes) &&
           is_usual_scale(tensor_float(&node->inputs[1]->tensor, 0));
}

bool conversion_is_dynamic(const Node *node) {
    return node_is_conversion(node) && !node_has_scaling(node) && has_one_float32_scale(node, DTYPES_BYTE);
}

Rounder rounder_for(DType dtype, int32_t zero_point, bool ties_away) {
    return (Rounder){(float)(dtype_lowest(dtype) - zero_point), (float)(dtype_highest(dtype) - zero_point),
                     zero_point, ties_away};
}

Rounder rounder_of(const Node *quantize) {
    Scaling scaling = scaling_of(quantize);
    return rounder_for(scaling.dtype, (int32_t)scaling_zero_point(&scaling, 0),
                       node_int(quantize, "ties_away") != 0);
}

void parameters_plan(Planner *planner, const Node *conversion, Parameters *parameters) {
    parameters->dtype = conversion_integers(conversion)->tensor.dtype;
    plan_read(planner, &parameters->scale, conversion->inputs[1]);
    if (node_input(conversion, 2))
        plan_read(planner, &parameters->zero_point, conversion->inputs[2]);
}

int32_t parameters_zero_point(const Parameters *parameters) {
    const void *stored = parameters->zero_point;
    if (!stored)
        return 0;
    if (dtype_in(parameters->dtype, DTYPES_BYTE))
        return parameters->dtype == RABBET_INT8 ? *(const int8_t *)stored : *(const uint8_t *)stored;
    return parameters->dtype == RABBET_INT16 ? *(const int16_t *)stored : *(const uint16_t *)stored;
}
