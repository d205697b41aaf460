// What a kind of step is written against. Each lives in a file of steps/, and is a row of steps/kinds.h.
//
// `compile` runs once: it claims the nodes that it fuses, and packs weights. `plan` runs for each set of
// shapes: it fills in a job's struct, and names the function that will run it. A job holds plain pointers
// to its operands. The step binds them while planning, and the engine fills them in before each run:
//
//     Relu *job = ARENA_NEW(planner->arena, Relu);
//     plan_read(planner, &job->from, input);
//     plan_write(planner, &job->to, output);
//     plan_tasks(planner, "relu", job->tasks, run_relu, job);
//
// From the bindings the engine learns how long each buffer lives, and lays them out in its scratch.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/split.h"
#include "ops/op.h"

typedef struct Compiler {
    Arena *arena; // lasts as long as the engine
    const Kernels *kernels;
    int threads;
    Arena *scratch; // lasts while one step is compiled
    Map shared;     // for steps to keep what others can use again, such as packed weights
    rabbet_precision precision;
    bool uses_precision; // a step has made use of it
} Compiler;

typedef struct Planner {
    Arena *arena; // lasts as long as the plan
    const Kernels *kernels;
    int threads;
    const Tensor *tensors;
} Planner;

typedef struct StepKind {
    // Whether a step of this kind can begin at the node, whatever its open dimensions turn out to be. A
    // kind that knows the op but refuses the node says why.
    bool (*supports)(const Node *node, const char **out_reason);
    // The node is claimed already. Returns what `plan` needs. Without this function, that is the node.
    const void *(*compile)(Compiler *compiler, const Node *node);
    // Not called if every result that leaves the step is empty.
    void (*plan)(Planner *planner, const void *compiled);
    // Optional: whether to take a node that it supports, rather than leave it to a later kind that does too.
    bool (*pays)(const Compiler *compiler, const Node *node);
} StepKind;

// For `supports`: return step_refuse(out_reason, "its weights are not constant").
static inline bool step_refuse(const char **out_reason, const char *reason) {
    *out_reason = reason;
    return false;
}

// ---- Compiling ----

// Whether the node is in the segment, and no step has it yet. False for NULL.
bool compile_can_claim(const Compiler *compiler, const Node *node);
// Whether one node alone reads the value, once, so that it need not reach memory if the two are fused.
bool compile_is_private(const Compiler *compiler, const Value *value);
// That reader, if the value is private and the reader can be claimed; otherwise NULL.
const Node *compile_follower(const Compiler *compiler, const Value *value);
// Adds a node to the step being compiled, which will run after everything that its nodes read. No path may
// leave the step and come back: that holds if the values between its nodes are private.
void compile_claim(Compiler *compiler, const Node *node);
// Says that one reading of a value is not needed, since the step reads what its producer reads. Once no
// reading is, it is not computed.
void compile_bypass(Compiler *compiler, const Value *value);

typedef struct Packed {
    void *data;     // aligned to a cache line, and lasting as long as the engine
    bool is_filled; // it lies in an engine file, and is read-only
} Packed;

// Memory for packed weights. Unless it is filled, the step reads the weights and fills it before its
// `compile` returns. The contents hold no pointer, and must follow from the weights (NULL where omitted), the
// instruction set and `layout`, which spells out every other choice.
Packed compile_packed(Compiler *compiler, ValueList weights, size_t bytes, const char *layout);
// The tensor of a constant, or of quantized weights, for the step to pack; see ops/weights.h.
const Tensor *compile_read_weights(Compiler *compiler, const Value *weights);
// Says that the step has packed the weights, and will not read them again.
void compile_release_weights(Compiler *compiler, const Value *weights);
// An aligned copy of float32 weights, with a single element repeated to make up the count.
float *compile_floats(Compiler *compiler, const Value *weights, int64_t count);

// ---- Planning. `pointer` is the address of a pointer that lasts as long as the plan. ----

// With the shape that it has in this plan, and its data if that is known already.
static inline const Tensor *plan_tensor(const Planner *planner, const Value *value) {
    return &planner->tensors[value->index];
}

static inline const Shape *plan_shape(const Planner *planner, const Value *value) {
    return &plan_tensor(planner, value)->shape;
}

// Any operand, aligned for its type: a constant that is not gets copied.
void plan_read(Planner *planner, void *pointer, const Value *value);
// For kernels that take any alignment. Nothing is copied.
void plan_read_unaligned(Planner *planner, void *pointer, const Value *value);
void plan_write(Planner *planner, void *pointer, const Value *value);
// Lets a result take the memory of an operand of its size, if the step binds that memory only once and no
// later step needs it. The first offer that can be taken is.
void plan_offer_in_place(Planner *planner, const Value *result, const Value *operand);
// Makes a result a stretch of an operand's memory, at no cost.
void plan_view(Planner *planner, const Value *result, const Value *operand, size_t byte_offset);
// Makes a result some aligned data that lasts as long as the engine.
void plan_constant(Planner *planner, const Value *result, const void *data);
// Memory for this step alone, aligned to a cache line. Its jobs may share it by plan_same_memory.
void plan_scratch(Planner *planner, void *pointer, size_t bytes);
// Binds a second pointer to wherever one that this step has bound will point.
void plan_same_memory(Planner *planner, void *pointer, const void *bound_pointer);

typedef struct WorkerScratch {
    char *memory;
    size_t stride;
} WorkerScratch;

// So many bytes for each thread.
void plan_worker_scratch(Planner *planner, WorkerScratch *scratch, size_t bytes);

static inline void *worker_scratch(const WorkerScratch *scratch, int worker) {
    return scratch->memory + worker * scratch->stride;
}

// Adds a job of so many tasks; see split.h. A step's jobs run in order, and profiles use the first's name.
void plan_tasks(Planner *planner, const char *name, int64_t count, PoolTask task, void *job);
// Adds a job that can fail, or that uses the pool in its own way. The engine names the node in an error.
void plan_call(Planner *planner, const char *name, Error *(*run)(void *job, Pool *pool), void *job);
