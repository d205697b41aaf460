#include "runtime/state.h"

rabbet_error *rabbet_session_create(rabbet_program *program, rabbet_session **out_session) {
    return session_create(program, out_session);
}

void rabbet_session_free(rabbet_session *session) {
    session_destroy(session);
}

rabbet_error *rabbet_session_set_input(rabbet_session *session, const char *name,
                                       const rabbet_tensor *tensor) {
    return session_set_input(session, name, tensor);
}

rabbet_error *rabbet_session_set_output(rabbet_session *session, const char *name, rabbet_tensor *tensor) {
    return session_set_output(session, name, tensor);
}

rabbet_error *rabbet_session_run(rabbet_session *session) {
    return session_run(session);
}

const rabbet_tensor *rabbet_session_output(const rabbet_session *session, int index) {
    bool exists = index >= 0 && index < graph_visible_output_count(program_graph(session->program));
    return exists && session->has_outputs ? &session->outputs[index] : NULL;
}

rabbet_error *rabbet_session_carry(rabbet_session *session, const char *output, const char *input) {
    return session_carry(session, output, input);
}

void rabbet_session_reset(rabbet_session *session) {
    state_reset(session);
}

void rabbet_session_cancel(rabbet_session *session) {
    atomic_store(&session->is_cancelled, true);
}

void rabbet_session_set_profiler(rabbet_session *session,
                                 void (*profiler)(void *context, const rabbet_timing *timing),
                                 void *context) {
    session->profiler.report = profiler;
    session->profiler.context = context;
}
