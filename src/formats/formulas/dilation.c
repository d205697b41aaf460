#include "formats/formulas/dilation.h"

// A convolution comes with a bias, a normalization, an activation and their quantization at the most.
enum { MAX_STEPS = 16 };

typedef struct Chain {
    const Node *steps[MAX_STEPS]; // from the last to the first
    int count;
    const Node *convolution;
    Value *padded; // what was moved into the batch
    int unit_axis; // that makes an image of a sequence around the convolution, or 0
} Chain;

static bool is_all(Ints ints, int64_t number) {
    for (int i = 0; i < ints.count; i++) {
        if (ints.items[i] != number)
            return false;
    }
    return true;
}

static bool is_plain_convolution(const Node *node) {
    const char *padding = node_string(node, "auto_pad");
    return node_is(node, "Conv") && node_int(node, "channels_last") &&
           (text_equal(padding, "VALID") || text_equal(padding, "NOTSET")) &&
           is_all(node_ints(node, "pads"), 0) && is_all(node_ints(node, "strides"), 1) &&
           is_all(node_ints(node, "dilations"), 1);
}

// Whether it does the same at every position of every image.
static bool is_pointwise(const Node *node) {
    bool quantizes = node_is(node, "QuantizeLinear") || node_is(node, "DequantizeLinear");
    bool holds = node->output_count == 1 && (quantizes || op_has(node->op, OP_ELEMENTWISE));
    for (int slot = 1; slot < node->input_count && holds; slot++) {
        const Value *operand = node->inputs[slot];
        holds = !operand || value_rank(operand) == 0 || (value_rank(operand) == 1 && !quantizes);
    }
    return holds;
}

// What build_space_to_batch had padded, if it gave this value for this block.
static Value *find_padded(const Value *batched, const Tensor *block) {
    int count = (int)tensor_count(block);
    const Node *transpose =
        node_is(batched->producer, "Reshape") ? batched->producer->inputs[0]->producer : NULL;
    if (!node_is(transpose, "Transpose") || !node_is(transpose->inputs[0]->producer, "Reshape"))
        return NULL;
    Value *padded = transpose->inputs[0]->producer->inputs[0];
    const Shape *parted = value_shape(transpose->outputs[0]);
    Ints order = node_ints(transpose, "perm");
    int rank = count + 2;
    bool fits = order.count == rank + count && value_rank(batched) == rank && value_rank(padded) == rank &&
                node_is(padded->producer, "Pad") &&
                dim_same(parted->dims[count], value_shape(padded)->dims[0]);
    for (int axis = 0; axis < order.count && fits; axis++) {
        fits = order.items[axis] == blocks_first_axis(count, axis) &&
               (axis >= count || parted->dims[axis] == tensor_int(block, axis)) &&
               (axis <= count || dim_same(parted->dims[axis], value_shape(batched)->dims[axis - count]));
    }
    return fits ? padded : NULL;
}

static bool differs_by_unit_axis(const Value *wide, const Value *narrow, int axis) {
    Shape shape = *value_shape(wide);
    if (shape.rank != value_rank(narrow) + 1 || axis >= shape.rank - 1 || shape.dims[axis] != 1)
        return false;
    memmove(shape.dims + axis, shape.dims + axis + 1, (--shape.rank - axis) * sizeof(Dim));
    return shape_same(&shape, value_shape(narrow));
}

// The only views may be one that adds the axis before the convolution, and one that drops it afterwards.
static bool views_fit(const Chain *chain, int axis) {
    int views = 0;
    bool is_convolved = false;
    for (int i = chain->count - 1; i >= 0; i--) {
        const Node *step = chain->steps[i];
        is_convolved |= step == chain->convolution;
        if (!op_has(step->op, OP_VIEW))
            continue;
        const Value *wide = is_convolved ? step->inputs[0] : step->outputs[0];
        const Value *narrow = is_convolved ? step->outputs[0] : step->inputs[0];
        if (axis == 0 || views++ != is_convolved || !differs_by_unit_axis(wide, narrow, axis))
            return false;
    }
    return views == (axis == 0 ? 0 : 2);
}

static bool match_chain(const Value *x, const Tensor *block, Chain *chain) {
    while (!chain->padded) {
        const Node *node = x->producer;
        if (!node || chain->count == MAX_STEPS)
            return false;
        if (!chain->convolution && is_plain_convolution(node))
            chain->convolution = node;
        else if (!is_pointwise(node) && !op_has(node->op, OP_VIEW))
            return false;
        chain->steps[chain->count++] = node;
        x = node->inputs[0];
        chain->padded = chain->convolution ? find_padded(x, block) : NULL;
    }
    for (; chain->unit_axis < value_rank(x); chain->unit_axis++) {
        if (views_fit(chain, chain->unit_axis))
            return true;
    }
    return false;
}

// The padding beyond the kernel's needs only made the sizes divisible, and its results are cropped.
static Value *pad_less(Builder *builder, Value *padded, Value **crops) {
    const Node *pad = padded->producer;
    if (pad->input_count != 2 || !text_equal(node_string(pad, "mode"), "constant") ||
        !value_is_constant(pad->inputs[1]) || !value_is_constant(*crops))
        return padded;
    int rank = value_rank(padded);
    int64_t amounts[2 * MAX_RANK];
    for (int i = 0; i < 2 * rank; i++) {
        int axis = i % rank;
        int64_t crop =
            axis > 0 && axis < rank - 1 ? tensor_int(&(*crops)->tensor, 2 * (axis - 1) + i / rank) : 0;
        int64_t amount = tensor_int(&pad->inputs[1]->tensor, i);
        if (crop < 0 || crop > amount)
            return padded;
        amounts[i] = amount - crop;
    }
    *crops = build_with_number(builder, "Mul", *crops, 0);
    return build(builder, "Pad", pad->inputs[0], build_ints(builder, (Ints){amounts, 2 * rank}));
}

static Value *repeat_step(Builder *builder, const Chain *chain, const Node *step, Value *x,
                          const Tensor *block) {
    if (op_has(step->op, OP_VIEW)) {
        bool adds_axis = value_rank(step->outputs[0]) > value_rank(step->inputs[0]);
        return build(builder, adds_axis ? "Unsqueeze" : "Squeeze", x, build_size(builder, chain->unit_axis));
    }
    Value **inputs = arena_copy(builder->graph->arena, step->inputs, step->input_count * sizeof(Value *));
    inputs[0] = x;
    AttributeList attributes = node_attributes(step);
    if (step != chain->convolution)
        return build_value(builder, step->op_name, attributes, (ValueList){inputs, step->input_count});
    int64_t dilations[MAX_RANK];
    int count = value_rank(step->inputs[0]) - 2;
    for (int i = 0, next = 0; i < count; i++)
        dilations[i] = i + 1 == chain->unit_axis ? 1 : tensor_int(block, next++);
    return build_value(builder, "Conv",
                       ATTRIBUTES(ints_attribute("dilations", (Ints){dilations, count}),
                                  int_attribute("group", node_int(step, "group")),
                                  int_attribute("channels_last", 1)),
                       (ValueList){inputs, step->input_count});
}

Value *build_dilated_instead(Builder *builder, Value *x, const Value *block, Value **crops) {
    Chain chain = {0};
    if (!value_is_constant(block) || !match_chain(x, &block->tensor, &chain))
        return NULL;
    Builder repeater = {.graph = builder->graph, .before = builder->before};
    x = pad_less(builder, chain.padded, crops);
    for (int i = chain.count - 1; i >= 0; i--) {
        repeater.sources.count = 0;
        builder_inherit(&repeater, chain.steps[i]);
        x = repeat_step(&repeater, &chain, chain.steps[i], x, &block->tensor);
    }
    return repeater.error ? builder_fail(builder, repeater.error) : x;
}
