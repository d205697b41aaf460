// Elementwise ops.
#include "formats/onnx/raise/raising.h"

// The opposite comparison will not do for floats, since NaN fails both.
Error *raise_or_equal(Raising *raising) {
    Builder *builder = raising->builder;
    Value *left = raising->node->inputs[node_is(raising->node, "GreaterOrEqual")];
    Value *right = raising->node->inputs[node_is(raising->node, "LessOrEqual")];
    if (!dtype_is_float(left->tensor.dtype))
        return raise_to(raising, build(builder, "Not", build(builder, "Greater", left, right)));
    Value *less = build(builder, "Less", left, right);
    return raise_to(raising, build(builder, "Or", less, build(builder, "Equal", left, right)));
}

Error *raise_cast(Raising *raising) {
    DType dtype = raising->node->outputs[0]->tensor.dtype;
    if (!dtype_in(dtype, DTYPES_FLOAT8))
        raising_drop(raising, "saturate");
    if (dtype != RABBET_FLOAT8_E8M0)
        raising_drop(raising, "round_mode");
    return NULL;
}

Error *raise_clip_attributes(Raising *raising) {
    TRY(raising_move_to_float(raising, 1, "min", 11));
    return raising_move_to_float(raising, 2, "max", 11);
}

Error *raise_uniform_pow(Raising *raising) {
    const Node *node = raising->node;
    raising_set_input(raising, 1,
                      build_cast(raising->builder, node->inputs[1], node->inputs[0]->tensor.dtype));
    return NULL;
}

// A remainder of floats has the dividend's sign here. Where the divisor's differs, adding that corrects it.
Error *raise_integer_mod(Raising *raising) {
    const Node *node = raising->node;
    if (!dtype_is_float(node->inputs[0]->tensor.dtype) || node_int(node, "fmod"))
        return NULL;
    Builder *builder = raising->builder;
    Value *divisor = node->inputs[1];
    Value *rest = build_with(builder, "Mod", ATTRIBUTES(int_attribute("fmod", 1)), node->inputs[0], divisor);
    Value *agreement = build(builder, "Mul", rest, build(builder, "Sign", divisor));
    Value *is_opposed = build(builder, "Less", agreement, build_scalar(builder, divisor->tensor.dtype, 0));
    return raise_to(raising, build(builder, "Where", is_opposed, build(builder, "Add", rest, divisor), rest));
}
