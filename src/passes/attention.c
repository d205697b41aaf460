// Recognizes softmax(q k' * scale + mask) v.
//
// Masks become additive floats. With those, Attention gives NaN for a query whose keys are all at -infinity,
// as the spelled-out form does. Where a model turns that NaN into zero, such rows are unmasked and
// their results multiplied by zero.
#include <float.h>
#include <math.h>

#include "passes/match.h"
#include "passes/pass.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"
#include "passes/views.h"

enum { MAX_STEPS = 6, MAX_BOUND_DEPTH = 8 };

// Adding a number as low as this swallows a score, so that adding it is the same as selecting it.
static const double swallowing = -1e30;
// Selecting a number as low as this hides a key, unless all are hidden. If nothing else masks the scores,
// adding a swallowing one does the same.
static const double hiding = -1e9;

// What is done to the scores between the product and the Softmax.
typedef struct Step {
    const Node *node;
    int slot;      // the input that the scores are
    double factor; // 0 unless it scales them
} Step;

typedef struct Pattern {
    const Node *product;
    Step steps[MAX_STEPS]; // the last first
    int step_count;
    bool zeroes_nan;
} Pattern;

// An open dimension of a mask is taken to be 1 or that of the scores. Attention checks that at run time.
static bool fits_scores(const Value *mask, const Value *scores) {
    if (value_rank(mask) == RANK_UNKNOWN || value_rank(mask) > value_rank(scores))
        return false;
    for (int back = 1; back <= value_rank(mask); back++) {
        Dim own = shape_dim(value_shape(mask), -back);
        Dim theirs = shape_dim(value_shape(scores), -back);
        if (own != 1 && theirs == 1)
            return false;
    }
    return true;
}

static bool is_masking(const Node *node, int slot) {
    const Value *scores = node->inputs[slot];
    if (node_is(node, "Add"))
        return fits_scores(node->inputs[1 - slot], scores);
    double fill = 0;
    return node_is(node, "Where") && slot > 0 && match_scalar(node->inputs[3 - slot], &fill) &&
           fill <= hiding && fits_scores(node->inputs[3 - slot], scores) &&
           fits_scores(node->inputs[0], scores);
}

static bool has_mild_fill(const Step *step) {
    return node_is(step->node, "Where") &&
           tensor_float(&step->node->inputs[3 - step->slot]->tensor, 0) > swallowing;
}

static bool fills_can_be_added(const Pattern *pattern) {
    int masks = 0;
    for (int i = 0; i < pattern->step_count; i++)
        masks += pattern->steps[i].factor == 0 && !node_is_view(pattern->steps[i].node);
    for (int i = 0; i < pattern->step_count; i++) {
        if (has_mild_fill(&pattern->steps[i]) && (i > 0 || masks > 1))
            return false;
    }
    return true;
}

static bool match_scores(const Value *scores, int depth, Pattern *pattern) {
    const Node *node = scores->producer;
    if (!node || !is_read_once(scores))
        return false;
    pattern->product = node;
    pattern->step_count = depth;
    if (node_is(node, "MatMul") || depth == MAX_STEPS)
        return node_is(node, "MatMul");
    if (node_is_view(node)) {
        pattern->steps[depth] = (Step){node};
        return shape_is_static(value_shape(scores)) && shape_is_static(value_shape(node->inputs[0])) &&
               match_scores(node->inputs[0], depth + 1, pattern);
    }
    double factor = 0;
    const Value *unscaled = match_scaled(scores, &factor);
    if (unscaled) {
        pattern->steps[depth] = (Step){node, .factor = factor};
        return factor > 0 && match_scores(unscaled, depth + 1, pattern);
    }
    for (int slot = 0; slot < node->input_count && op_has(node->op, OP_ELEMENTWISE); slot++) {
        pattern->steps[depth] = (Step){node, slot};
        if (node->inputs[slot] && is_masking(node, slot) &&
            match_scores(node->inputs[slot], depth + 1, pattern))
            return true;
    }
    return false;
}

// For Where(IsNaN(x), 0, x), gives x.
static const Value *match_nan_to_zero(const Value *value) {
    const Node *where = produced_by(value, "Where");
    double fill = 1;
    if (!where || operand_of(where->inputs[0], "IsNaN") != where->inputs[2] ||
        !match_scalar(where->inputs[1], &fill) || fill != 0 ||
        !fits_scores(where->inputs[1], where->inputs[2]))
        return NULL;
    return where->inputs[2];
}

static bool match_weights(const Value *weights, Pattern *pattern) {
    // Models in 16 bits take the Softmax in float32, as Attention does.
    DType dtype = weights->tensor.dtype;
    if (!is_read_once(weights))
        return false;
    if (produced_by(weights, "Cast"))
        weights = operand_of(weights, "Cast");
    const Value *raw = match_nan_to_zero(weights);
    pattern->zeroes_nan = raw != NULL;
    const Node *softmax = produced_by(raw ? raw : weights, "Softmax");
    if (!softmax || (weights->tensor.dtype != dtype && weights->tensor.dtype != RABBET_FLOAT32) ||
        axis_from_front(node_int(softmax, "axis"), value_rank(weights)) != value_rank(weights) - 1)
        return false;
    const Value *scores = softmax->inputs[0];
    if (weights->tensor.dtype != dtype)
        scores = operand_of(scores, "Cast");
    if (!scores || scores->tensor.dtype != dtype || !match_scores(scores, 0, pattern) ||
        !fills_can_be_added(pattern))
        return false;
    // Scores may be reshaped to suit a mask, but must then be reshaped back.
    for (int i = 0; i < pattern->step_count; i++) {
        if (node_is_view(pattern->steps[i].node))
            return shape_same(value_shape(scores), value_shape(pattern->product->outputs[0]));
    }
    return true;
}

// Where heads are split off a known width by a -1, their number is open only because the other dimensions
// have lost their symbols. This is what it is if they keep their sizes, or else unknown.
static Dim likely_heads(const Value *value) {
    enum { MAX_HOPS = 4 };
    double factor = 0;
    for (int hop = 0; hop < MAX_HOPS && (operand_of(value, "Transpose") || match_scaled(value, &factor));
         hop++)
        value =
            operand_of(value, "Transpose") ? operand_of(value, "Transpose") : match_scaled(value, &factor);
    const Value *whole = operand_of(value, "Reshape");
    if (!whole || value_rank(whole) != 3 || value_rank(value) != 4 || value_shape(value)->dims[3] < 1 ||
        tensor_element(&value->producer->inputs[1]->tensor, 2) != -1)
        return DIM_UNKNOWN;
    Dim width = value_shape(whole)->dims[2];
    return width > 0 ? width / value_shape(value)->dims[3] : DIM_UNKNOWN;
}

// Inputs whose dimensions have one name are declared to agree, and Attention holds the caller to that.
static bool dims_agree(const Value *a, const Value *b, int axis) {
    const char *a_name = graph_symbol_name(a->graph, value_shape(a)->dims[axis]);
    const char *b_name = graph_symbol_name(b->graph, value_shape(b)->dims[axis]);
    return dim_same(value_shape(a)->dims[axis], value_shape(b)->dims[axis]) ||
           (a_name && b_name && text_equal(a_name, b_name)) ||
           (axis == 1 && !dim_is_known(value_shape(a)->dims[axis]) &&
            !dim_is_known(value_shape(b)->dims[axis]) && dim_same(likely_heads(a), likely_heads(b)));
}

// MatMul broadcasts, but Attention only lets all heads share their keys and values.
static bool operands_agree(const Value *q, const Value *k, const Value *v) {
    int rank = value_rank(q);
    if ((rank != 3 && rank != 4) || value_rank(k) != rank || value_rank(v) != rank)
        return false;
    for (int axis = 0; axis < rank - 2; axis++) {
        bool is_shared = axis == 1 && value_shape(k)->dims[axis] == 1;
        if (!dims_agree(k, v, axis) || !(is_shared || dims_agree(k, q, axis)))
            return false;
    }
    return true;
}

static Value *without_scale(Value *value, double *scale) {
    double factor = 1;
    Value *unscaled = match_scaled(value, &factor);
    *scale *= factor;
    return unscaled ? unscaled : value;
}

static Value *build_shape_of(Builder *builder, const Value *value) {
    return build_ints(builder, (Ints){value_shape(value)->dims, value_rank(value)});
}

static Value *reshape_like_scores(Builder *builder, Value *mask, const Node *view) {
    Value *whole = build(builder, "Expand", mask, build_shape_of(builder, view->inputs[0]));
    return build_literal_reshape(builder, whole, build_shape_of(builder, view->outputs[0]));
}

// NULL if there is none.
static Value *build_mask(Builder *builder, const Pattern *pattern, DType dtype) {
    Value *mask = NULL;
    for (int i = pattern->step_count - 1; i >= 0; i--) {
        Step step = pattern->steps[i];
        Value *const *inputs = step.node->inputs;
        if (step.factor != 0) {
            mask = mask ? build(builder, "Mul", mask, build_scalar(builder, dtype, step.factor)) : NULL;
        } else if (node_is_view(step.node)) {
            mask = mask ? reshape_like_scores(builder, mask, step.node) : NULL;
        } else if (node_is(step.node, "Add")) {
            mask = mask ? build(builder, "Add", mask, inputs[1 - step.slot]) : inputs[1 - step.slot];
        } else {
            Value *kept = mask ? mask : build_scalar(builder, dtype, 0);
            Value *fill =
                has_mild_fill(&step) ? build_scalar(builder, dtype, swallowing) : inputs[3 - step.slot];
            mask = build(builder, "Where", inputs[0], step.slot == 1 ? kept : fill,
                         step.slot == 2 ? kept : fill);
        }
    }
    return mask;
}

// No element is larger than this in size.
static double magnitude_bound(const Value *value, int depth) {
    const Tensor *tensor = &value->tensor;
    const Node *node = value->producer;
    if (!dtype_is_float(tensor->dtype))
        return tensor->dtype == RABBET_BOOL ? 1 : ldexp(1, dtype_bits(tensor->dtype));
    if (value_is_constant(value)) {
        double largest = 0;
        for (int64_t i = 0; i < tensor_count(tensor); i++)
            largest = fmax(largest, fabs(tensor_float(tensor, i)));
        return largest;
    }
    if (!node || depth == MAX_BOUND_DEPTH || tensor->dtype != RABBET_FLOAT32)
        return INFINITY;
    if (node_is(node, "Where"))
        return fmax(magnitude_bound(node->inputs[1], depth + 1), magnitude_bound(node->inputs[2], depth + 1));
    if (node_is_any(node, "Add", "Sub", "Mul")) {
        double a = magnitude_bound(node->inputs[0], depth + 1);
        double b = magnitude_bound(node->inputs[1], depth + 1);
        return node_is(node, "Mul") ? a * b : a + b;
    }
    bool keeps_values = op_has(node->op, OP_VIEW) || node_is_any(node, "Expand", "Slice", "Cast");
    return keeps_values ? magnitude_bound(node->inputs[0], depth + 1) : INFINITY;
}

// Which of the mask's rows hide every key, or NULL if none can.
static Value *find_hidden_rows(Builder *builder, Value *mask) {
    if (!mask || magnitude_bound(mask, 0) <= FLT_MAX)
        return NULL;
    Value *highest = mask;
    if (value_rank(mask) > 0)
        highest = build(builder, "ReduceMax", mask, build_ints(builder, INTS(-1)));
    Value *hidden = build(builder, "Equal", highest, build_scalar(builder, mask->tensor.dtype, -INFINITY));
    bool is_none =
        value_is_constant(hidden) && !memchr(hidden->tensor.data, true, tensor_bytes(&hidden->tensor));
    return is_none ? NULL : hidden;
}

static Value *build_attention(Builder *builder, Value *q, Value *k, Value *v, Value *mask, float scale) {
    Attribute scaled = float_attribute("scale", scale);
    if (value_rank(q) == 4)
        return build_with(builder, "Attention", ATTRIBUTES(scaled), q, k, v, mask);
    // In three dimensions, the heads are part of the batch.
    if (mask && value_rank(mask) == 3)
        mask = build(builder, "Unsqueeze", mask, build_ints(builder, INTS(1)));
    return build_with(builder, "Attention",
                      ATTRIBUTES(scaled, int_attribute("q_num_heads", 1), int_attribute("kv_num_heads", 1)),
                      q, k, v, mask);
}

bool recognize_attention(Node *node) {
    Pattern pattern;
    if (!node_is(node, "MatMul") || !is_narrow_float(node->outputs[0]) ||
        !match_weights(node->inputs[0], &pattern))
        return false;
    double scale = 1;
    Value *q = without_scale(pattern.product->inputs[0], &scale);
    Value *k = without_scale(pattern.product->inputs[1], &scale);
    Value *v = node->inputs[1];
    if (!operands_agree(q, k, v))
        return false;
    for (int i = 0; i < pattern.step_count; i++)
        scale *= pattern.steps[i].factor != 0 ? pattern.steps[i].factor : 1;

    int rank = value_rank(q);
    Permutation swap = permutation_moving(rank, rank - 1, rank - 2);
    Builder builder = builder_before(node);
    k = without_scale(build_transposed(&builder, k, &swap), &scale);
    if (!(scale > 0 && isnormal((float)scale)))
        builder_fail(&builder, error_unsupported("the scale is not a positive float"));
    DType dtype = q->tensor.dtype;
    Value *mask = build_mask(&builder, &pattern, dtype);
    Value *hidden = pattern.zeroes_nan ? find_hidden_rows(&builder, mask) : NULL;
    if (!hidden)
        return rewrite_as(&builder, node, build_attention(&builder, q, k, v, mask, (float)scale));
    Value *zero = build_scalar(&builder, dtype, 0);
    Value *y = build_attention(&builder, q, k, v, build(&builder, "Where", hidden, zero, mask), (float)scale);
    Value *kept = build(&builder, "Where", hidden, zero, build_scalar(&builder, dtype, 1));
    return rewrite_as(&builder, node, build(&builder, "Mul", y, kept));
}
