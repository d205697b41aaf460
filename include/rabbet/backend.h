// The interface between Rabbet and a back end.
//
// Rabbet asks a back end which nodes it takes, groups those into segments, and has it compile each
// segment to an engine, once. For each set of shapes that a session meets, the engine makes a plan; a run
// then only carries out that plan. Rabbet works out every shape, so a back end has no shape rules.
//
// Nodes are core ops, with the meaning that ONNX opset 25 gives them, and with every attribute that has
// a default filled in. Convolution, pooling and normalization also have `channels_last`: when it is 1,
// their first input and output are N...C rather than NC.... Weights keep ONNX's layout either way.
//
// A module is a shared library that exports rabbet_backend_entry. It need not link with Rabbet.
// Structs that begin with their size may gain fields at the end.
#ifndef RABBET_BACKEND_H
#define RABBET_BACKEND_H

#include <rabbet/rabbet.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RABBET_BACKEND_VERSION 1

// Connected nodes that make one engine. It and its graph outlive the engine.
//
// An operand that no node here produces is either among the inputs, or has contents that every plan knows
// (see rabbet_host.view). The latter are the constants, arithmetic on shapes, and the operands that
// decide a shape, such as a Slice's bounds.
typedef struct rabbet_segment {
    const rabbet_node *const *nodes; // producers first
    int node_count;
    const rabbet_value *const *inputs;
    int input_count;
    const rabbet_value *const *outputs;
    int output_count;
    int value_count; // every value's index is below this
} rabbet_segment;

// The shapes that a plan is for. Valid during the call of `plan`.
typedef struct rabbet_shapes rabbet_shapes;

typedef struct rabbet_view {
    rabbet_dtype dtype;
    int rank;
    const int64_t *dims;
    const void *data; // in host memory, perhaps unaligned, and outliving the plan; NULL unless known
} rabbet_view;

// A buffer that is needed from one step to another, both included.
typedef struct rabbet_lifetime {
    size_t bytes;
    int first_step;
    int last_step;
    size_t offset; // the answer: a multiple of 256
} rabbet_lifetime;

typedef struct rabbet_call rabbet_call;

// One run of an engine. Its memory is on the back end's device, and may move from one run to the next.
struct rabbet_call {
    size_t size;
    const void *const *inputs; // in the segment's order, aligned for their types
    void *const *outputs;      // likewise; they overlap nothing
    void *scratch;             // aligned to 256 bytes; its contents do not last between runs
    rabbet_pool *pool;
    // NULL unless the run is profiled. An engine that does not report its kernels is timed as a whole.
    // The kernel's name must outlive the engine.
    void (*report)(const rabbet_call *call, const char *kernel, const rabbet_node *const *nodes,
                   int node_count, double seconds);
    // A long run asks between kernels, and may return early, without an error.
    bool (*is_cancelled)(const rabbet_call *call);
};

// What Rabbet offers a back end. The accessors are those of rabbet.h.
typedef struct rabbet_host {
    size_t size;

    const char *(*node_name)(const rabbet_node *node);
    const char *(*node_op)(const rabbet_node *node);
    int (*node_input_count)(const rabbet_node *node);
    const rabbet_value *(*node_input)(const rabbet_node *node, int index);
    int (*node_output_count)(const rabbet_node *node);
    const rabbet_value *(*node_output)(const rabbet_node *node, int index);
    const int64_t *(*node_ints)(const rabbet_node *node, const char *name, int *out_count);
    const float *(*node_floats)(const rabbet_node *node, const char *name, int *out_count);
    const char *(*node_string)(const rabbet_node *node, const char *name);
    const rabbet_node *(*value_producer)(const rabbet_value *value);
    rabbet_dtype (*value_dtype)(const rabbet_value *value);
    int (*value_rank)(const rabbet_value *value);
    int64_t (*value_dim)(const rabbet_value *value, int axis);
    const void *(*value_data)(const rabbet_value *value);

    // A small number that no other value of the graph has, for side tables.
    int (*value_index)(const rabbet_value *value);
    // Any operand or result of the segment's nodes, as it is in this plan.
    rabbet_view (*view)(const rabbet_shapes *shapes, const rabbet_value *value);
    // Places buffers so that those in use together do not overlap.
    rabbet_error *(*lay_out)(rabbet_lifetime *buffers, int count, size_t *out_bytes);
    // Calls the task for each index below `count`. `worker` is below the number of threads, and no two
    // tasks that run at once have the same.
    void (*parallel_for)(rabbet_pool *pool, int64_t count,
                         void (*task)(void *context, int64_t index, int worker), void *context);
    rabbet_error *(*error)(rabbet_status status, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
} rabbet_host;

typedef struct rabbet_backend_options {
    size_t size;
    int threads;
    rabbet_precision precision; // values that enter or leave an engine keep their types
    size_t workspace_limit;     // on a device; SIZE_MAX if there is none
} rabbet_backend_options;

typedef enum rabbet_copy {
    RABBET_COPY_TO_DEVICE = 1,
    RABBET_COPY_TO_HOST = 2,
    RABBET_COPY_ON_DEVICE = 3,
} rabbet_copy;

// A context serves one program, and a stream one session. Calls with different streams may come at once,
// so contexts and engines must not change after `compile`, or must lock. Objects are destroyed in the
// order plan, stream, engine, context.
typedef struct rabbet_backend {
    size_t size;
    int version; // RABBET_BACKEND_VERSION
    const char *name;
    bool wants_channels_last;
    unsigned precisions; // a bit, 1 << precision, for each that it has besides fp32
    int device_type;     // DLPack's number for its kind of memory, or 0

    // Optional; without them the context is NULL.
    rabbet_error *(*open)(const rabbet_backend_options *options, void **out_context);
    void (*close)(void *context);

    // Says no with a reason, a string that outlives the context. Types are known here; ranks and
    // dimensions may be open, and the answer holds for whatever they turn out to be.
    bool (*supports)(void *context, const rabbet_node *node, const char **out_reason);
    // If this fails, Rabbet warns and offers the nodes to the next back end. RABBET_OUT_OF_MEMORY or
    // RABBET_DEVICE_FAILED, here or later, makes it give up the device altogether.
    rabbet_error *(*compile)(void *context, const rabbet_segment *segment, void **out_engine);
    void (*destroy_engine)(void *engine);

    // Optional; without them the stream is NULL.
    rabbet_error *(*create_stream)(void *context, void **out_stream);
    void (*destroy_stream)(void *stream);

    // Any tensor may be empty. A plan belongs to its stream, and may change as it runs.
    rabbet_error *(*plan)(void *engine, void *stream, const rabbet_shapes *shapes, void **out_plan,
                          size_t *out_scratch_bytes);
    void (*destroy_plan)(void *plan);
    rabbet_error *(*run)(void *plan, const rabbet_call *call);

    // For a device with memory of its own; all NULL for one that uses the host's. `run` and `copy` may
    // return before their work is done, provided that a stream does its work in order, and that `copy`
    // has finished with the host's memory. Memory is aligned to 256 bytes, and Rabbet adds offsets to it.
    rabbet_error *(*allocate)(void *stream, size_t bytes, void **out_memory);
    void (*free)(void *stream, void *memory);
    rabbet_error *(*copy)(void *stream, rabbet_copy direction, void *to, const void *from, size_t bytes);
    rabbet_error *(*synchronize)(void *stream);
} rabbet_backend;

// The host's table, and the one returned, last as long as the module is loaded.
RABBET_API const rabbet_backend *rabbet_backend_entry(const rabbet_host *host);

#ifdef __cplusplus
}
#endif

#endif
