// Merges chains of views, gives Reshapes constant targets, and reads shapes where that holds nothing back.
#include "passes/views.h"

#include "passes/match.h"
#include "passes/pass.h"
#include "passes/permutation.h"
#include "passes/rewrite.h"

bool reshape_target_has(const Node *node, int64_t number) {
    const Tensor *target = node_is(node, "Reshape") ? &node->inputs[1]->tensor : NULL;
    for (int64_t i = 0; target && i < tensor_count(target); i++) {
        if (tensor_element(target, i) == number)
            return true;
    }
    return false;
}

// The two have as many elements, so if they agree in all dimensions but one, they agree in that too.
static bool must_be_same(const Shape *a, const Shape *b) {
    int doubtful = 0;
    for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++) {
        if (a->dims[axis] == 0 || dim_differs(a->dims[axis], b->dims[axis]))
            return shape_same(a, b);
        doubtful += !dim_same(a->dims[axis], b->dims[axis]);
    }
    return a->rank == b->rank && a->rank != RANK_UNKNOWN && doubtful <= 1;
}

Value *build_literal_reshape(Builder *builder, Value *value, Value *shape) {
    return build_with(builder, "Reshape", ATTRIBUTES(int_attribute("allowzero", 1)), value, shape);
}

Value *build_constant_reshape(Builder *builder, Value *value, const Shape *shape, const Node *original) {
    if (must_be_same(value_shape(value), shape))
        return value;
    int64_t target[MAX_RANK];
    int copied = 0;
    int solved = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim dim = shape->dims[axis];
        if (dim == 0)
            return NULL;
        bool is_copied = !dim_is_known(dim) && dim_same(dim, shape_dim(value_shape(value), axis));
        target[axis] = dim_is_known(dim) ? dim : is_copied ? 0 : -1;
        copied += is_copied;
        solved += target[axis] == -1;
    }
    if (shape->rank == RANK_UNKNOWN || solved > 1 || (solved && copied && !reshape_target_has(original, -1)))
        return NULL;
    return build(builder, "Reshape", value, build_ints(builder, (Ints){target, shape->rank}));
}

// A constant target that copies nothing means the same whatever it is applied to.
static bool has_absolute_target(const Node *node) {
    return node_is(node, "Reshape") && (node_int(node, "allowzero") ||
                                        (value_is_constant(node->inputs[1]) && !reshape_target_has(node, 0)));
}

static bool merge_views(Node *node) {
    const Node *earlier = node->inputs[0]->producer;
    if (!node_is_view(earlier))
        return false;
    Builder builder = builder_before(node);
    Value *merged = build_constant_reshape(&builder, earlier->inputs[0], value_shape(node->outputs[0]), node);
    if (!merged && has_absolute_target(node))
        merged = build_variant(&builder, node, NO_ATTRIBUTES, VALUES(earlier->inputs[0]));
    return merged && rewrite_as(&builder, node, merged);
}

static bool fix_target(Node *node) {
    if (!node_is(node, "Reshape") || value_is_constant(node->inputs[1]))
        return false;
    Builder builder = builder_before(node);
    Value *fixed = build_constant_reshape(&builder, node->inputs[0], value_shape(node->outputs[0]), node);
    return fixed && rewrite_as(&builder, node, fixed);
}

static int find_dim(const Shape *shape, Dim dim) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (dim_same(shape->dims[axis], dim))
            return axis;
    }
    return -1;
}

// Takes the open dimensions from the Shape of `source`, and the others from constants after it.
static bool read_dims_from(Node *node, Value *source) {
    const Tensor *wanted = &node->outputs[0]->tensor;
    int count = (int)tensor_count(wanted);
    int64_t picks[MAX_RANK];
    int64_t numbers[MAX_RANK];
    int number_count = 0;
    for (int i = 0; i < count; i++) {
        picks[i] = find_dim(value_shape(source), wanted->partial[i]);
        if (picks[i] >= 0)
            continue;
        if (!dim_is_known(wanted->partial[i]))
            return false;
        picks[i] = value_rank(source) + number_count;
        numbers[number_count++] = wanted->partial[i];
    }
    Builder builder = builder_before(node);
    Value *dims = build(&builder, "Shape", source);
    if (number_count > 0)
        dims = build_with(&builder, "Concat", ATTRIBUTES(int_attribute("axis", 0)), dims,
                          build_ints(&builder, (Ints){numbers, number_count}));
    return rewrite_as(&builder, node,
                      build(&builder, "Gather", dims, build_ints(&builder, (Ints){picks, count})));
}

static bool is_read_for_shape_alone(const Value *value) {
    for (const Use *use = value->uses; use; use = use->next) {
        if (!node_is(use->node, "Shape"))
            return false;
    }
    return true;
}

// Reading the shape of a Transpose would keep it from cancelling.
static bool read_shape_earlier(Node *node) {
    const Value *value = node->inputs[0];
    const Node *producer = value->producer;
    if (!node->outputs[0]->tensor.partial ||
        !(node_is(producer, "Transpose") || (node_is_view(producer) && is_read_for_shape_alone(value))))
        return false;
    return value_rank(producer->inputs[0]) != RANK_UNKNOWN && read_dims_from(node, producer->inputs[0]);
}

// Keras makes its masks in the shape of the scores, and reading that would keep them out of an Attention.
static bool read_shape_from_input(Node *node) {
    double factor = 0;
    const Value *unscaled = match_scaled(node->inputs[0], &factor);
    const Node *product = produced_by(unscaled ? unscaled : node->inputs[0], "MatMul");
    if (!product || value_is_constant(product->inputs[1]) || !node->outputs[0]->tensor.partial)
        return false;
    for (int i = 0; i < node->graph->inputs.count; i++) {
        Value *input = node->graph->inputs.items[i];
        if (input->tensor.dtype != RABBET_LIST && value_rank(input) > 0 && read_dims_from(node, input))
            return true;
    }
    return false;
}

// TensorFlow repeats each element by tiling a new axis, and back ends are better at broadcasting.
static bool tile_by_broadcasting(Node *node) {
    int64_t repeats[MAX_RANK];
    int count = 0;
    bool broadcasts = match_ints(node->inputs[1], MAX_RANK, repeats, &count);
    for (int axis = 0; axis < count && broadcasts; axis++)
        broadcasts = repeats[axis] == 1 || shape_dim(value_shape(node->inputs[0]), axis) == 1;
    Builder builder = builder_before(node);
    return broadcasts && rewrite_as(&builder, node,
                                    build(&builder, "Expand", node->inputs[0],
                                          build_ints(&builder, (Ints){repeats, count})));
}

bool simplify_views(Node *node) {
    if (node_is(node, "Shape"))
        return read_shape_earlier(node) || read_shape_from_input(node);
    if (node_is(node, "Tile"))
        return tile_by_broadcasting(node);
    return node_is_view(node) && (merge_views(node) || fix_target(node));
}
