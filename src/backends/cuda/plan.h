// What the back end keeps, from the program down to one launch.
//
// An engine is only its segment. A plan is a list of steps for one set of shapes; a step has one or more
// methods, of which the first run keeps the fastest. That run also compiles the kernels and uploads the
// weights, which every plan of the program shares. Later runs replay a recording.
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "device/library.h"
#include "nodes.h"
#include "tensor.h"

// The arenas of streams and plans hang under this one, and the lock guards them all. A run that has
// nothing to prepare does not take it.
typedef struct Context {
    Arena *arena;
    pthread_mutex_t lock;
    Device device;
    DType working_type; // of float32 values
    int threads;
    size_t library_workspace;
    const char *cache_folder;     // or NULL
    const char *preferred_method; // or NULL
    Map kernels;                  // by source
    Map weights;                  // device memory, by how it was made
    Map choices;                  // of a method, by the step's key
} Context;

typedef struct Stream {
    Arena *arena;
    Context *context;
    Queue *queue;
} Stream;

typedef struct Kernel {
    const char *source;
    Function *function; // NULL until it is needed
} Kernel;

// An argument that is an address.
typedef struct Binding {
    int slot;
    Buffer *buffer;
    int64_t byte_offset;
} Binding;

// Of a kernel of ours, or else of a library's.
typedef struct Launch {
    VECTOR(int64_t) arguments;
    VECTOR(Binding) bindings;
    Kernel *kernel;
    Grid grid;
    const Problem *problem;
    Offer *offer;
} Launch;

typedef struct Method {
    const char *name; // a literal
    Launch *launches[2];
    int variant; // of the library's offer
    bool is_last_resort;
} Method;

typedef VECTOR(Method) Methods;

typedef struct Step {
    Methods methods;
    const Method *chosen;
    const char *key; // the same for steps that do the same work
    VECTOR(const Node *) nodes;
} Step;

// A recording holds addresses, so there is one for each set of them that keeps coming back.
typedef struct Replay {
    void **addresses; // the boundary's, and the scratch's
    Recording *recording;
} Replay;

enum { REPLAYS_PER_PLAN = 8 };

typedef struct Plan {
    Arena *arena;
    Stream *stream;
    const rabbet_segment *segment;
    VECTOR(Step) steps;
    VECTOR(Buffer *) boundary; // inputs, and then outputs
    size_t scratch_bytes;
    uint8_t *scratch;
    Map offers; // by problem
    bool is_prepared;
    Replay replays[REPLAYS_PER_PLAN];
    unsigned replay_count;
} Plan;

// Calls `body` under the lock, with the device current and the arenas usable.
Error *context_enter(Context *context, Error *(*body)(void *argument), void *argument);
// Device memory that goes with the arena.
Error *allocate_in(Arena *arena, size_t bytes, void **out_memory);

// At the addresses of the run in progress.
Error *launch_run(const Plan *plan, Launch *launch, int variant);
Error *method_run(const Plan *plan, const Method *method);
// The seconds that it takes as part of a recording. Any step can be run again, since none works in place.
Error *method_time(const Plan *plan, const Method *method, double *out_seconds);
