#include "passes/reorder.h"

#include "ops/groups.h"
#include "passes/match.h"
#include "passes/rewrite.h"

// Where an op says which axes it works on.
typedef enum AxisStyle {
    FIXED_ORDER,
    NO_AXES,
    AXIS_ATTRIBUTE,
    REDUCED_AXES,
    SLICED_AXES,
    PADDED_AXES,
    RESIZED_AXES,
} AxisStyle;

enum { AXES_SLOT = 3 }; // of Slice and Pad

static AxisStyle style_of(const Node *node) {
    static const char *const with_axis[] = {"ArgMax",         "ArgMin",  "Concat",     "DequantizeLinear",
                                            "Gather",         "Hardmax", "LogSoftmax", "LpNormalization",
                                            "QuantizeLinear", "Softmax", "Split",      NULL};
    if (node_is_one_of(node, with_axis))
        return AXIS_ATTRIBUTE;
    if (op_has(node->op, OP_ELEMENTWISE))
        return NO_AXES;
    if (node_is(node, "Squeeze") || attribute_find(node_attributes(node), "noop_with_empty_axes"))
        return REDUCED_AXES;
    if (node_is(node, "Slice"))
        return SLICED_AXES;
    if (node_is(node, "Pad"))
        return PADDED_AXES;
    return node_is(node, "Resize") ? RESIZED_AXES : FIXED_ORDER;
}

static bool examine_axis(const Node *node, Reordering *reordering) {
    if (node_is_conversion(node))
        return node_int(node, "block_size") == 0;
    bool drops_axis = !node_int_or(node, "keepdims", 1);
    if (node_is(node, "Gather")) {
        int index_rank = value_rank(node->inputs[1]);
        if (index_rank != 0 && index_rank != 1)
            return false;
        drops_axis = index_rank == 0;
    }
    if (drops_axis)
        reordering->dropped = 1U << axis_from_front(node_int(node, "axis"), reordering->rank);
    return true;
}

static bool examine_axes(const Node *node, AxisStyle style, Reordering *reordering) {
    const Value *axes = node_input(node, AXES_SLOT);
    switch (style) {
    case AXIS_ATTRIBUTE:
        return examine_axis(node, reordering);
    case REDUCED_AXES: {
        unsigned reduced = 0;
        bool is_known = match_reduced_axes(node, &reduced);
        reordering->dropped = node_int(node, "keepdims") ? 0 : reduced;
        return is_known;
    }
    case SLICED_AXES:
        return axes ? value_is_constant(axes) : shape_is_static(value_shape(node->inputs[1]));
    case PADDED_AXES:
        return !axes || value_is_constant(axes);
    case RESIZED_AXES:
        for (int slot = 1; slot < node->input_count; slot++) {
            if (node->inputs[slot] && !shape_is_static(value_shape(node->inputs[slot])))
                return false;
        }
        return true;
    default:
        return true;
    }
}

bool node_can_reorder(const Node *node, Reordering *out_reordering) {
    AxisStyle style = style_of(node);
    if (style == FIXED_ORDER || node->input_count == 0)
        return false;
    bool all_are_data = style == NO_AXES || node_is(node, "Concat");
    *out_reordering = (Reordering){.data_count = all_are_data ? node->input_count : 1};
    for (int slot = 0; slot < out_reordering->data_count; slot++) {
        const Value *input = node->inputs[slot];
        if (input && value_rank(input) == RANK_UNKNOWN)
            return false;
        out_reordering->rank = MAX(out_reordering->rank, input ? value_rank(input) : 0);
    }
    return out_reordering->rank >= 2 && value_rank(node->outputs[0]) != RANK_UNKNOWN &&
           examine_axes(node, style, out_reordering);
}

// A node in the making.
typedef struct Draft {
    Builder builder;
    Permutation order;
    Permutation places; // where each old axis now is
    Value **inputs;
    int input_count;
    Attribute *attributes;
    int attribute_count;
    int64_t axes[MAX_RANK];
} Draft;

static Value *reorder_data(Draft *draft, Value *input) {
    int missing = input ? draft->order.rank - value_rank(input) : 0;
    if (!input || (missing > 0 && tensor_count(&input->tensor) == 1))
        return input;
    if (missing > 0) {
        Permutation leading = permutation_identity(missing);
        Value *axes = build_ints(&draft->builder, (Ints){leading.axes, missing});
        input = build(&draft->builder, "Unsqueeze", input, axes);
    }
    return build_transposed(&draft->builder, input, &draft->order);
}

// An axis out of range, which a scale for the whole tensor may have, stays as it is.
static int64_t place_of(const Draft *draft, int64_t axis) {
    int rank = draft->order.rank;
    return axis >= -rank && axis < rank ? draft->places.axes[axis_from_front(axis, rank)] : axis;
}

static Ints places_of(Draft *draft, Ints axes) {
    int count = MIN(axes.count, MAX_RANK);
    for (int i = 0; i < count; i++)
        draft->axes[i] = place_of(draft, axes.items[i]);
    return (Ints){draft->axes, count};
}

// Without that input, the op works on its first `default_count` axes.
static void reorder_axes_input(Draft *draft, int slot, int64_t default_count) {
    Permutation axes = permutation_identity((int)MIN(default_count, MAX_RANK));
    match_ints(draft->inputs[slot], MAX_RANK, axes.axes, &axes.rank);
    draft->inputs[slot] = build_ints(&draft->builder, places_of(draft, (Ints){axes.axes, axes.rank}));
    draft->input_count = MAX(draft->input_count, slot + 1);
}

// For a list with an entry for each axis, or with all their beginnings and then all their ends.
static void reorder_list_input(Draft *draft, int slot, int parts) {
    Value *list = draft->inputs[slot];
    if (!list || tensor_count(&list->tensor) == 0)
        return;
    int rank = draft->order.rank;
    int64_t indices[2 * MAX_RANK];
    for (int i = 0; i < parts * rank; i++)
        indices[i] = i / rank * rank + draft->order.axes[i % rank];
    Value *picks = build_ints(&draft->builder, (Ints){indices, parts * rank});
    draft->inputs[slot] = build(&draft->builder, "Gather", list, picks);
}

static void reorder_parameters(Draft *draft, const Node *node) {
    for (int i = 0; i < draft->attribute_count; i++) {
        Attribute *attribute = &draft->attributes[i];
        if (text_equal(attribute->name, "axis"))
            attribute->integer = place_of(draft, attribute->integer);
        else if (text_equal(attribute->name, "axes"))
            *attribute = ints_attribute("axes", places_of(draft, node_ints(node, "axes")));
    }
    AxisStyle style = style_of(node);
    if (style == REDUCED_AXES) {
        reorder_axes_input(draft, 1, 0);
    } else if (style == SLICED_AXES || (style == PADDED_AXES && draft->inputs[AXES_SLOT])) {
        reorder_axes_input(draft, AXES_SLOT, MAX(tensor_count(&node->inputs[1]->tensor), 0));
    } else if (style == PADDED_AXES) {
        reorder_list_input(draft, 1, 2);
    } else if (style == RESIZED_AXES && node_ints(node, "axes").count == 0) {
        if (text_equal(node_string(node, "coordinate_transformation_mode"), "tf_crop_and_resize"))
            reorder_list_input(draft, 1, 2);
        reorder_list_input(draft, 2, 1);
        reorder_list_input(draft, 3, 1);
    }
}

// At once, so that the next choice of an order is made on what will really be there.
static void merge_into_readers(const Value *transposed, Arena *scratch) {
    NodeVector readers = {0};
    for (const Use *use = transposed->uses; use; use = use->next) {
        if (node_is(use->node, "Transpose"))
            VECTOR_PUSH(scratch, &readers, use->node);
    }
    for (int i = 0; i < readers.count; i++)
        merge_transposes(readers.items[i]);
}

bool node_reorder(Node *node, const Permutation *order) {
    Reordering reordering;
    if (!node_can_reorder(node, &reordering) || reordering.rank != order->rank)
        return false;
    Arena *scratch = arena_child(node->graph->arena);
    Draft draft = {
        .builder = builder_before(node),
        .order = *order,
        .places = permutation_inverse(order),
        .inputs = ARENA_ARRAY(scratch, Value *, MAX(node->input_count, AXES_SLOT + 1)),
        .input_count = node->input_count,
        .attributes = arena_copy(scratch, node->attributes.items, node->attributes.count * sizeof(Attribute)),
        .attribute_count = node->attributes.count,
    };
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *input = node->inputs[slot];
        draft.inputs[slot] = slot < reordering.data_count ? reorder_data(&draft, input) : input;
    }
    reorder_parameters(&draft, node);

    Value **outputs = ARENA_ARRAY(scratch, Value *, node->output_count);
    build_node(&draft.builder, node->op_name, (AttributeList){draft.attributes, draft.attribute_count},
               (ValueList){draft.inputs, draft.input_count}, node->output_count, outputs);
    Permutation output_order = permutation_without(order, reordering.dropped);
    Permutation back = permutation_inverse(&output_order);
    for (int port = 0; port < node->output_count; port++)
        outputs[port] = build_transposed(&draft.builder, outputs[port], &back);
    bool is_replaced = rewrite_outputs(&draft.builder, node, outputs);
    for (int port = 0; port < node->output_count && is_replaced; port++)
        merge_into_readers(outputs[port], scratch);
    arena_destroy(scratch);
    return is_replaced;
}
