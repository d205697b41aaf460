#include "driver/image_ends.h"

#include "graph/cut.h"
#include "passes/match.h"
#include "passes/permutation.h"

#define TO_LAST PERMUTATION(0, 2, 3, 1)
#define TO_FIRST PERMUTATION(0, 3, 1, 2)

// ---- Which values are such images: those that a layer takes or gives, and all that share their axes ----

static bool is_image(const Value *value) {
    return value && value_rank(value) == 4 && value->tensor.dtype != RABBET_LIST && !value_is_constant(value);
}

static bool keeps_axes(const Node *node) {
    static const char *const op_names[] = {
        "Concat",         "DequantizeLinear", "Gather", "Identity", "LogSoftmax", "Pad",
        "QuantizeLinear", "Resize",           "Slice",  "Softmax",  "Split",      NULL};
    return op_has(node->op, OP_ELEMENTWISE) || node_is_one_of(node, op_names);
}

static void spread(const Node *node, bool *is_planar) {
    bool is_layer = node_int_or(node, "channels_last", true) == 0;
    int input_count = is_layer ? 1 : node->input_count;
    bool is_found = is_layer;
    if (!is_layer && !keeps_axes(node))
        return;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < input_count + node->output_count; i++) {
            const Value *value = i < input_count ? node->inputs[i] : node->outputs[i - input_count];
            if (is_image(value))
                is_planar[value->index] = is_found = is_found || is_planar[value->index];
        }
    }
}

static bool *find_planar(const Graph *core) {
    bool *is_planar = ARENA_ARRAY(core->arena, bool, core->value_count);
    FOR_EACH_NODE (node, core)
        spread(node, is_planar);
    FOR_EACH_NODE_BACKWARDS (node, core)
        spread(node, is_planar);
    return is_planar;
}

// ---- Moving them ----

static Value *declare_moved(Arena *arena, const Value *declared) {
    Value *copy = arena_copy(arena, declared, sizeof *copy);
    if (value_rank(declared) == 4)
        copy->tensor.shape = permutation_apply(&TO_LAST, value_shape(declared));
    return copy;
}

static Error *move_input(Graph *core, int index) {
    Value *former = core->inputs.items[index];
    Value *input = core->inputs.items[index] = graph_add_value(core, former->name);
    input->alias = former->alias;
    input->tensor = tensor_like(&former->tensor, permutation_apply(&TO_LAST, value_shape(former)));
    Builder builder = {.graph = core, .before = core->first};
    value_replace(former, build_transposed(&builder, input, &TO_FIRST));
    return builder_take_error(&builder);
}

Error *image_ends_move_channels(const Model *model, Graph *core, Model *out_view) {
    Arena *arena = core->arena;
    const bool *is_planar = find_planar(core);
    Graph *view = graph_view(model->graph, arena);
    *out_view = *model;
    out_view->graph = view;
    out_view->is_as_read = false;

    int count = core->outputs.count;
    const GraphOutput *outputs = arena_copy(arena, core->outputs.items, count * sizeof(GraphOutput));
    Builder builder = {.graph = core};
    graph_clear_outputs(core);
    for (int i = 0; i < count; i++) {
        Value *value = outputs[i].value;
        if (i < view->outputs.count && is_planar[value->index]) {
            value = build_transposed(&builder, value, &TO_LAST);
            view->outputs.items[i].value = declare_moved(arena, view->outputs.items[i].value);
        }
        graph_add_output(core, outputs[i].name, value);
    }
    TRY(builder_take_error(&builder));
    for (int i = 0; i < view->inputs.count; i++) {
        if (!is_planar[core->inputs.items[i]->index])
            continue;
        TRY(move_input(core, i));
        view->inputs.items[i] = declare_moved(arena, view->inputs.items[i]);
    }
    return NULL;
}
