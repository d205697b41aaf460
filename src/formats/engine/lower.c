// Builds an engine file's nodes again, so that a file is trusted no more than any other model.
#include "formats/engine/engine.h"
#include "graph/constant.h"
#include "graph/cut.h"
#include "ops/control_flow.h"

typedef struct State {
    Value *before; // NULL if nothing needs it
    Value *after;
} State;

// The lowering of one graph.
typedef struct Rebuilder {
    const Model *model;
    State *states;
    Arena *scratch;
    Builder builder;
    Value **lowered; // by the index of the file's value
} Rebuilder;

static Rebuilder begin_graph(const Rebuilder *outer, const Graph *graph, Graph *core) {
    return (Rebuilder){outer->model,
                       outer->states,
                       outer->scratch,
                       {.graph = core},
                       ARENA_ARRAY(outer->scratch, Value *, graph->value_count)};
}

static Value *find_lowered(Rebuilder *self, const Value *value) {
    if (value_is_constant(value) && !self->lowered[value->index])
        self->lowered[value->index] = constant_view(self->builder.graph, value, *value_shape(value));
    return value ? self->lowered[value->index] : NULL;
}

static Error *lower_work(Rebuilder *self, const Graph *graph);

// ---- Control flow ----

// A region that is invalid for the shapes that the user has fixed may never run.
static void put_off(Graph *core, const Graph *region, const Node *node, Error *error) {
    Graph *like = graph_create_region(core);
    for (int i = 0; i < region->outputs.count; i++)
        graph_add_output(like, "", graph_add_input_like(like, region->outputs.items[i].value));
    region_make_failing(core, like, node->sources.count > 0 ? node->sources.items[0] : NULL, error);
}

// The region's inputs stand for the node's last ones.
static Error *lower_region(Rebuilder *outer, const Node *node, ValueList operands, const Graph *region,
                           Graph **out_core) {
    int count = region->inputs.count;
    REQUIRE(count >= node->capture_count && count <= operands.count,
            "a region has %d inputs, and its node %d", count, operands.count);
    Graph *core = *out_core = graph_create_region(outer->builder.graph);
    Rebuilder self = begin_graph(outer, region, core);
    for (int i = 0; i < count; i++) {
        const Value *input = region->inputs.items[i];
        const Value *operand = operands.items[operands.count - count + i];
        if (i < count - node->capture_count) {
            REQUIRE(!operand || (operand->tensor.dtype == input->tensor.dtype &&
                                 operand->tensor.item_dtype == input->tensor.item_dtype),
                    "input %d of its body has the wrong type", i);
            self.lowered[input->index] = graph_add_input_like(core, input);
        } else {
            REQUIRE(operand, "a capture is omitted");
            self.lowered[input->index] = graph_add_input(core, input->name, &operand->tensor);
            self.lowered[input->index]->tensor.partial = operand->tensor.partial;
        }
    }
    Error *error = lower_work(&self, region);
    if (!error || !error_blames_the_model(error))
        return error;
    put_off(core, region, node, error);
    return NULL;
}

static Error *lower_control_flow(Rebuilder *self, const Node *node, ValueList inputs, Value **outputs) {
    Graph **regions = ARENA_ARRAY(self->scratch, Graph *, node->regions.count);
    for (int i = 0; i < node->regions.count; i++)
        TRY(lower_region(self, node, inputs, node->regions.items[i], &regions[i]));
    build_control_flow(&self->builder, node->op_name, inputs, node->capture_count, regions,
                       node->regions.count, node->output_count, outputs);
    return NULL;
}

// ---- Nodes ----

static void lower_own(Rebuilder *self, const Node *node, ValueList inputs, Value **outputs) {
    Graph *core = self->builder.graph;
    if (node_is(node, "Output")) {
        outputs[0] = inputs.items[0];
    } else if (node_is(node, "WriteState")) {
        self->states[node_int(node, STATE_NUMBER)].after = inputs.items[0];
    } else {
        outputs[0] = self->states[node_int(node, STATE_NUMBER)].before =
            graph_add_input_like(core, node->outputs[0]);
        VECTOR_PUSH(core->arena, &core->initial_state, *node_tensor(node, STATE_INITIAL));
    }
}

static Error *build_like(Rebuilder *self, const Node *node, ValueList inputs, Value **outputs) {
    Builder *builder = &self->builder;
    builder->sources.count = 0;
    builder_inherit(builder, node);
    if (text_equal(node->domain, ENGINE_DOMAIN)) {
        lower_own(self, node, inputs, outputs);
    } else if (!node->op) {
        const CustomKernel *kernel = custom_kernels_find(&self->model->kernels, node);
        if (!kernel)
            return error_unsupported("unsupported op: %s", node->op_name);
        build_custom(builder, kernel, node, inputs, outputs);
    } else if (op_has(node->op, OP_CONTROL_FLOW)) {
        TRY(lower_control_flow(self, node, inputs, outputs));
    } else {
        build_op(builder, node->op, node_attributes(node), inputs, node->output_count, outputs);
    }
    return builder_take_error(builder);
}

static Error *lower_node(Rebuilder *self, const Node *node) {
    Value **inputs = ARENA_ARRAY(self->scratch, Value *, node->input_count);
    Value **outputs = ARENA_ARRAY(self->scratch, Value *, node->output_count);
    for (int slot = 0; slot < node->input_count; slot++)
        inputs[slot] = find_lowered(self, node->inputs[slot]);
    TRY(build_like(self, node, (ValueList){inputs, node->input_count}, outputs));
    for (int port = 0; port < node->output_count; port++) {
        if (!*outputs[port]->name)
            outputs[port]->name = node->outputs[port]->name;
        self->lowered[node->outputs[port]->index] = outputs[port];
    }
    return NULL;
}

static Error *lower_work(Rebuilder *self, const Graph *graph) {
    const bool *is_needed = graph_find_needed(graph, self->scratch);
    FOR_EACH_NODE (node, graph) {
        if (is_needed[node->index])
            TRY(node_error(node, lower_node(self, node)));
    }
    for (int i = 0; i < graph->outputs.count; i++)
        graph_add_output(self->builder.graph, graph->outputs.items[i].name,
                         find_lowered(self, graph->outputs.items[i].value));
    return NULL;
}

static Error *lower_main_graph(const Model *model, Graph *core, Arena *scratch) {
    const Graph *graph = model->graph;
    int state_count = engine_file_of(model)->state_count;
    Rebuilder self =
        begin_graph(&(Rebuilder){model, ARENA_ARRAY(scratch, State, state_count), scratch}, graph, core);
    core->name = graph->name;
    for (int i = 0; i < graph->inputs.count; i++)
        self.lowered[graph->inputs.items[i]->index] = graph_add_input_like(core, graph->inputs.items[i]);
    TRY(lower_work(&self, graph));
    for (const State *state = self.states; state < self.states + state_count; state++) {
        if (!state->before)
            continue;
        Value *after = state->after ? state->after : state->before;
        REQUIRE(after->tensor.dtype == state->before->tensor.dtype, "the state '%s' changes its type",
                state->before->name);
        graph_add_output(core, state->before->name, after);
    }
    return NULL;
}

Error *engine_lower(const Model *model, Graph *core) {
    if (!model->checks_weights_later)
        TRY(store_check_weights(&engine_file_of(model)->store, NULL));
    Arena *scratch = arena_child(core->arena);
    Error *error = lower_main_graph(model, core, scratch);
    arena_destroy(scratch);
    return error;
}
