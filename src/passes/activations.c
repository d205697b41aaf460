// Recognizes activations that exporters spell out.
//
// Most are x * gate(polynomial(x)). Exporters group the factors and terms in many ways, so the patterns are
// matched by what the arithmetic comes to, and not by its nodes.
#include <math.h>

#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

enum { MAX_DEGREE = 3, MAX_DEPTH = 6 };

typedef struct Polynomial {
    double terms[MAX_DEGREE + 1]; // by power
} Polynomial;

static bool multiply(const Polynomial *a, const Polynomial *b, Polynomial *out_product) {
    Polynomial product = {{0}};
    for (int i = 0; i <= MAX_DEGREE; i++) {
        for (int j = 0; j <= MAX_DEGREE; j++) {
            if (i + j <= MAX_DEGREE)
                product.terms[i + j] += a->terms[i] * b->terms[j];
            else if (a->terms[i] != 0 && b->terms[j] != 0)
                return false;
        }
    }
    *out_product = product;
    return true;
}

static bool combine(const Node *node, Polynomial a, Polynomial b, Polynomial *out_result) {
    if (node_is(node, "Mul"))
        return multiply(&a, &b, out_result);
    if (node_is(node, "Add")) {
        for (int i = 0; i <= MAX_DEGREE; i++)
            out_result->terms[i] = a.terms[i] + b.terms[i];
        return true;
    }
    double number = b.terms[0];
    if (!value_is_constant(node->inputs[1]))
        return false;
    if (node_is(node, "Div"))
        return multiply(&a, &(Polynomial){{1 / number}}, out_result);
    return (number == 2 || number == 3) && multiply(&a, &a, out_result) &&
           (number == 2 || multiply(out_result, &a, out_result));
}

static bool match_polynomial(const Value *value, const Value *x, int depth, Polynomial *out_polynomial) {
    *out_polynomial = (Polynomial){{0, value == x}};
    if (value == x)
        return true;
    if (value_is_constant(value))
        return value_rank(value) <= MAX(value_rank(x), 0) && match_scalar(value, &out_polynomial->terms[0]);
    const Node *node = value->producer;
    Polynomial a;
    Polynomial b;
    if (depth < MAX_DEPTH && node_is(node, "Neg"))
        return match_polynomial(node->inputs[0], x, depth + 1, &a) &&
               multiply(&a, &(Polynomial){{-1}}, out_polynomial);
    return depth < MAX_DEPTH && node_is_any(node, "Add", "Mul", "Div", "Pow") &&
           match_polynomial(node->inputs[0], x, depth + 1, &a) &&
           match_polynomial(node->inputs[1], x, depth + 1, &b) && combine(node, a, b, out_polynomial);
}

static bool is_polynomial(const Value *value, const Value *x, Polynomial expected) {
    Polynomial found;
    if (!value || !match_polynomial(value, x, 0, &found))
        return false;
    for (int i = 0; i <= MAX_DEGREE; i++) {
        if (!is_close(found.terms[i], expected.terms[i], x->tensor.dtype))
            return false;
    }
    return true;
}

// scale * x + offset
typedef struct Line {
    Value *x;
    double scale;
    double offset;
} Line;

// Looks through arithmetic with numbers, as far as `stop` or a value that others read too.
static Line match_line(Value *value, const Value *stop) {
    Line line = {value, 1, 0};
    for (int depth = 0; depth < MAX_DEPTH && line.x != stop && (depth == 0 || is_read_once(line.x));
         depth++) {
        double number = 0;
        Value *scaled = match_scaled(line.x, &number);
        Value *shifted = scaled ? NULL : match_with_scalar(line.x, "Add", &number);
        if (scaled)
            line = (Line){scaled, line.scale * number, line.offset};
        else if (shifted)
            line = (Line){shifted, line.scale, line.offset + line.scale * number};
        else
            break;
    }
    return line;
}

// Whether the gate is max(0, min(1, line)), spelled as a HardSigmoid or as a Clip that is then scaled.
static bool match_hard_sigmoid(Line gate, const Value *stop, Line *out_line) {
    const Node *node = gate.x->producer;
    DType dtype = gate.x->tensor.dtype;
    if (node_is(node, "HardSigmoid")) {
        *out_line = (Line){node->inputs[0], node_float(node, "alpha"), node_float(node, "beta")};
        return gate.scale == 1 && gate.offset == 0;
    }
    double low = 0;
    double high = 0;
    if (!node_is(node, "Clip") || !match_scalar(node_input(node, 1), &low) ||
        !match_scalar(node_input(node, 2), &high) || low != 0 || high <= 0 || gate.offset != 0 ||
        !is_close(gate.scale * high, 1, dtype))
        return false;
    Line inner =
        is_read_once(node->inputs[0]) ? match_line(node->inputs[0], stop) : (Line){node->inputs[0], 1, 0};
    *out_line = (Line){inner.x, inner.scale * gate.scale, inner.offset * gate.scale};
    return true;
}

static bool is_softplus(const Value *value, const Value *x) {
    double one = 0;
    const Value *exponential = match_with_scalar(operand_of(value, "Log"), "Add", &one);
    return operand_of(value, "Softplus") == x || (one == 1 && operand_of(exponential, "Exp") == x);
}

// x * gate as one op, or NULL.
static Value *build_gated(Builder *builder, Value *x, Line gate) {
    const double root = sqrt(2 / M_PI);
    DType dtype = x->tensor.dtype;
    if (is_close(gate.scale, 0.5, dtype) && is_close(gate.offset, 0.5, dtype)) {
        if (is_polynomial(operand_of(gate.x, "Erf"), x, (Polynomial){{0, M_SQRT1_2}}))
            return build(builder, "Gelu", x);
        if (is_polynomial(operand_of(gate.x, "Tanh"), x, (Polynomial){{0, root, 0, 0.044715 * root}}))
            return build_with(builder, "Gelu", ATTRIBUTES(string_attribute("approximate", "tanh")), x);
    }
    Line line;
    if (match_hard_sigmoid(gate, x, &line)) {
        bool is_standard = is_close(line.scale, 1.0 / 6, dtype) && is_close(line.offset, 0.5, dtype);
        return line.x == x && is_standard ? build(builder, "HardSwish", x) : NULL;
    }
    if (gate.scale != 1 || gate.offset != 0)
        return NULL;
    if (produced_by(gate.x, "Sigmoid")) {
        line = match_line(operand_of(gate.x, "Sigmoid"), x);
        if (line.x == x && line.offset == 0)
            return build_with(builder, "Swish", ATTRIBUTES(float_attribute("alpha", (float)line.scale)), x);
    }
    return is_softplus(operand_of(gate.x, "Tanh"), x) ? build(builder, "Mish", x) : NULL;
}

// The constant factor may be on x, on the gate or on their product.
static bool recognize_gated(Node *node) {
    double outer = 1;
    const Value *scaled = match_scaled(node->outputs[0], &outer);
    const Node *product = produced_by(scaled ? scaled : node->outputs[0], "Mul");
    if (!product || (scaled && !is_read_once(scaled)))
        return false;
    for (int slot = 0; slot < 2; slot++) {
        Value *factor = product->inputs[slot];
        double inner = 1;
        Value *x = is_read_once(factor) ? match_scaled(factor, &inner) : NULL;
        Line gate = match_line(product->inputs[1 - slot], NULL);
        gate.scale *= outer * inner;
        gate.offset *= outer * inner;
        Builder builder = builder_before(node);
        Value *y = build_gated(&builder, x ? x : factor, gate);
        if (y)
            return rewrite_as(&builder, node, y);
    }
    return false;
}

static bool recognize_hard_sigmoid(Node *node) {
    Line gate = {node->outputs[0], 1, 0};
    Value *scaled = match_scaled(gate.x, &gate.scale);
    gate.x = scaled ? scaled : gate.x;
    Line line;
    if (!produced_by(gate.x, "Clip") || (scaled && !is_read_once(scaled)) ||
        !match_hard_sigmoid(gate, NULL, &line) || line.offset == 0 || !isnormal((float)line.scale))
        return false;
    Builder builder = builder_before(node);
    AttributeList attributes =
        ATTRIBUTES(float_attribute("alpha", (float)line.scale), float_attribute("beta", (float)line.offset));
    return rewrite_as(&builder, node, build_with(&builder, "HardSigmoid", attributes, line.x));
}

static bool recognize_clip(Node *node) {
    double low = 0;
    double high = 0;
    Value *inner = match_with_scalar(node->outputs[0], "Min", &high);
    Value *x = produced_by(inner, "Relu") ? operand_of(inner, "Relu") : match_with_scalar(inner, "Max", &low);
    if (!inner) {
        inner = node_is(node, "Relu") ? node->inputs[0] : match_with_scalar(node->outputs[0], "Max", &low);
        x = match_with_scalar(inner, "Min", &high);
    }
    if (!x || !is_read_once(inner) || !(low <= high))
        return false;
    Builder builder = builder_before(node);
    Value *lower = build_scalar(&builder, x->tensor.dtype, low);
    Value *upper = build_scalar(&builder, x->tensor.dtype, high);
    return rewrite_as(&builder, node, build(&builder, "Clip", x, lower, upper));
}

// Keras 1 and 2 clip a Relu from below as well.
static bool remove_met_bound(Node *node) {
    double bound = 0;
    double low = 0;
    double high = 0;
    Value *clipped = match_with_scalar(node->outputs[0], "Max", &bound);
    const Node *clip = produced_by(clipped, "Clip");
    return clip && match_scalar(node_input(clip, 1), &low) && match_scalar(node_input(clip, 2), &high) &&
           bound <= low && low <= high && rewrite_as_existing(node, clipped);
}

// What the value is as a multiple of min(x, 0), or else 0.
static int match_negative_part(const Value *value, const Value *x) {
    const Node *difference = produced_by(value, "Sub");
    double bound = 1;
    if (difference && difference->inputs[0] == x && operand_of(difference->inputs[1], "Abs") == x)
        return 2;
    if (match_with_scalar(value, "Min", &bound) == x && bound == 0)
        return 1;
    return operand_of(operand_of(value, "Relu"), "Neg") == x ? -1 : 0;
}

// Relu(x) + slope * min(x, 0), where the slope may be several constant factors.
static bool recognize_parametric(Node *node, int slot) {
    Value *x = node_is(node, "Add") ? operand_of(node->inputs[slot], "Relu") : NULL;
    if (!x || !shape_same(value_shape(x), value_shape(node->outputs[0])))
        return false;
    Value *factors[MAX_DEPTH];
    int count = 0;
    const Value *part = node->inputs[1 - slot];
    for (const Node *product; count < MAX_DEPTH && (product = produced_by(part, "Mul")); count++) {
        int side = value_is_constant(product->inputs[0]) ? 0 : 1;
        if (!value_is_constant(product->inputs[side]))
            return false;
        factors[count] = product->inputs[side];
        part = product->inputs[1 - side];
    }
    int multiple = match_negative_part(part, x);
    if (multiple == 0)
        return false;
    Builder builder = builder_before(node);
    Value *slope = build_scalar(&builder, x->tensor.dtype, multiple);
    for (int i = 0; i < count; i++)
        slope = build(&builder, "Mul", slope, factors[i]);
    return rewrite_as(&builder, node, build(&builder, "PRelu", x, slope));
}

bool recognize_activation(Node *node) {
    if (!op_has(node->op, OP_ELEMENTWISE) || !is_narrow_float(node->outputs[0]))
        return false;
    if (remove_met_bound(node) || recognize_parametric(node, 0) || recognize_parametric(node, 1))
        return true;
    return recognize_clip(node) || recognize_gated(node) || recognize_hard_sigmoid(node);
}
