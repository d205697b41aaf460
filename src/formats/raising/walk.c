#include "formats/raising/walk.h"

#include "passes/rewrite.h"

enum { REFUSALS_IN_A_MESSAGE = 100 };

// Consumes the error.
static void refusal_note(RaisingWalk *walk, int needed_opset, Error *error) {
    const char *refusal = needed_opset == NEVER ? arena_string(walk->scratch, error->message)
                                                : arena_format(walk->scratch, "%s (from opset %d)",
                                                               error->message, needed_opset);
    error_free(error);
    walk->needed_opset = MAX(walk->needed_opset, needed_opset);
    if (!map_get(&walk->is_refused, refusal))
        VECTOR_PUSH(walk->scratch, &walk->refusals, refusal);
    map_put(walk->scratch, &walk->is_refused, refusal, walk);
}

const char *refusals_text(const RaisingWalk *walk) {
    return text_join(walk->scratch, &walk->refusals, "", REFUSALS_IN_A_MESSAGE);
}

static Error *raise_node(RaisingWalk *walk, Node *node) {
    Builder builder = builder_before(node);
    Raising raising = {node, walk->opset, &builder, walk->scratch};
    Error *error = walk->apply_rule(&raising, walk->context);
    if (raising.needed_opset > 0)
        refusal_note(walk, raising.needed_opset, error);
    else if (error)
        builder_fail(&builder, error);
    return node_error(node, builder_take_error(&builder));
}

// A rule builds in front of its node, so the walk steps back to raise what it has built.
Error *raise_nodes(RaisingWalk *walk, Graph *graph) {
    for (Node *node = graph->first; node;) {
        Node *previous = node->previous;
        if (node->is_removed || !node->op || (walk->waits && walk->waits(node))) {
            node = node->next;
            continue;
        }
        // An expansion may have built more than its node's readers need.
        if (node_is_read(node))
            TRY(raise_node(walk, node));
        else
            node_remove(node);
        node->op = NULL;
        node = previous ? previous->next : graph->first;
    }
    return NULL;
}

// Gives an input or an output the type that the source declares, as far as it does.
static void declare_as(Value *value, const Value *declared, bool has_record) {
    if (has_record && !value_is_constant(declared))
        value->record = declared->record;
    if (declared->tensor.dtype == RABBET_UNDEFINED ||
        (declared->tensor.dtype != RABBET_LIST && value_rank(declared) == RANK_UNKNOWN))
        return;
    // Old TFLite files declare wrong shapes, and a complex number has gained an axis.
    if (!has_record && (shape_differs(value_shape(declared), value_shape(value)) ||
                        declared->tensor.dtype != value->tensor.dtype)) {
        for (int axis = 0; axis < value_rank(value); axis++)
            value->tensor.shape.dims[axis] = MAX(value->tensor.shape.dims[axis], DIM_UNKNOWN);
        return;
    }
    value->tensor = tensor_like(&declared->tensor, *value_shape(declared));
    for (int axis = 0; axis < value_rank(value); axis++) {
        Dim *dim = &value->tensor.shape.dims[axis];
        if (dim_is_symbol(*dim))
            *dim = graph_symbol(value->graph, graph_symbol_name(declared->graph, *dim));
    }
}

void ends_declare(Graph *core, const Graph *source, bool has_records) {
    for (int i = 0; i < source->inputs.count; i++)
        declare_as(core->inputs.items[i], source->inputs.items[i], has_records);
    for (int i = 0; i < source->outputs.count; i++)
        declare_as(core->outputs.items[i].value, source->outputs.items[i].value, has_records);
}
