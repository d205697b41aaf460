#include "driver/probe.h"

#include "driver/compile.h"
#include "runtime/session.h"

// Lowering numbers the values the same way every time.
static Value **values_by_index(Arena *arena, const Graph *core) {
    Value **values = ARENA_ARRAY(arena, Value *, core->value_count);
    for (int i = 0; i < core->inputs.count; i++)
        values[core->inputs.items[i]->index] = core->inputs.items[i];
    FOR_EACH_NODE (node, core) {
        for (int port = 0; port < node->output_count; port++)
            values[node->outputs[port]->index] = node->outputs[port];
    }
    return values;
}

// The new inputs come after the model's own, and before its state.
static void add_substitutes(Arena *scratch, Graph *core, const Probe *probe, Value *const *values) {
    int state_count = core->initial_state.count;
    core->inputs.count -= state_count;
    Value **state = ARENA_ARRAY(scratch, Value *, state_count);
    for (int i = 0; i < state_count; i++)
        state[i] = core->inputs.items[core->inputs.count + i];
    for (int i = 0; i < probe->values.count; i++) {
        Value *value = values[probe->values.items[i]->index];
        value_replace(value, graph_add_input(core, value->name, &value->tensor));
    }
    for (int i = 0; i < state_count; i++)
        VECTOR_PUSH(core->arena, &core->inputs, state[i]);
}

static void insert_probe(const void *context, Graph *core) {
    const Probe *probe = context;
    Arena *scratch = arena_child(core->arena);
    Value **values = values_by_index(scratch, core);
    if (probe->substitutes)
        add_substitutes(scratch, core, probe, values);
    int first_state = graph_visible_output_count(core);
    int count = core->outputs.count;
    const GraphOutput *former = arena_copy(scratch, core->outputs.items, count * sizeof(GraphOutput));
    graph_clear_outputs(core);
    for (int i = 0; i < probe->values.count; i++) {
        Value *value = values[probe->values.items[i]->index];
        graph_add_output(core, value->name, value);
    }
    for (int i = first_state; i < count; i++)
        graph_add_output(core, former[i].name, former[i].value);
    arena_destroy(scratch);
}

static Error *open_session(Arena *arena, const Subject *subject, const Probe *probe, Session **out_session) {
    Options options = *subject->options;
    if (probe) {
        options.editor = (CoreEditor){insert_probe, probe};
        options.warnings = (Warnings){0}; // the plain run has given them
    }
    return model_open_session(arena, subject->model, &options, subject->host, out_session);
}

static Error *feed_and_run(Session *session, const Side *side, const Probe *probe) {
    const Graph *graph = side->outline.graph;
    int count = graph_visible_input_count(graph);
    for (int i = 0; i < count; i++)
        TRY(session_set_input(session, graph->inputs.items[i]->name, &(rabbet_tensor){{side->inputs[i]}}));
    // These have no names of their own, and have the shapes that an earlier run gave.
    for (int i = 0; probe && probe->substitutes && i < probe->values.count; i++)
        session->inputs[count + i] = (Datum){probe->substitutes[i], session_host(session)};
    return session_run(session);
}

Error *side_run(Arena *arena, const Side *side, const Probe *probe, const Tensor **out_results) {
    Session *session = NULL;
    TRY(open_session(arena, &side->subject, probe, &session));
    TRY(model_error(side->subject.model, feed_and_run(session, side, probe)));
    int count = graph_visible_output_count(program_graph(session->program));
    Tensor *results = ARENA_ARRAY(arena, Tensor, count);
    for (int i = 0; i < count; i++)
        results[i] = session->outputs[i].datum.tensor;
    *out_results = results;
    return NULL;
}
