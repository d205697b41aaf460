#include "runtime/session.h"

#include "base/clock.h"
#include "runtime/execute.h"
#include "runtime/lists.h"
#include "runtime/state.h"

static Error *open_stream(Session *session, const Backend *backend) {
    const rabbet_backend *table = backend->table;
    void **stream = &session->streams[backend->index];
    if (table->create_stream) {
        TRY(error_context(table->create_stream(backend->context, stream), "the %s back end", table->name));
        arena_defer(session->program_arena, table->destroy_stream, *stream);
    }
    if (backend_device(backend) != HOST)
        session->devices[backend_device(backend)] =
            (Device){session->program_arena, table, *stream, session->program->workspace_limit};
    return NULL;
}

static Frame create_frame(Session *session, const Routine *routine) {
    const Graph *graph = routine->graph;
    Frame frame = {
        .session = session,
        .routine = routine,
        .data = ARENA_ARRAY(session->program_arena, Datum, graph->value_count),
        .shapes = ARENA_ARRAY(session->program_arena, Tensor, graph->value_count),
        .caches = ARENA_ARRAY(session->program_arena, PlanCache, routine->stage_count),
        .results = ARENA_ARRAY(session->program_arena, Datum, graph->outputs.count),
    };
    for (int i = 0; i < graph->constants.count; i++) {
        const Value *constant = graph->constants.items[i];
        frame.shapes[constant->index] = constant->tensor;
        frame.data[constant->index] = (Datum){constant->tensor, session_host(session)};
    }
    return frame;
}

// Sets the session up for its program, which stays alive until the session ends.
static Error *attach(void *context) {
    Session *session = context;
    Program *program = session->program;
    memset(session->streams, 0, sizeof session->streams);
    session->frames = NULL;
    arena_reset(session->program_arena);
    memset(&session->devices[HOST + 1], 0, (MAX_DEVICES - 1) * sizeof(Device));
    for (int i = 0; i < program->backend_count; i++)
        TRY(open_stream(session, &program->backends[i]));
    Frame *frames = ARENA_ARRAY(session->program_arena, Frame, program->routines.count);
    for (int i = 0; i < program->routines.count; i++)
        frames[i] = create_frame(session, program->routines.items[i]);
    session->frames = frames;
    return NULL;
}

static bool is_on_host(const Datum *data, int count) {
    for (int i = 0; i < count; i++) {
        if (data[i].device && data[i].device->table)
            return false;
    }
    return true;
}

// The caller's tensors on a device cannot be reached without that device.
static bool can_fall_back(const Session *session, const Error *error) {
    const Graph *graph = program_graph(session->program);
    return is_device_failure(error) && !arena_met_limit(session->arena) && session->program->fallback.find &&
           is_on_host(session->inputs, graph->inputs.count) &&
           is_on_host(session->destinations, graph->outputs.count);
}

static Error *fall_back(Session *session, Error *cause) {
    const Fallback *fallback = &session->program->fallback;
    TRY(fallback->find(fallback->context, cause, &session->program));
    return arena_protect(session->arena, attach, session);
}

typedef struct Creation {
    Arena *arena;
    Program *program;
    Session *session;
} Creation;

static Error *create(void *context) {
    Creation *creation = context;
    Arena *arena = creation->arena;
    arena_set_limit(arena, creation->program->memory_limit);
    program_adopt(arena, program_retain(creation->program));
    Session *session = creation->session = ARENA_NEW(arena, Session);
    session->arena = arena;
    session->scratch = arena_child(arena);
    session->program = creation->program;
    session->program_arena = arena_child(arena);
    session->profiler.scratch = arena_child(arena);
    session->devices[HOST] = (Device){arena, .workspace_limit = SIZE_MAX};
    const Graph *graph = program_graph(session->program);
    session->inputs = ARENA_ARRAY(arena, Datum, graph->inputs.count);
    session->destinations = ARENA_ARRAY(arena, Datum, graph->outputs.count);
    session->outputs = ARENA_ARRAY(arena, rabbet_tensor, graph->outputs.count);
    state_create(session);
    Error *error = attach(session);
    return can_fall_back(session, error) ? fall_back(session, error) : error;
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

// Brings a result to where the caller will look for it.
static Error *deliver(Session *session, int index, Datum *result) {
    Datum *output = &session->outputs[index].datum;
    *output = session->destinations[index];
    list_unwrap_for_caller(result);
    if (output->device) {
        TRY(tensor_check_fit(&result->tensor, &output->tensor));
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
    if (!session->frames) // memory ran out while it was falling back
        TRY(attach(session));
    Frame *frame = &session->frames[0];
    const Graph *graph = frame->routine->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        const Datum *given = &session->inputs[i];
        TRY(state_begin(session, i));
        REQUIRE(given->device || tensor_is_optional(&input->tensor), "input '%s' has not been given",
                input->name);
        if (input->tensor.dtype == RABBET_LIST)
            TRY(list_from_caller(&input->tensor, given, session_host(session), &frame->data[input->index]));
        else
            frame->data[input->index] = datum_share(given);
    }
    TRY(frame_run(frame));
    TRY(state_check(session, frame->results));
    for (int i = 0; i < graph_visible_output_count(graph); i++)
        TRY(error_context(deliver(session, i, &frame->results[i]), "output '%s'",
                          graph->outputs.items[i].name));
    state_advance(session, frame->results);
    for (int i = 0; i < graph->outputs.count; i++)
        datum_release(&frame->results[i]);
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

static Error *try_run(Session *session) {
    Error *error = wait_for_devices(session, arena_protect(session->arena, run, session));
    session->has_outputs = !error;
    if (error)
        recover(session);
    return error;
}

// What earlier runs have left for reuse must not be what makes this one fail.
static Error *run_within_limit(Session *session) {
    Error *error = try_run(session);
    if (!error || !arena_met_limit(session->arena))
        return error;
    error_free(error);
    device_trim(session_host(session));
    arena_reset(session->scratch);
    arena_trim(session->scratch);
    return try_run(session);
}

Error *session_run(Session *session) {
    for (int i = 0; session->has_outputs && i < program_graph(session->program)->outputs.count; i++)
        datum_release(&session->outputs[i].datum);
    atomic_store(&session->is_cancelled, false);
    pool_revive(session->program->pool);
    if (session->profiler.report)
        session->profiler.run_start = clock_seconds();
    Error *error = run_within_limit(session);
    if (!can_fall_back(session, error))
        return error;
    TRY(fall_back(session, error));
    return try_run(session);
}
