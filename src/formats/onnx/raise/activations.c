// Elementwise ops. The expansions are those that exporters write, which runtimes know and fuse.
#include <math.h>

#include "formats/onnx/raise/raising.h"

#define GELU_CUBIC 0.044715

Error *expand_gelu(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    Value *gate = NULL;
    if (text_equal(node_string(raising->node, "approximate"), "tanh")) {
        Value *cubic = build_with_number(builder, "Mul", build_with_number(builder, "Pow", x, 3), GELU_CUBIC);
        gate = build(builder, "Tanh",
                     build_with_number(builder, "Mul", build(builder, "Add", x, cubic), sqrt(M_2_PI)));
    } else {
        gate = build(builder, "Erf", build_with_number(builder, "Div", x, M_SQRT2));
    }
    Value *doubled = build(builder, "Mul", x, build_with_number(builder, "Add", gate, 1));
    return raise_to(raising, build_with_number(builder, "Mul", doubled, 0.5));
}

Error *expand_hard_swish(Raising *raising) {
    Value *x = raising->node->inputs[0];
    Value *gate =
        build_with(raising->builder, "HardSigmoid", ATTRIBUTES(float_attribute("alpha", 1.0F / 6)), x);
    return raise_to(raising, build(raising->builder, "Mul", x, gate));
}

Error *expand_mish(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    return raise_to(raising, build(builder, "Mul", x, build(builder, "Tanh", build(builder, "Softplus", x))));
}

Error *expand_swish(Raising *raising) {
    Builder *builder = raising->builder;
    Value *x = raising->node->inputs[0];
    float alpha = node_float(raising->node, "alpha");
    Value *gate = build(builder, "Sigmoid", alpha == 1 ? x : build_with_number(builder, "Mul", x, alpha));
    return raise_to(raising, build(builder, "Mul", x, gate));
}

// The opposite comparison will not do for floats, since NaN fails both.
Error *expand_or_equal(Raising *raising) {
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

Error *raise_integer_mod(Raising *raising) {
    bool is_floored_float =
        dtype_is_float(raising->node->inputs[0]->tensor.dtype) && !node_int(raising->node, "fmod");
    return is_floored_float ? raising_refuse(raising, 28, "of floats, without fmod") : NULL;
}
