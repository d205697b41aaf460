#include "runtime/state.h"

void state_create(Session *session) {
    const Graph *graph = program_graph(session->program);
    session->carried_from = ARENA_ARRAY(session->arena, int, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        int pair = i - graph_visible_input_count(graph);
        session->carried_from[i] = pair < 0 ? NOT_CARRIED : graph_visible_output_count(graph) + pair;
    }
}

void state_reset(Session *session) {
    for (int i = 0; i < program_graph(session->program)->inputs.count; i++) {
        if (session->carried_from[i] == NOT_CARRIED)
            continue;
        datum_release(&session->inputs[i]);
        session->inputs[i] = (Datum){0};
    }
}

static Error *begin_with_zeros(Session *session, const Value *input, Datum *out_datum) {
    REQUIRE(value_rank(input) != RANK_UNKNOWN,
            "input '%s' is carried, but its rank is open, so it must be given for the first run",
            input->name);
    Datum zeros = {tensor_like(&input->tensor, *value_shape(input))};
    for (int axis = 0; axis < value_rank(input); axis++)
        zeros.tensor.shape.dims[axis] = dim_merge(1, zeros.tensor.shape.dims[axis]);
    TRY(datum_allocate(&zeros, session_host(session)));
    memset(zeros.tensor.data, 0, tensor_bytes(&zeros.tensor));
    *out_datum = zeros;
    return NULL;
}

Error *state_begin(Session *session, int input) {
    const Graph *graph = program_graph(session->program);
    if (session->carried_from[input] == NOT_CARRIED || session->inputs[input].device)
        return NULL;
    int pair = input - graph_visible_input_count(graph);
    if (pair < 0)
        return begin_with_zeros(session, graph->inputs.items[input], &session->inputs[input]);
    session->inputs[input] = (Datum){graph->initial_state.items[pair], session_host(session)};
    return NULL;
}

Error *state_check(const Session *session, const Datum *results) {
    const Graph *graph = program_graph(session->program);
    for (int i = 0; i < graph->inputs.count; i++) {
        int output = session->carried_from[i];
        if (output != NOT_CARRIED)
            TRY(error_context(tensor_check_fit(&graph->inputs.items[i]->tensor, &results[output].tensor),
                              "carrying '%s' to '%s'", graph->outputs.items[output].name,
                              graph->inputs.items[i]->name));
    }
    return NULL;
}

void state_advance(Session *session, const Datum *results) {
    for (int i = 0; i < program_graph(session->program)->inputs.count; i++) {
        if (session->carried_from[i] == NOT_CARRIED)
            continue;
        datum_release(&session->inputs[i]);
        session->inputs[i] = datum_share(&results[session->carried_from[i]]);
    }
}
