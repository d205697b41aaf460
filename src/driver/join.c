#include "driver/join.h"

#include "driver/lower.h"
#include "driver/tailor.h"
#include "graph/cut.h"
#include "graph/sort.h"

// The record of a joined model. That of each of its nodes is the part's handle.
typedef struct Joint {
    rabbet_model *const *parts;
    int count;
} Joint;

// ---- The format of a joined model ----

static bool supports(const Model *model, const Node *node) {
    const Joint *joint = model->record;
    for (int i = 0; i < joint->count; i++) {
        if (node->record == joint->parts[i])
            return true;
        const Model *part = &joint->parts[i]->model;
        if (part->graph == node->graph->root)
            return part->format->supports(part, node);
    }
    // The graph of a part that was cut from another model shares that model's regions.
    return joint->parts[0]->model.format->supports(&joint->parts[0]->model, node);
}

static Nature nature_of(const Node *node) {
    (void)node;
    return NATURE_ORDINARY;
}

// The parts' state, which must come last among the whole graph's inputs and outputs.
typedef struct HiddenEnds {
    ValueVector inputs;
    VECTOR(GraphOutput) outputs;
} HiddenEnds;

// A part is lowered into the whole graph as if that were empty, and then joined to what came before.
static Error *lower_part(const Node *node, Graph *core, Value **lowered, HiddenEnds *hidden) {
    const rabbet_model *part = node->record;
    core->inputs = (ValueVector){0};
    const Model *model = NULL;
    TRY(model_restate(&part->model, core->arena, &model));
    TRY(model->format->lower(model, core));
    for (int slot = 0; slot < node->input_count; slot++) {
        Value *given = lowered[node->inputs[slot]->index];
        TRY(error_context(tensor_check_fit(&core->inputs.items[slot]->tensor, &given->tensor), "input '%s'",
                          node->inputs[slot]->name));
        value_replace(core->inputs.items[slot], given);
    }
    for (int port = 0; port < node->output_count; port++)
        lowered[node->outputs[port]->index] = core->outputs.items[port].value;
    for (int i = 0; i < core->inputs.count - node->input_count; i++) {
        VECTOR_PUSH(core->arena, &hidden->inputs, core->inputs.items[node->input_count + i]);
        VECTOR_PUSH(core->arena, &hidden->outputs, core->outputs.items[node->output_count + i]);
    }
    graph_clear_outputs(core);
    return NULL;
}

static Error *lower(const Model *model, Graph *core) {
    const Graph *graph = model->graph;
    Value **lowered = ARENA_ARRAY(core->arena, Value *, graph->value_count);
    for (int i = 0; i < graph->inputs.count; i++)
        lowered[graph->inputs.items[i]->index] = graph_add_input_like(core, graph->inputs.items[i]);
    ValueVector inputs = core->inputs;
    const bool *is_needed = graph_find_needed(graph, core->arena);
    HiddenEnds hidden = {0};
    FOR_EACH_NODE (node, graph) {
        if (is_needed[node->index])
            TRY(model_error(node->record, lower_part(node, core, lowered, &hidden)));
    }
    core->inputs = inputs;
    for (int i = 0; i < graph->outputs.count; i++)
        graph_add_output(core, graph->outputs.items[i].name, lowered[graph->outputs.items[i].value->index]);
    for (int i = 0; i < hidden.inputs.count; i++) {
        VECTOR_PUSH(core->arena, &core->inputs, hidden.inputs.items[i]);
        graph_add_output(core, hidden.outputs.items[i].name, hidden.outputs.items[i].value);
    }
    return NULL;
}

static Error *check_part(const Model *whole, const NodeVector *nodes, Arena *scratch) {
    (void)whole;
    (void)nodes;
    (void)scratch;
    return error_unsupported("parts cannot be split again; convert them to one model first");
}

static const Format joined_format = {
    .name = "parts", .supports = supports, .nature_of = nature_of, .lower = lower, .check_part = check_part};

// ---- Joining ----

typedef struct Joining {
    Arena *arena;
    Joint joint;
    const Options *options;
    rabbet_model *handle;
    Graph *graph;
    Map values; // by name
} Joining;

static Tensor type_in(Graph *graph, const Value *value) {
    Tensor type = tensor_like(&value->tensor, *value_shape(value));
    for (int axis = 0; axis < type.shape.rank; axis++) {
        const char *name = graph_symbol_name(value->graph, type.shape.dims[axis]);
        if (!dim_is_known(type.shape.dims[axis]))
            type.shape.dims[axis] = name ? graph_symbol(graph, name) : DIM_UNKNOWN;
    }
    return type;
}

static Error *add_part(Joining *joining, rabbet_model *part) {
    Graph *body = part->model.graph;
    model_keep(joining->arena, part);
    Node *node = graph_add_node(joining->graph, NULL, "Part", (ValueList){0}, body->outputs.count);
    node->name = part->path ? part->path : "";
    node->record = part;
    VECTOR_PUSH(joining->arena, &node->regions, body);
    for (int port = 0; port < body->outputs.count; port++) {
        const GraphOutput *output = &body->outputs.items[port];
        // An input that a part passes on is still the input.
        bool is_passed_on = !output->value->producer && !value_is_constant(output->value);
        Value *value = graph_add_value(joining->graph, is_passed_on ? "" : output->name);
        value->tensor = type_in(joining->graph, output->value);
        value->alias = is_passed_on ? NULL : output->value->alias;
        node_set_output(node, port, value);
        const Value *twin = map_get(&joining->values, value->name);
        REQUIRE(!twin || twin->producer == node, "two parts give '%s'", value->name);
        if (!is_passed_on)
            map_put(joining->arena, &joining->values, value->name, value);
    }
    return NULL;
}

static void connect_part(Joining *joining, Node *node) {
    const ValueVector *wanted = &node->regions.items[0]->inputs;
    Value **inputs = ARENA_ARRAY(joining->arena, Value *, wanted->count);
    for (int slot = 0; slot < wanted->count; slot++) {
        inputs[slot] = map_get(&joining->values, wanted->items[slot]->name);
        if (inputs[slot])
            continue;
        Tensor type = type_in(joining->graph, wanted->items[slot]);
        inputs[slot] = graph_add_input(joining->graph, wanted->items[slot]->name, &type);
        inputs[slot]->alias = wanted->items[slot]->alias;
        map_put(joining->arena, &joining->values, inputs[slot]->name, inputs[slot]);
    }
    node_set_inputs(node, (ValueList){inputs, wanted->count});
}

static Error *join(void *context) {
    Joining *joining = context;
    Arena *arena = joining->arena;
    Joint *joint = arena_copy(arena, &joining->joint, sizeof(Joint));
    joint->parts = arena_copy(arena, joint->parts, joint->count * sizeof(rabbet_model *));
    Graph *graph = joining->graph = graph_create(arena);
    for (int i = 0; i < joint->count; i++)
        TRY(add_part(joining, joint->parts[i]));
    FOR_EACH_NODE (node, graph)
        connect_part(joining, node);
    TRY(graph_sort(graph));
    FOR_EACH_NODE (node, graph) {
        for (int port = 0; port < node->output_count; port++) {
            if (!node->outputs[port]->uses && *node->outputs[port]->name)
                graph_add_output(graph, node->outputs[port]->name, node->outputs[port]);
        }
    }
    joining->handle = ARENA_NEW(arena, rabbet_model);
    joining->handle->model = (Model){arena, &joined_format, graph, .record = joint};
    joining->handle->references = 1;
    return model_tailor(&joining->handle->model, joining->options);
}

Error *models_join(rabbet_model *const *parts, int count, const Options *options, rabbet_model **out_model) {
    REQUIRE(count > 0, "there are no parts to join");
    Joining joining = {arena_create(), {parts, count}, options};
    TRY(arena_initialize(joining.arena, join, &joining));
    *out_model = joining.handle;
    return NULL;
}
