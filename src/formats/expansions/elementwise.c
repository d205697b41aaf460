// Activations and masks, as exporters write them, so that runtimes know and fuse them.
#include <math.h>

#include "formats/expansions/expansions.h"

#define GELU_CUBIC 0.044715

bool expand_gelu(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *gate = NULL;
    if (text_equal(node_string(node, "approximate"), "tanh")) {
        Value *cubic = build_with_number(builder, "Mul", build_with_number(builder, "Pow", x, 3), GELU_CUBIC);
        gate = build(builder, "Tanh",
                     build_with_number(builder, "Mul", build(builder, "Add", x, cubic), sqrt(M_2_PI)));
    } else {
        gate = build(builder, "Erf", build_with_number(builder, "Div", x, M_SQRT2));
    }
    Value *doubled = build(builder, "Mul", x, build_with_number(builder, "Add", gate, 1));
    return expand_to(out_results, build_with_number(builder, "Mul", doubled, 0.5));
}

bool expand_hard_swish(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *gate = build_with(builder, "HardSigmoid", ATTRIBUTES(float_attribute("alpha", 1.0F / 6)), x);
    return expand_to(out_results, build(builder, "Mul", x, gate));
}

bool expand_mish(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    return expand_to(out_results,
                     build(builder, "Mul", x, build(builder, "Tanh", build(builder, "Softplus", x))));
}

bool expand_swish(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    float alpha = node_float(node, "alpha");
    Value *gate = build(builder, "Sigmoid", alpha == 1 ? x : build_with_number(builder, "Mul", x, alpha));
    return expand_to(out_results, build(builder, "Mul", x, gate));
}

bool expand_trilu(Builder *builder, const Node *node, Value **out_results) {
    Value *x = node->inputs[0];
    Value *rows = build_unsqueezed(builder, build_counting(builder, build_dim(builder, x, -2)), 1);
    Value *columns = build_counting(builder, build_dim(builder, x, -1));
    Value *above = build(builder, "Sub", columns, rows);
    Value *diagonal = node_input(node, 1) ? node->inputs[1] : build_int(builder, 0);
    Value *is_outside = build(builder, node_int(node, "upper") ? "Less" : "Greater", above, diagonal);
    if (x->tensor.dtype == RABBET_BOOL)
        return expand_to(out_results, build(builder, "And", x, build(builder, "Not", is_outside)));
    return expand_to(out_results,
                     build(builder, "Where", is_outside, build_scalar(builder, x->tensor.dtype, 0), x));
}
