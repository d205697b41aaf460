// A program: a core graph made ready to run. It does not change once compiled, so sessions share it.
//
// A graph compiles to a routine, which is a row of stages. Within a stage every shape follows from what is
// known as it begins, so one plan covers it. A stage ends where that stops being true: at control flow, at
// an op such as NonZero, or where computed data decides a shape. Most models are one stage.
#pragma once

#include <stdatomic.h>

#include "graph/selection.h"
#include "ops/op.h"

enum {
    MAX_BACKENDS = 8,
    HOST = 0, // the device of the portable kernels, and of back ends without memory of their own
    MAX_DEVICES = MAX_BACKENDS + 1,
};

typedef struct Backend {
    const char *name; // as the user gave it
    const rabbet_backend *table;
    void *context;
    int min_segment_size;
    int index; // in the program
} Backend;

static inline int backend_device(const Backend *backend) {
    return backend && backend->table->allocate ? backend->index + 1 : HOST;
}

typedef struct Warnings {
    void (*handler)(void *context, const char *message);
    void *context;
} Warnings;

// Reports the error as a warning, and frees it.
void warning_report(const Warnings *warnings, Error *error);

typedef enum StepKind {
    STEP_ENGINE,
    STEP_KERNEL,
    STEP_VIEW,
    // These two come last in their stage, and are not planned.
    STEP_DATA_DEPENDENT,
    STEP_CONTROL_FLOW,
} StepKind;

typedef struct Routine Routine;

typedef struct Step {
    StepKind kind;
    int position; // counts the steps of the whole routine
    ValueList inputs;
    ValueList outputs;
    ValueVector last_uses; // the values that nothing needs afterwards

    const Node *node;   // of any step but an engine
    const char *reason; // why no back end took it
    Routine **bodies;   // one for each of the node's regions

    const Backend *backend;
    rabbet_segment segment;
    void *engine;
} Step;

// A value from outside a stage that its plan depends on.
typedef struct StageKey {
    const Value *value;
    bool by_contents; // and not by shape alone
} StageKey;

typedef struct Stage {
    NodeVector nodes; // those whose shapes the plan works out, in order
    VECTOR(StageKey) keys;
    ValueVector planned_values;
    VECTOR(Step) steps;
    ValueVector last_uses;
} Stage;

typedef struct NodeRole {
    int stage;
    int place;       // among its stage's nodes
    bool is_planned; // it is arithmetic on shapes: the plan evaluates it, and no step does
} NodeRole;

typedef struct ValueRole {
    const Value *owner; // whose memory it is: itself, unless it is a view
    // Of an owner:
    int last_position; // of the last step that needs the memory
    bool is_pooled;    // it outlives the planned steps of its stage, so it cannot lie in the workspace
} ValueRole;

struct Routine {
    Graph *graph;
    int index; // in the program
    Stage *stages;
    int stage_count;
    NodeRole *nodes;   // by node index
    ValueRole *values; // by value index
};

typedef struct rabbet_program Program;

// What takes over when a device fails.
typedef struct Fallback {
    // Lends out the same model compiled for the host, and consumes `cause`. NULL if there is no fallback.
    Error *(*find)(void *context, Error *cause, Program **out_program);
    void *context;
} Fallback;

static inline bool is_device_failure(const Error *error) {
    return error && (error->status == RABBET_OUT_OF_MEMORY || error->status == RABBET_DEVICE_FAILED);
}

struct rabbet_program {
    Arena *arena; // a root, which holds the program itself
    atomic_int references;
    Pool *pool;
    Backend backends[MAX_BACKENDS];
    int backend_count;
    VECTOR(Routine *) routines; // the main graph's first
    Selection selection;
    NatureOf nature_of; // for the file's nodes
    size_t workspace_limit;
    size_t memory_limit; // of each session, on the host; 0 if there is none
    Fallback fallback;
};

// Partitions an optimized graph among the program's back ends, and compiles its engines.
Error *program_compile(Program *program, Graph *graph, const Warnings *warnings);

Program *program_retain(Program *program);
void program_release(Program *program);
// Hands the caller's reference to the arena.
void program_adopt(Arena *arena, Program *program);

static inline const Graph *program_graph(const Program *program) {
    return program->routines.items[0]->graph;
}
