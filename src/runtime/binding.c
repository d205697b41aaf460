// Binds the caller's tensors to a session's inputs and outputs.
#include "base/text.h"
#include "runtime/lists.h"
#include "runtime/session.h"

typedef struct WrongName {
    Session *session;
    const char *name;
    bool is_input;
} WrongName;

static Error *explain_wrong_name(void *context) {
    const WrongName *wrong = context;
    const Graph *graph = program_graph(wrong->session->program);
    Arena *scratch = wrong->session->scratch;
    arena_reset(scratch);
    StringVector names = {0};
    int count = wrong->is_input ? graph_visible_input_count(graph) : graph_visible_output_count(graph);
    for (int i = 0; i < count; i++)
        VECTOR_PUSH(scratch, &names,
                    wrong->is_input ? graph->inputs.items[i]->name : graph->outputs.items[i].name);
    return error_invalid("the model has no %s '%s'; it has %s", wrong->is_input ? "input" : "output",
                         wrong->name, text_join(scratch, &names, "'", NAMES_IN_A_MESSAGE));
}

static Error *borrow(Session *session, const Tensor *expected, const rabbet_tensor *tensor,
                     Datum *out_datum) {
    TRY((expected->dtype == RABBET_LIST ? list_check_input : tensor_check_fit)(expected,
                                                                               &tensor->datum.tensor));
    *out_datum = (Datum){tensor->datum.tensor, tensor->device_type ? NULL : session_host(session)};
    for (int i = HOST + 1; i < MAX_DEVICES && !out_datum->device; i++) {
        if (session->devices[i].table && session->devices[i].table->device_type == tensor->device_type)
            out_datum->device = &session->devices[i];
    }
    REQUIRE(out_datum->device, "the tensor is on a device of DLPack's type %d, which no back end here uses",
            tensor->device_type);
    return NULL;
}

// A name comes before an alias.
static Error *find_input(Session *session, const char *name, int *out_index) {
    const Graph *graph = program_graph(session->program);
    *out_index = -1;
    for (int i = 0; i < graph_visible_input_count(graph); i++) {
        if (value_answers_to(graph->inputs.items[i], name))
            *out_index = i;
        if (text_equal(graph->inputs.items[i]->name, name))
            break;
    }
    if (*out_index >= 0)
        return NULL;
    return arena_protect(session->arena, explain_wrong_name, &(WrongName){session, name, true});
}

static Error *find_output(Session *session, const char *name, int *out_index) {
    const Graph *graph = program_graph(session->program);
    for (*out_index = 0; *out_index < graph_visible_output_count(graph); ++*out_index) {
        if (text_equal(graph->outputs.items[*out_index].name, name))
            return NULL;
    }
    return arena_protect(session->arena, explain_wrong_name, &(WrongName){session, name, false});
}

Error *session_set_input(Session *session, const char *name, const rabbet_tensor *tensor) {
    int index = 0;
    TRY(find_input(session, name, &index));
    const Tensor *expected = &program_graph(session->program)->inputs.items[index]->tensor;
    Datum input;
    TRY(error_context(borrow(session, expected, tensor, &input), "input '%s'", name));
    // One of the session's own outputs that comes back as an input keeps its buffer alive.
    if (tensor->datum.device == session_host(session))
        input = datum_share(&tensor->datum);
    datum_release(&session->inputs[index]);
    session->inputs[index] = input;
    return NULL;
}

Error *session_set_output(Session *session, const char *name, const rabbet_tensor *tensor) {
    int index = 0;
    TRY(find_output(session, name, &index));
    const Tensor *expected = &program_graph(session->program)->outputs.items[index].value->tensor;
    REQUIRE(!tensor || expected->dtype != RABBET_LIST,
            "output '%s' is a list, so it cannot go to the caller's memory", name);
    Datum destination = {0};
    if (tensor)
        TRY(error_context(borrow(session, expected, tensor, &destination), "output '%s'", name));
    session->destinations[index] = destination;
    return NULL;
}

Error *session_carry(Session *session, const char *output, const char *input) {
    int from = 0;
    int to = 0;
    TRY(find_output(session, output, &from));
    TRY(find_input(session, input, &to));
    const Graph *graph = program_graph(session->program);
    const Tensor *expected = &graph->inputs.items[to]->tensor;
    Error *error = expected->dtype == RABBET_LIST
                       ? error_unsupported("a list cannot be carried")
                       : tensor_check_fit(expected, &graph->outputs.items[from].value->tensor);
    TRY(error_context(error, "carrying '%s' to '%s'", output, input));
    session->carried_from[to] = from;
    return NULL;
}
