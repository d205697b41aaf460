// Binds the caller's tensors to a session's inputs and outputs.
#include "base/text.h"
#include "runtime/execute.h"
#include "runtime/lists.h"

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
    for (int i = 0; i < (wrong->is_input ? graph->inputs.count : graph->outputs.count); i++)
        VECTOR_PUSH(scratch, &names,
                    wrong->is_input ? graph->inputs.items[i]->name : graph->outputs.items[i].name);
    return error_invalid("the model has no %s '%s'; it has %s", wrong->is_input ? "input" : "output",
                         wrong->name, text_join(scratch, &names, "'", NAMES_IN_A_MESSAGE));
}

static Error *borrow(Session *session, const Tensor *expected, const rabbet_tensor *tensor,
                     Datum *out_datum) {
    TRY((expected->dtype == RABBET_LIST ? list_check_input : check_fit)(expected, &tensor->datum.tensor));
    *out_datum = (Datum){tensor->datum.tensor, tensor->device_type ? NULL : session_host(session)};
    for (int i = HOST + 1; i < MAX_DEVICES && !out_datum->device; i++) {
        if (session->devices[i].table && session->devices[i].table->device_type == tensor->device_type)
            out_datum->device = &session->devices[i];
    }
    REQUIRE(out_datum->device, "the tensor is on a device of DLPack's type %d, which no back end here uses",
            tensor->device_type);
    return NULL;
}

Error *session_set_input(Session *session, const char *name, const rabbet_tensor *tensor) {
    const Graph *graph = program_graph(session->program);
    for (int i = 0; i < graph->inputs.count; i++) {
        if (!text_equal(graph->inputs.items[i]->name, name))
            continue;
        Datum input;
        TRY(error_context(borrow(session, &graph->inputs.items[i]->tensor, tensor, &input), "input '%s'",
                          name));
        // One of the session's own outputs that comes back as an input keeps its buffer alive.
        if (tensor->datum.device == session_host(session))
            input = datum_share(&tensor->datum);
        datum_release(&session->inputs[i]);
        session->inputs[i] = input;
        return NULL;
    }
    return arena_protect(session->arena, explain_wrong_name, &(WrongName){session, name, true});
}

Error *session_set_output(Session *session, const char *name, const rabbet_tensor *tensor) {
    const Graph *graph = program_graph(session->program);
    for (int i = 0; i < graph->outputs.count; i++) {
        const GraphOutput *output = &graph->outputs.items[i];
        if (!text_equal(output->name, name))
            continue;
        REQUIRE(!tensor || output->value->tensor.dtype != RABBET_LIST,
                "output '%s' is a list, so it cannot go to the caller's memory", name);
        Datum destination = {0};
        if (tensor)
            TRY(error_context(borrow(session, &output->value->tensor, tensor, &destination), "output '%s'",
                              name));
        session->destinations[i] = destination;
        return NULL;
    }
    return arena_protect(session->arena, explain_wrong_name, &(WrongName){session, name, false});
}
