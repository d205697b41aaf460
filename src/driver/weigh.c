#include "driver/weigh.h"

#include "driver/boundary.h"
#include "driver/lower.h"
#include "graph/cut.h"

// The model with every output of a part as an output of its own. Its graph may only be read.
static Model view_boundaries(const rabbet_partition *split, Arena *arena) {
    Model view = split->model->model;
    view.is_as_read = false;
    Graph *graph = view.graph = graph_view(view.graph, arena);
    graph->outputs.count = 0;
    for (int i = 0; i < split->parts.count && !split->parts.items[i].summary.parent; i++) {
        const ValueVector *outputs = &split->parts.items[i].part.outputs;
        for (int port = 0; port < outputs->count; port++)
            VECTOR_PUSH(arena, &graph->outputs,
                        (GraphOutput){outputs->items[port]->name, outputs->items[port]});
    }
    return view;
}

static void find_types(rabbet_partition *split, const Model *view, Arena *scratch) {
    const Graph *graph = view->graph;
    split->types = ARENA_ARRAY(split->arena, Tensor, graph->value_count);
    for (int i = 0; i < graph->inputs.count; i++)
        split->types[graph->inputs.items[i]->index] = graph->inputs.items[i]->tensor;
    Model typed;
    error_free(model_type_outputs(view, scratch, &(Warnings){0}, &typed));
    for (int i = 0; i < typed.graph->outputs.count; i++) {
        const Value *value = typed.graph->outputs.items[i].value;
        split->types[value->index] = tensor_like(&value->tensor, *value_shape(value));
    }
}

static void close_open_dims(Graph *view, Arena *arena) {
    for (int i = 0; i < view->inputs.count; i++) {
        Value *input = view->inputs.items[i] = arena_copy(arena, view->inputs.items[i], sizeof(Value));
        for (int axis = 0; axis < value_rank(input); axis++) {
            if (!dim_is_known(input->tensor.shape.dims[axis]))
                input->tensor.shape.dims[axis] = 1;
        }
    }
}

static bool all_static(Value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        if (values[i] && !shape_is_static(value_shape(values[i])))
            return false;
    }
    return true;
}

// Arithmetic counts for the part of its source, or where that has none, for that of the control flow around
// it.
static void add_flops(const Map *parts, const Graph *core, rabbet_part *outer, Arena *scratch) {
    FOR_EACH_NODE (node, core) {
        rabbet_part *part = NULL;
        for (int i = 0; i < node->sources.count && !part; i++)
            part = map_get_address(parts, node->sources.items[i]);
        part = part ? part : outer;
        if (part && all_static(node->inputs, node->input_count) &&
            all_static(node->outputs, node->output_count)) {
            OpCall call = op_call_on_values(node, scratch);
            part->flops += op_flops(&call);
        }
        for (int i = 0; i < node->regions.count; i++)
            add_flops(parts, node->regions.items[i], part, scratch);
    }
}

static size_t total_bytes(const ValueVector *values, const Tensor *const *tensors) {
    size_t bytes = 0;
    for (int i = 0; i < values->count; i++) {
        const Tensor *tensor = tensors[values->items[i]->index];
        bytes += tensor && shape_is_static(&tensor->shape) ? tensor_bytes(tensor) : 0;
    }
    return bytes;
}

static void add_figures(rabbet_partition *split, const Graph *view, const Graph *core, Arena *scratch) {
    const Tensor **tensors = ARENA_ARRAY(scratch, const Tensor *, view->value_count);
    for (int i = 0; i < view->inputs.count; i++)
        tensors[view->inputs.items[i]->index] = &view->inputs.items[i]->tensor;
    for (int i = 0; i < view->outputs.count; i++) {
        int index = view->outputs.items[i].value->index;
        tensors[index] = core ? &core->outputs.items[i].value->tensor : &split->types[index];
    }
    Map parts = {0};
    for (int i = 0; i < split->parts.count; i++) {
        SplitPart *part = &split->parts.items[i];
        for (int place = 0; place < part->summary.node_count; place++) {
            const Node *node = part->summary.nodes[place];
            map_put_address(scratch, &parts,
                            node->op && node->sources.count > 0 ? node->sources.items[0] : node,
                            &part->summary);
        }
        if (!part->summary.parent) {
            part->summary.input_bytes = total_bytes(&part->part.inputs, tensors);
            part->summary.output_bytes = total_bytes(&part->part.outputs, tensors);
        }
    }
    if (core)
        add_flops(&parts, core, NULL, scratch);
}

void split_weigh(rabbet_partition *split) {
    Arena *scratch = arena_child(split->arena);
    Model view = view_boundaries(split, scratch);
    find_types(split, &view, scratch);
    close_open_dims(view.graph, scratch);
    Graph *core = NULL;
    error_free(model_lower(&view, scratch, &core));
    add_figures(split, view.graph, core, scratch);
    arena_destroy(scratch);
}
