// A session: everything that changes while a program runs. It belongs to one stream of calls.
#pragma once

#include "runtime/memory.h"

enum { PLANS_PER_STAGE = 16, NOT_CARRIED = -1 };

typedef struct Plan Plan;
typedef struct rabbet_session Session;

// The most recently used first.
typedef struct PlanCache {
    Plan *plans[PLANS_PER_STAGE];
    int count;
} PlanCache;

// A routine's values in one session. Nothing recurses, so each routine needs only one.
typedef struct Frame {
    Session *session;
    const Routine *routine;
    Datum *data;       // by value index
    Tensor *shapes;    // by value index, for planning: these have only the contents that a plan may rely on
    PlanCache *caches; // by stage
    Datum *results;    // the graph's outputs, which the caller takes over
} Frame;

// The public tensor handle.
struct rabbet_tensor {
    Datum datum;                     // its device is NULL unless it is a session's output
    int device_type;                 // DLPack's, for memory that is not the host's; otherwise 0
    struct DLManagedTensor *managed; // what it came from, or NULL
    Arena *arena;                    // holds the handle; NULL if a session does
};

typedef struct Profiler {
    void (*report)(void *context, const rabbet_timing *timing);
    void *context;
    double run_start;
    Arena *scratch;
} Profiler;

struct rabbet_session {
    Arena *arena;   // a root, which holds the session itself
    Arena *scratch; // lasts for one step

    // These are made anew if the session falls back to another program.
    Program *program;
    Arena *program_arena;
    void *streams[MAX_BACKENDS];
    Device devices[MAX_DEVICES];
    Frame *frames; // by routine

    Datum *inputs;       // with no device until they are set
    Datum *destinations; // for the outputs that go to the caller's memory; likewise
    int *carried_from;   // for each input, the output that it follows, or NOT_CARRIED
    rabbet_tensor *outputs;
    bool has_outputs;

    Profiler profiler;
    atomic_bool is_cancelled;
};

Error *session_create(Program *program, Session **out_session);
void session_destroy(Session *session);
Error *session_set_input(Session *session, const char *name, const rabbet_tensor *tensor);
Error *session_set_output(Session *session, const char *name, const rabbet_tensor *tensor);
Error *session_carry(Session *session, const char *output, const char *input);
Error *session_run(Session *session);

static inline Device *session_host(Session *session) {
    return &session->devices[HOST];
}
