#include "runtime/session.h"

#include "base/clock.h"
#include "base/text.h"
#include "runtime/execute.h"

enum { NAMES_IN_A_MESSAGE = 12 };

static void release_program(void *program) {
    program_release(program);
}

static Error *open_stream(Session *session, const Backend *backend) {
    const rabbet_backend *table = backend->table;
    void **stream = &session->streams[backend->index];
    if (table->create_stream) {
        TRY(error_context(table->create_stream(backend->context, stream), "the %s back end", table->name));
        arena_defer(session->arena, table->destroy_stream, *stream);
    }
    if (backend_device(backend) != HOST)
        session->devices[backend_device(backend)] = (Device){session->arena, table, *stream};
    return NULL;
}

static Frame create_frame(Session *session, const Routine *routine) {
    const Graph *graph = routine->graph;
    Frame frame = {
        .session = session,
        .routine = routine,
        .data = ARENA_ARRAY(session->arena, Datum, graph->value_count),
        .shapes = ARENA_ARRAY(session->arena, Tensor, graph->value_count),
        .caches = ARENA_ARRAY(session->arena, PlanCache, routine->stage_count),
        .results = ARENA_ARRAY(session->arena, Datum, graph->outputs.count),
    };
    for (int i = 0; i < graph->constants.count; i++) {
        const Value *constant = graph->constants.items[i];
        frame.shapes[constant->index] = constant->tensor;
        frame.data[constant->index] = (Datum){constant->tensor, session_host(session)};
    }
    return frame;
}

typedef struct Creation {
    Arena *arena;
    Program *program;
    Session *session;
} Creation;

static Error *create(void *context) {
    Creation *creation = context;
    Arena *arena = creation->arena;
    Program *program = creation->program;
    arena_defer(arena, release_program, program_retain(program));
    Session *session = creation->session = ARENA_NEW(arena, Session);
    session->arena = arena;
    session->program = program;
    session->scratch = arena_child(arena);
    session->profiler.scratch = arena_child(arena);
    session->devices[HOST].arena = arena;
    for (int i = 0; i < program->backend_count; i++)
        TRY(open_stream(session, &program->backends[i]));

    session->frames = ARENA_ARRAY(arena, Frame, program->routines.count);
    for (int i = 0; i < program->routines.count; i++)
        session->frames[i] = create_frame(session, program->routines.items[i]);
    const Graph *graph = program_graph(program);
    session->inputs = ARENA_ARRAY(arena, Datum, graph->inputs.count);
    session->destinations = ARENA_ARRAY(arena, Datum, graph->outputs.count);
    session->outputs = ARENA_ARRAY(arena, rabbet_tensor, graph->outputs.count);
    return NULL;
}

Error *session_create(Program *program, Session **out_session) {
    Creation creation = {arena_create(), program};
    TRY(arena_initialize(creation.arena, create, &creation));
    *out_session = creation.session;
    return NULL;
}

void session_destroy(Session *session) {
    if (session)
        arena_destroy(session->arena);
}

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

// An output of this session that comes back as an input keeps its buffer alive.
static Datum borrow(Session *session, const rabbet_tensor *tensor) {
    const Buffer *buffer = tensor->datum.buffer;
    if (buffer && buffer->device == session_host(session))
        return datum_share(&tensor->datum);
    return (Datum){tensor->datum.tensor, session_host(session)};
}

Error *session_set_input(Session *session, const char *name, const rabbet_tensor *tensor) {
    const Graph *graph = program_graph(session->program);
    for (int i = 0; i < graph->inputs.count; i++) {
        if (!text_equal(graph->inputs.items[i]->name, name))
            continue;
        TRY(error_context(check_fit(&graph->inputs.items[i]->tensor, &tensor->datum.tensor), "input '%s'",
                          name));
        Datum input = borrow(session, tensor);
        datum_release(&session->inputs[i]);
        session->inputs[i] = input;
        return NULL;
    }
    return arena_protect(session->arena, explain_wrong_name, &(WrongName){session, name, true});
}

Error *session_set_output(Session *session, const char *name, const rabbet_tensor *tensor) {
    const Graph *graph = program_graph(session->program);
    for (int i = 0; i < graph->outputs.count; i++) {
        if (!text_equal(graph->outputs.items[i].name, name))
            continue;
        const Tensor *expected = &graph->outputs.items[i].value->tensor;
        if (tensor)
            TRY(error_context(check_fit(expected, &tensor->datum.tensor), "output '%s'", name));
        session->destinations[i] = tensor ? (Datum){tensor->datum.tensor, session_host(session)} : (Datum){0};
        return NULL;
    }
    return arena_protect(session->arena, explain_wrong_name, &(WrongName){session, name, false});
}

// Brings a result to where the caller will look for it.
static Error *deliver(Session *session, int index, Datum *result) {
    Datum *output = &session->outputs[index].datum;
    *output = session->destinations[index];
    if (output->device) {
        TRY(check_fit(&result->tensor, &output->tensor));
    } else if (result->device == session_host(session)) {
        *output = datum_share(result);
        return NULL;
    } else {
        output->tensor = result->tensor;
        TRY(datum_allocate(output, session_host(session)));
    }
    return device_copy(output->device, output->tensor.data, result->device, result->tensor.data,
                       tensor_bytes(&result->tensor));
}

static Error *run(void *context) {
    Session *session = context;
    Frame *frame = &session->frames[0];
    const Graph *graph = frame->routine->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        REQUIRE(session->inputs[i].device, "input '%s' has not been given", input->name);
        frame->data[input->index] = datum_share(&session->inputs[i]);
    }
    TRY(frame_run(frame));
    for (int i = 0; i < graph->outputs.count; i++) {
        TRY(error_context(deliver(session, i, &frame->results[i]), "output '%s'",
                          graph->outputs.items[i].name));
        datum_release(&frame->results[i]);
    }
    return NULL;
}

// Even after a failure, a device may still be using the caller's memory.
static Error *wait_for_devices(Session *session, Error *error) {
    for (int i = HOST + 1; i < MAX_DEVICES; i++) {
        const Device *device = &session->devices[i];
        Error *late = device->table ? device->table->synchronize(device->stream) : NULL;
        if (error)
            error_free(late);
        else
            error = late;
    }
    return error;
}

// A run that stops half way leaves buffers counted by values that nobody will release.
static void recover(Session *session) {
    for (int i = 0; i < MAX_DEVICES; i++)
        device_reclaim_buffers(&session->devices[i]);
    for (int i = 0; i < program_graph(session->program)->inputs.count; i++)
        datum_share(&session->inputs[i]);
}

Error *session_run(Session *session) {
    for (int i = 0; session->has_outputs && i < program_graph(session->program)->outputs.count; i++)
        datum_release(&session->outputs[i].datum);
    atomic_store(&session->is_cancelled, false);
    pool_revive(session->program->pool);
    if (session->profiler.report)
        session->profiler.run_start = clock_seconds();
    Error *error = wait_for_devices(session, arena_protect(session->arena, run, session));
    session->has_outputs = !error;
    if (error)
        recover(session);
    return error;
}
