// Removes the nodes that give back their input.
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

// True of an omitted input too.
static bool is_all(const Value *value, double number) {
    if (value && !value_is_constant(value))
        return false;
    for (int64_t i = 0; value && i < tensor_count(&value->tensor); i++) {
        if (tensor_float(&value->tensor, i) != number)
            return false;
    }
    return true;
}

// Adding zero is not here for floats, since it changes the sign of -0.
static Value *operand_beside_neutral(const Node *node) {
    const Value *output = node->outputs[0];
    bool wants_one = node_is_any(node, "Mul", "Div", "Pow");
    if (!wants_one && !(node_is_any(node, "Add", "Sub") && dtype_in(output->tensor.dtype, DTYPES_INTEGER)))
        return NULL;
    double number = 0;
    Value *x = match_with_scalar(output, node->op_name, &number);
    return number == (wants_one ? 1 : 0) ? x : NULL;
}

static Value *only_part(const Node *concat) {
    Value *part = NULL;
    for (int slot = 0; slot < concat->input_count; slot++) {
        if (shape_dim(value_shape(concat->inputs[slot]), (int)node_int(concat, "axis")) == 0)
            continue;
        if (part)
            return NULL;
        part = concat->inputs[slot];
    }
    return part;
}

static Value *uncast(const Node *cast) {
    Value *x = cast->inputs[0];
    DType dtype = cast->outputs[0]->tensor.dtype;
    // Saturation may change an 8-bit float even within its type.
    if (!dtype_in(dtype, DTYPES_NUMBER | DTYPE(BOOL)))
        return NULL;
    if (x->tensor.dtype == dtype)
        return x;
    Value *source = operand_of(x, "Cast");
    DTypeSet kind = dtype_is_float(dtype) ? DTYPES_FLOAT : DTYPES_INTEGER;
    bool was_widened = dtype_in(x->tensor.dtype, kind) && dtype_bits(x->tensor.dtype) > dtype_bits(dtype);
    return source && source->tensor.dtype == dtype && was_widened ? source : NULL;
}

static bool returns_first_input(const Node *node) {
    bool keeps_shape = shape_same(value_shape(node->inputs[0]), value_shape(node->outputs[0]));
    if (node_is(node, "Pad"))
        return is_all(node->inputs[1], 0);
    if (node_is(node, "Slice"))
        return keeps_shape && is_all(node_input(node, 4), 1);
    bool only_resizes = op_has(node->op, OP_VIEW) || node_is_any(node, "Expand", "Tile", "Split");
    return node_is(node, "Identity") || (only_resizes && keeps_shape);
}

bool remove_no_op(Node *node) {
    if (node->output_count != 1 || !node_input(node, 0))
        return false;
    Value *same = returns_first_input(node) ? node->inputs[0]
                  : node_is(node, "Concat") ? only_part(node)
                  : node_is(node, "Cast")   ? uncast(node)
                                            : operand_beside_neutral(node);
    return same && rewrite_as_existing(node, same);
}
