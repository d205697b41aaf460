// Engines and plans, as compile.c and plan.c make them and run.c carries them out.
#pragma once

#include "backends/cpu/step.h"
#include "graph/store.h"

// What `open` gives a program.
typedef struct Machine {
    const Kernels *kernels;
    int threads;
    PackCache *cache;           // NULL unless an engine file is read or built
    rabbet_precision precision; // fp32 if the processor gains nothing from the one that was asked for
    bool uses_precision;        // an engine has made use of it
} Machine;

typedef struct Step {
    const StepKind *kind;
    const void *compiled;
    VECTOR(const Node *) nodes;
} Step;

// A copy of a constant that lies unaligned in its file.
typedef struct AlignedConstant {
    const Value *value;
    const void *data;
} AlignedConstant;

typedef struct Engine {
    Arena *arena;
    Machine machine;
    rabbet_segment segment;
    VECTOR(const Step *) steps; // in the order that they run
    VECTOR(AlignedConstant) aligned;
} Engine;

typedef struct Job {
    const Step *step; // NULL for the copying of an output
    const char *name;
    void *context;
    Error *(*run)(void *context, Pool *pool); // or else:
    PoolTask task;
    int64_t task_count;
} Job;

typedef enum Home { HOME_SCRATCH, HOME_INPUT, HOME_OUTPUT, HOME_CONSTANT } Home;

// A pointer in a job, and where in a call's memory it must point.
typedef struct Binding {
    void *pointer;
    Home home;
    int index; // of the input or the output
    size_t offset;
} Binding;

typedef struct Plan {
    Arena *arena;
    VECTOR(Job) jobs;
    VECTOR(Binding) bindings;
    size_t scratch_bytes;
} Plan;

bool engine_supports(const Node *node, const char **out_reason);
// These fill in an object that has its arena, and run under that arena's protection.
Error *engine_compile(Engine *engine);
void engine_plan(const Engine *engine, const Tensor *tensors, Plan *plan);
Error *engine_run(const Plan *plan, const rabbet_call *call);
