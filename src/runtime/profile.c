#include "runtime/profile.h"

typedef VECTOR(const Node *) Sources;

static void add_sources(Arena *arena, Sources *sources, const Node *node) {
    for (int i = 0; i < node->sources.count; i++) {
        int known = 0;
        while (known < sources->count && sources->items[known] != node->sources.items[i])
            known++;
        if (known == sources->count)
            VECTOR_PUSH(arena, sources, node->sources.items[i]);
    }
}

// The timing arrives with core nodes, and has just ended.
static void report(Session *session, rabbet_timing timing) {
    Profiler *profiler = &session->profiler;
    timing.start_seconds = clock_seconds() - timing.seconds - profiler->run_start;
    arena_reset(profiler->scratch);
    Sources sources = {0};
    for (int i = 0; i < timing.node_count; i++)
        add_sources(profiler->scratch, &sources, timing.nodes[i]);
    timing.nodes = sources.items;
    timing.node_count = sources.count;
    profiler->report(profiler->context, &timing);
}

void profile_kernel(Session *session, const OpCall *call, double start) {
    if (!session->profiler.report)
        return;
    double seconds = clock_seconds() - start;
    report(session, (rabbet_timing){"portable", call->node->op_name, &call->node, 1, .seconds = seconds,
                                    .flops = op_flops(call)});
}

void profile_copy(Session *session, const Device *device, double start) {
    if (session->profiler.report)
        report(session, (rabbet_timing){device->table->name, "copy", .seconds = clock_seconds() - start});
}

typedef struct EngineReport {
    Session *session;
    rabbet_timing timing;
} EngineReport;

static Error *send_engine_report(void *context) {
    const EngineReport *engine_report = context;
    report(engine_report->session, engine_report->timing);
    return NULL;
}

static void report_engine_kernel(const rabbet_call *call, const char *kernel, const Node *const *nodes,
                                 int node_count, double seconds) {
    EngineCall *engine_call = (EngineCall *)call;
    const Frame *frame = engine_call->frame;
    rabbet_timing timing = {engine_call->step->backend->table->name, kernel, nodes, node_count,
                            .seconds = seconds};
    for (int i = 0; i < node_count; i++)
        timing.flops += engine_call->plan->flops[frame->routine->nodes[nodes[i]->index].place];
    engine_call->has_reported = true;
    // Running out of memory must not unwind through the back end. It costs only this line of the profile.
    error_free(
        arena_protect(frame->session->arena, send_engine_report, &(EngineReport){frame->session, timing}));
}

Error *profile_engine(EngineCall *call, void *engine_plan) {
    const Step *step = call->step;
    const rabbet_backend *table = step->backend->table;
    call->call.report = report_engine_kernel;
    double start = clock_seconds();
    TRY(table->run(engine_plan, &call->call));
    if (call->has_reported)
        return NULL;
    if (table->synchronize)
        TRY(table->synchronize(call->frame->session->streams[step->backend->index]));
    report_engine_kernel(&call->call, "engine", step->segment.nodes, step->segment.node_count,
                         clock_seconds() - start);
    return NULL;
}
