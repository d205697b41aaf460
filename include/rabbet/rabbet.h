// Rabbet's public API: open a model, compile it to a program, run the program in a session.
//
// Errors. A function that can fail returns NULL, or an error that the caller frees. Its `out_`
// parameters are written only on success.
//
// Ownership. What `_create`, `_open` and `_compile` make, the matching `_free` releases, in any order:
// a program keeps its model alive, and a session its program. `_free` accepts NULL. A const pointer that
// a function returns is borrowed from the handle that it came from. Strings are UTF-8, and are copied.
//
// Threads. Models, programs and pools may be used from many threads at once. Options, tensors and
// sessions belong to one thread at a time.
#ifndef RABBET_RABBET_H
#define RABBET_RABBET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RABBET_API __attribute__((visibility("default")))

typedef struct rabbet_error rabbet_error;
typedef struct rabbet_tensor rabbet_tensor;
typedef struct rabbet_pool rabbet_pool;
typedef struct rabbet_options rabbet_options;
typedef struct rabbet_model rabbet_model;
typedef struct rabbet_partition rabbet_partition;
typedef struct rabbet_program rabbet_program;
typedef struct rabbet_session rabbet_session;
typedef struct rabbet_comparison rabbet_comparison;
typedef struct rabbet_graph rabbet_graph;
typedef struct rabbet_node rabbet_node;
typedef struct rabbet_value rabbet_value;

RABBET_API const char *rabbet_version(void);

// The instruction set that CPU engines use: "avx512", "avx2", "neon" or "scalar".
// The environment variable RABBET_ISA caps it.
RABBET_API const char *rabbet_isa(void);

// ---- Errors ----

typedef enum rabbet_status {
    RABBET_INVALID = 1,     // the model, an input or an option is wrong
    RABBET_UNSUPPORTED = 2, // it is right, but Rabbet cannot do it
    RABBET_IO_FAILED = 3,
    RABBET_OUT_OF_MEMORY = 4,
    RABBET_CANCELLED = 5,
    RABBET_DEVICE_FAILED = 6,
    RABBET_INTERNAL = 7, // a fault in Rabbet
} rabbet_status;

RABBET_API rabbet_status rabbet_error_status(const rabbet_error *error);
RABBET_API const char *rabbet_error_message(const rabbet_error *error);
RABBET_API void rabbet_error_free(rabbet_error *error);

// ---- Tensors: dense and row-major ----

// Numbered as in ONNX. Types narrower than a byte are packed, the first element in the lowest bits.
typedef enum rabbet_dtype {
    RABBET_UNDEFINED = 0,
    RABBET_FLOAT32 = 1,
    RABBET_UINT8 = 2,
    RABBET_INT8 = 3,
    RABBET_UINT16 = 4,
    RABBET_INT16 = 5,
    RABBET_INT32 = 6,
    RABBET_INT64 = 7,
    RABBET_STRING = 8,
    RABBET_BOOL = 9,
    RABBET_FLOAT16 = 10,
    RABBET_FLOAT64 = 11,
    RABBET_UINT32 = 12,
    RABBET_UINT64 = 13,
    RABBET_COMPLEX64 = 14,
    RABBET_COMPLEX128 = 15,
    RABBET_BFLOAT16 = 16,
    RABBET_FLOAT8_E4M3FN = 17,
    RABBET_FLOAT8_E4M3FNUZ = 18,
    RABBET_FLOAT8_E5M2 = 19,
    RABBET_FLOAT8_E5M2FNUZ = 20,
    RABBET_UINT4 = 21,
    RABBET_INT4 = 22,
    RABBET_FLOAT4_E2M1 = 23,
    RABBET_FLOAT8_E8M0 = 24,
    RABBET_UINT2 = 25,
    RABBET_INT2 = 26,
    RABBET_LIST = 63, // a sequence or an optional of tensors, whose bytes are private
} rabbet_dtype;

// As NumPy spells it: "float32", "int64", "bool".
RABBET_API const char *rabbet_dtype_name(rabbet_dtype dtype);

// A tensor with zeroed memory of its own.
RABBET_API rabbet_error *rabbet_tensor_create(rabbet_dtype dtype, int rank, const int64_t *dims,
                                              rabbet_tensor **out_tensor);
// A tensor over the caller's memory, which is aligned for its type and outlives the tensor.
RABBET_API rabbet_error *rabbet_tensor_wrap(rabbet_dtype dtype, int rank, const int64_t *dims, void *data,
                                            rabbet_tensor **out_tensor);
// A tensor over a dense DLPack tensor, in host memory or on a back end's device. On success it takes the
// DLPack tensor over, and calls its deleter when it is freed. Work that writes the memory must have
// finished before a run begins; the run's own has finished when it returns.
struct DLManagedTensor;
RABBET_API rabbet_error *rabbet_tensor_from_dlpack(struct DLManagedTensor *managed,
                                                   rabbet_tensor **out_tensor);
// Reads a file that holds one ONNX TensorProto.
RABBET_API rabbet_error *rabbet_tensor_open(const char *path, rabbet_tensor **out_tensor);
// A copy with another element type, by the rules of ONNX's Cast.
RABBET_API rabbet_error *rabbet_tensor_convert(const rabbet_tensor *tensor, rabbet_dtype dtype,
                                               rabbet_tensor **out_tensor);
RABBET_API void rabbet_tensor_free(rabbet_tensor *tensor);

RABBET_API rabbet_dtype rabbet_tensor_dtype(const rabbet_tensor *tensor);
RABBET_API int rabbet_tensor_rank(const rabbet_tensor *tensor);
RABBET_API const int64_t *rabbet_tensor_dims(const rabbet_tensor *tensor);
RABBET_API size_t rabbet_tensor_bytes(const rabbet_tensor *tensor);
RABBET_API void *rabbet_tensor_data(const rabbet_tensor *tensor);

// ---- Lists: sequences and optionals, as tensors of the type RABBET_LIST ----
//
// An optional that has a value is given and returned as that value: a plain tensor, or a list. One that has
// none is a list of the length RABBET_ABSENT, and so is an optional input that was never set.

enum { RABBET_ABSENT = -1 };

// Copies the items, which have one type and any shapes. The length may be RABBET_ABSENT.
RABBET_API rabbet_error *rabbet_list_create(const rabbet_tensor *const *items, int64_t length,
                                            rabbet_tensor **out_list);
// 0 for a tensor that is no list.
RABBET_API int64_t rabbet_list_length(const rabbet_tensor *list);
// A tensor over the list's memory, for the caller to free. Its elements last as long as the list's.
RABBET_API rabbet_error *rabbet_list_item(const rabbet_tensor *list, int64_t index, rabbet_tensor **out_item);

// ---- Thread pools ----

// `threads` counts the caller; 0 means as many as the process may use. They start at the first need.
// A session that finds its pool busy works on its own thread.
RABBET_API rabbet_error *rabbet_pool_create(int threads, rabbet_pool **out_pool);
RABBET_API void rabbet_pool_free(rabbet_pool *pool);

// ---- Options. Where a function takes options, NULL means the defaults. ----

RABBET_API rabbet_error *rabbet_options_create(rabbet_options **out_options);
RABBET_API void rabbet_options_free(rabbet_options *options);

// Read by rabbet_model_open. Inputs and outputs may be inner values: the model is cut there, and what
// lies outside is dropped. `dtype` serves only where the model does not say; it may be RABBET_UNDEFINED.
RABBET_API rabbet_error *rabbet_options_add_input(rabbet_options *options, const char *name,
                                                  rabbet_dtype dtype);
RABBET_API rabbet_error *rabbet_options_add_output(rabbet_options *options, const char *name);
// Fixes an input's shape. A negative size leaves that dimension open.
RABBET_API rabbet_error *rabbet_options_set_shape(rabbet_options *options, const char *input, int rank,
                                                  const int64_t *dims);
// Fixes every dimension that has this name.
RABBET_API rabbet_error *rabbet_options_set_dim(rabbet_options *options, const char *name, int64_t size);
// Makes an input a constant, which can then be folded and packed like any weight. The tensor's memory is
// borrowed, and must stay as it is while the model lives; the tensor itself may be freed.
RABBET_API rabbet_error *rabbet_options_set_constant(rabbet_options *options, const char *input,
                                                     const rabbet_tensor *tensor);
// Chooses among the entry points of a TFLite file or a SavedModel. The default is "serving_default", or else
// the first.
RABBET_API rabbet_error *rabbet_options_set_signature(rabbet_options *options, const char *key);
// Copies the file and its external data into memory rather than mapping them, so that they may be rewritten
// or truncated once the model is open.
RABBET_API void rabbet_options_set_copy_files(rabbet_options *options, bool copies);

enum { RABBET_MAX_RANK = 12 };

// An input or output of an op of the user's own. An omitted input has the type RABBET_UNDEFINED.
typedef struct rabbet_operand {
    rabbet_dtype dtype;
    int rank;      // -1 if it is unknown
    int64_t *dims; // -1 where open, with room for RABBET_MAX_RANK
    void *data;    // NULL except in a run
} rabbet_operand;

// Gets the model's node, and as many operands as that has. Returns NULL, or a message that says what is
// wrong and lasts until the thread's next call. Sessions may call it from several threads at once.
typedef const char *(*rabbet_kernel_function)(void *context, const rabbet_node *node,
                                              const rabbet_operand *inputs, rabbet_operand *outputs);

// Read by rabbet_model_open. Gives an op a kernel, in place of Rabbet's if it has one. `infer` sets the
// outputs' types and shapes, as far as the inputs' are known: it is called while compiling, and again for
// each new set of shapes. NULL makes every output like the first input. `run` fills in their data.
RABBET_API rabbet_error *rabbet_options_add_kernel(rabbet_options *options, const char *domain,
                                                   const char *op, rabbet_kernel_function infer,
                                                   rabbet_kernel_function run, void *context);

// Read by rabbet_program_compile. Back ends are tried in the order added, and the portable kernels take
// what is left. A back end is "cpu" (the default), "cuda", "portable", or a module's path (see backend.h).
// If a device is missing, fails or runs out of memory, even in a run, the back ends after it take over
// with one warning. With none after it, that is an error.
RABBET_API rabbet_error *rabbet_options_add_backend(rabbet_options *options, const char *backend);

typedef enum rabbet_match {
    RABBET_MATCH_OP = 1,   // in any case, with or without its domain
    RABBET_MATCH_NODE = 2, // as rabbet_node_name gives it
} rabbet_match;

// Adds a rule to the selection, which rabbet_program_compile and rabbet_model_partition read. The nodes that
// match go only to that back end; with "portable", to no engine; and with NULL, to whichever takes them. In
// a pattern, `*` stands for any text. Of the rules that match a node, the last holds. A pattern that matches
// nothing is an error, or a warning if it is an op that the model merely lacks.
RABBET_API rabbet_error *rabbet_options_assign(rabbet_options *options, rabbet_match match,
                                               const char *pattern, const char *backend);
// For rabbet_model_partition: the fewest nodes of an engine, and the most engines of each back end in each
// graph. 0 is the default: 3 nodes with a selection and otherwise what a program has, and any number of
// engines.
RABBET_API void rabbet_options_set_engine_limits(rabbet_options *options, int min_nodes, int max_engines);

typedef enum rabbet_precision {
    RABBET_PRECISION_FP32 = 0,
    RABBET_PRECISION_FP16 = 1,
    RABBET_PRECISION_BF16 = 2,
} rabbet_precision;

// Lets engines hold float32 values in a narrower type. Inputs and outputs keep their types.
RABBET_API void rabbet_options_set_precision(rabbet_options *options, rabbet_precision precision);
// The most that a session may take on a device for inner values and scratch. 0, the default, is no limit.
RABBET_API void rabbet_options_set_workspace_limit(rabbet_options *options, size_t bytes);
// The most host memory that each session may take for its values, plans and scratch. A run that needs more
// fails with RABBET_OUT_OF_MEMORY before taking it, and the session stays usable. 0, the default, leaves only
// the machine's own limit.
RABBET_API void rabbet_options_set_memory_limit(rabbet_options *options, size_t bytes);
// The size of the program's own pool, as in rabbet_pool_create.
RABBET_API void rabbet_options_set_threads(rabbet_options *options, int threads);
// Shares a pool instead. The options and the program keep it alive.
RABBET_API void rabbet_options_set_pool(rabbet_options *options, rabbet_pool *pool);
// Warnings are dropped unless there is a handler. It may be called for as long as the program lives.
RABBET_API void rabbet_options_set_warning_handler(rabbet_options *options,
                                                   void (*handler)(void *context, const char *message),
                                                   void *context);

// Read by rabbet_model_save. Has it rewrite the model with a pass, or with "all" that make a file simpler.
// The error for any other name lists the passes.
RABBET_API rabbet_error *rabbet_options_add_pass(rabbet_options *options, const char *name);
// Has it move the model to this opset of ONNX, from 13 up.
RABBET_API rabbet_error *rabbet_options_set_opset(rabbet_options *options, int opset);
// Has it turn the inputs and outputs that are images with channels first into images with channels last.
RABBET_API void rabbet_options_set_channels_last(rabbet_options *options, bool channels_last);
// Has it write the format of this extension, such as ".rabbet", whatever the path's own is. The error for any
// other text lists the extensions.
RABBET_API rabbet_error *rabbet_options_set_extension(rabbet_options *options, const char *extension);
// Has it leave this CPU's packed weights out of an engine file, which is then smaller and slower to compile.
RABBET_API void rabbet_options_set_portable(rabbet_options *options, bool portable);

// ---- Models: a file's graph, in the file's own ops and names ----

// The content decides the format. The file is mapped, so it must not be rewritten while the model lives.
RABBET_API rabbet_error *rabbet_model_open(const char *path, const rabbet_options *options,
                                           rabbet_model **out_model);
// The bytes are copied. Such a model cannot have external data.
RABBET_API rabbet_error *rabbet_model_open_bytes(const void *bytes, size_t size,
                                                 const rabbet_options *options, rabbet_model **out_model);
RABBET_API void rabbet_model_free(rabbet_model *model);

RABBET_API const char *rabbet_model_format(const rabbet_model *model);
RABBET_API const rabbet_graph *rabbet_model_graph(const rabbet_model *model);
// Whether Rabbet knows the op of one of the model's nodes.
RABBET_API bool rabbet_model_supports(const rabbet_model *model, const rabbet_node *node);

// The extension decides the format: .onnx or its text form .textproto, .tflite, .circle, or from a TensorFlow
// model, .pb or .pbtxt. Unless the options change it, a model saved in its own format loses nothing, and may
// hold ops that Rabbet does not know. Weights that were external, or that ONNX has no room for, go to
// PATH.data. The files appear whole or not at all, and may replace the model's own.
//
// .rabbet gives an engine file: the model as rabbet_program_compile optimizes it under these options. Its
// back ends, selection, precision and workspace limit are the defaults when that file is compiled.
RABBET_API rabbet_error *rabbet_model_save(const rabbet_model *model, const char *path,
                                           const rabbet_options *options);

// ---- Quantizing ----

typedef enum rabbet_quantization_mode {
    RABBET_QUANTIZE_STATIC = 0,  // weights, and activations by their ranges on the samples
    RABBET_QUANTIZE_DYNAMIC = 1, // weights, and the inputs of products by their ranges in each run
    RABBET_QUANTIZE_WEIGHTS = 2,
} rabbet_quantization_mode;

enum {
    RABBET_PER_TENSOR = 1 << 0,     // weights have one scale, and not one for each channel
    RABBET_INTEGER_INPUTS = 1 << 1, // the float inputs take the activations' type
    RABBET_INTEGER_OUTPUTS = 1 << 2,
};

// Activations are RABBET_INT8, RABBET_UINT8 or RABBET_INT16, and weights RABBET_INT8 or RABBET_INT4.
// RABBET_UNDEFINED is the eight bits that the target's runtime likes best.
RABBET_API rabbet_error *rabbet_options_set_quantization(rabbet_options *options,
                                                         rabbet_quantization_mode mode,
                                                         rabbet_dtype activations, rabbet_dtype weights,
                                                         unsigned flags);
// How ranges are taken: "minmax", "percentile", "percentile:99.9", "entropy" or "average". By default a few
// are tried, and the one with the least error is used.
RABBET_API rabbet_error *rabbet_options_set_calibration(rabbet_options *options, const char *method);

// Gives a tensor for each of the model's inputs, in order, and may name the sample for messages. Both last
// until the next call. A sample is asked for many times, mostly in rising order, and must stay the same.
// Returns NULL, or a message that says what is wrong.
typedef const char *(*rabbet_sample_function)(void *context, int64_t index, const rabbet_tensor **out_inputs,
                                              const char **out_name);

RABBET_API void rabbet_options_set_samples(rabbet_options *options, int64_t count,
                                           rabbet_sample_function read, void *context);
// Keeps layers in float until, on a quarter of the samples that is held out from calibration, no output's
// error is more than this share of its Euclidean norm. 0, the default, is no limit.
RABBET_API void rabbet_options_set_max_error(rabbet_options *options, double max_error);
// It is told of each step of each task, last with `done` equal to `total`.
RABBET_API void rabbet_options_set_progress_handler(rabbet_options *options,
                                                    void (*handler)(void *context, const char *task,
                                                                    int64_t done, int64_t total),
                                                    void *context);

// What was done. Later releases may add fields at the end.
typedef struct rabbet_quantization {
    const char *method; // of calibration, or NULL
    double error;       // of the worst output, over so many samples
    int64_t measured_count;
    int layer_count;                 // that were quantized
    const char *const *float_layers; // those kept in float to meet the error, the most harmful first
    const double *harms;             // the error with that layer alone quantized
    int float_layer_count;
    const char *const *integer_ends; // the inputs and outputs that are now (integer - zero point) * scale
    const float *scales;
    const int *zero_points;
    int integer_end_count;
} rabbet_quantization;

// Writes the model quantized, as .onnx, .tflite or .circle. The nodes that the selection gives to "portable"
// stay in float. If the largest error cannot be met, nothing is written.
RABBET_API rabbet_error *rabbet_model_quantize(rabbet_model *model, const char *path,
                                               const rabbet_options *options,
                                               rabbet_quantization **out_quantization);
RABBET_API void rabbet_quantization_free(rabbet_quantization *quantization);

// ---- Walking a graph. An index past the end gives NULL. ----

RABBET_API int rabbet_graph_input_count(const rabbet_graph *graph);
RABBET_API const rabbet_value *rabbet_graph_input(const rabbet_graph *graph, int index);
RABBET_API int rabbet_graph_output_count(const rabbet_graph *graph);
RABBET_API const rabbet_value *rabbet_graph_output(const rabbet_graph *graph, int index);
// An output's name need not be its value's: two outputs may be one value.
RABBET_API const char *rabbet_graph_output_name(const rabbet_graph *graph, int index);
// Producers come before their readers.
RABBET_API const rabbet_node *rabbet_graph_first_node(const rabbet_graph *graph);
RABBET_API const rabbet_node *rabbet_node_next(const rabbet_node *node);

// A node that the file leaves unnamed goes by the name of its first output.
RABBET_API const char *rabbet_node_name(const rabbet_node *node);
RABBET_API const char *rabbet_node_op(const rabbet_node *node);
// "" for the format's own ops.
RABBET_API const char *rabbet_node_domain(const rabbet_node *node);
// An omitted input or output is NULL. What the node's regions read from outside ends its inputs.
RABBET_API int rabbet_node_input_count(const rabbet_node *node);
RABBET_API const rabbet_value *rabbet_node_input(const rabbet_node *node, int index);
RABBET_API int rabbet_node_output_count(const rabbet_node *node);
RABBET_API const rabbet_value *rabbet_node_output(const rabbet_node *node, int index);
// The bodies of control flow.
RABBET_API const rabbet_graph *rabbet_node_region(const rabbet_node *node, int index);
// An attribute's numbers, of which a scalar has one. NULL and 0 if it is absent or of another kind.
RABBET_API const int64_t *rabbet_node_ints(const rabbet_node *node, const char *name, int *out_count);
RABBET_API const float *rabbet_node_floats(const rabbet_node *node, const char *name, int *out_count);
RABBET_API const char *rabbet_node_string(const rabbet_node *node, const char *name);

RABBET_API const char *rabbet_value_name(const rabbet_value *value);
// Another name that it answers to: its key in a TFLite signature. NULL if it has none.
RABBET_API const char *rabbet_value_alias(const rabbet_value *value);
// NULL for an input or a constant.
RABBET_API const rabbet_node *rabbet_value_producer(const rabbet_value *value);
RABBET_API rabbet_dtype rabbet_value_dtype(const rabbet_value *value);
// -1 if the rank is unknown.
RABBET_API int rabbet_value_rank(const rabbet_value *value);
// -1 if the dimension is open; it may then have a name.
RABBET_API int64_t rabbet_value_dim(const rabbet_value *value, int axis);
RABBET_API const char *rabbet_value_dim_name(const rabbet_value *value, int axis);
// A constant's elements, which may be unaligned. NULL for any other value, and in a program's graph, for a
// weight that was freed once an engine had packed it.
RABBET_API const void *rabbet_value_data(const rabbet_value *value);

// ---- Partitions: a model cut into engines, and the nodes left between them ----

// Later releases may add fields at the end.
typedef struct rabbet_part {
    const char *backend;       // NULL for nodes that are left out of every engine
    const rabbet_node *parent; // the control flow whose body the part is of; NULL in the main graph
    const rabbet_node *const *nodes;
    const char *const *reasons; // why each node is left out; NULL for an engine
    int node_count;
    const rabbet_value *const *inputs; // constants are copied in, and are not among them
    int input_count;
    const rabbet_value *const *outputs; // none if nothing needs the part
    int output_count;
    const rabbet_node *const *control_inputs;
    int control_input_count;
    // With open dimensions at 1, and each body counted once. What cannot be worked out counts as 0.
    double flops;
    size_t input_bytes;
    size_t output_bytes;
} rabbet_part;

// With a selection, every node that it does not leave out is a candidate, even of an op that Rabbet does not
// know, and back ends are only names. With none, this shows what rabbet_program_compile would do.
RABBET_API rabbet_error *rabbet_model_partition(rabbet_model *model, const rabbet_options *options,
                                                rabbet_partition **out_partition);
RABBET_API void rabbet_partition_free(rabbet_partition *partition);
// The graph that was cut.
RABBET_API const rabbet_graph *rabbet_partition_graph(const rabbet_partition *partition);
// Each node is in one part, and a graph's parts come in an order that can run. NULL past the end.
RABBET_API const rabbet_part *rabbet_partition_part(const rabbet_partition *partition, int index);
// A part of the main graph that has outputs, as a model of the same format.
RABBET_API rabbet_error *rabbet_partition_model(const rabbet_partition *partition, int index,
                                                rabbet_model **out_model);

// One model from several, in any order, joined by the names of their inputs and outputs. Its inputs are those
// that no part gives, and unless the options say otherwise, its outputs are those that no part takes.
RABBET_API rabbet_error *rabbet_model_join(rabbet_model *const *parts, int count,
                                           const rabbet_options *options, rabbet_model **out_model);

// ---- Programs: a model made ready to run ----

RABBET_API rabbet_error *rabbet_program_compile(rabbet_model *model, const rabbet_options *options,
                                                rabbet_program **out_program);
RABBET_API void rabbet_program_free(rabbet_program *program);

// The optimized graph. It has the model's inputs and outputs, with inferred types and shapes; its nodes
// may differ from one release to the next.
RABBET_API const rabbet_graph *rabbet_program_graph(const rabbet_program *program);
RABBET_API int rabbet_program_threads(const rabbet_program *program);

// ---- Sessions: the memory of one stream of runs ----

RABBET_API rabbet_error *rabbet_session_create(rabbet_program *program, rabbet_session **out_session);
RABBET_API void rabbet_session_free(rabbet_session *session);

// Checks the name, type and shape, and borrows the tensor's memory, which every later run reads.
RABBET_API rabbet_error *rabbet_session_set_input(rabbet_session *session, const char *name,
                                                  const rabbet_tensor *tensor);
// Has later runs write an output into the tensor's memory, which must have the output's type and shape.
// NULL returns the output to the session's memory.
RABBET_API rabbet_error *rabbet_session_set_output(rabbet_session *session, const char *name,
                                                   rabbet_tensor *tensor);
// The first run at each set of input shapes makes a plan. Later ones allocate nothing.
RABBET_API rabbet_error *rabbet_session_run(rabbet_session *session);
// An output of the last run, valid until the next run. It may be set as an input, and then stays as that.
// NULL if the index is past the end or the run failed.
RABBET_API const rabbet_tensor *rabbet_session_output(const rabbet_session *session, int index);
// After each run that succeeds, the output becomes the input of the next. Until then the input is zeros, with
// its open dimensions at 1, unless it is set.
RABBET_API rabbet_error *rabbet_session_carry(rabbet_session *session, const char *output, const char *input);
// A model's state, such as its variables, lasts from run to run, and a run that fails leaves it alone. This
// puts it back to where it began, and the carried inputs too.
RABBET_API void rabbet_session_reset(rabbet_session *session);
// Ends the run in progress with RABBET_CANCELLED. Safe from any thread and from a signal handler.
RABBET_API void rabbet_session_cancel(rabbet_session *session);

// One kernel's share of a run. Later releases may add fields at the end.
typedef struct rabbet_timing {
    const char *backend;
    const char *kernel;
    const rabbet_node *const *nodes; // the model's nodes whose work it did; none for a copy
    int node_count;
    double start_seconds; // since the run began
    double seconds;
    double flops; // by the direct method, a multiply-add being two
} rabbet_timing;

// Has each run report every kernel, in order, on the thread that called it. NULL stops that.
// The strings and nodes live as long as the program; the timing and its array, during the call.
RABBET_API void rabbet_session_set_profiler(rabbet_session *session,
                                            void (*profiler)(void *context, const rabbet_timing *timing),
                                            void *context);

// ---- Comparisons: how far a model's results are from a reference's ----

// Of an output or a layer. Integers that have a scale count as the numbers that they stand for. A NaN or an
// infinity that both sides have is left out; one that only one side has makes the errors infinite and the
// cosine NaN. Later releases may add fields at the end.
typedef struct rabbet_difference {
    const char *name;       // in the reference: an output's, or that of a layer's main node
    const char *other_name; // in the other model; NULL if that lacks the output
    const char *op;         // of the main node; NULL for an output
    const char *problem;    // why the errors are infinite, or NULL
    double max_abs_error;
    double relative_error; // the Euclidean norm of the difference, over the reference's unless that is 0
    double cosine;
    double local_error; // the relative error that a layer adds itself, when it is fed the reference's values
    double saturated;   // the share of the reference's values that a quantized layer cannot hold; else NaN
} rabbet_difference;

// Runs both models, which may be one, each compiled with its own options. `inputs` has a tensor in host
// memory for each of the reference's inputs, in order. Inputs and outputs are paired by name, by alias, or
// else in order, and channels are moved first or last where the shapes call for it.
RABBET_API rabbet_error *rabbet_model_compare(rabbet_model *reference,
                                              const rabbet_options *reference_options, rabbet_model *other,
                                              const rabbet_options *other_options,
                                              const rabbet_tensor *const *inputs, bool by_layer,
                                              rabbet_comparison **out_comparison);
RABBET_API void rabbet_comparison_free(rabbet_comparison *comparison);
// The reference's outputs in order, and the layers in the order in which they run. NULL past the end.
RABBET_API const rabbet_difference *rabbet_comparison_output(const rabbet_comparison *comparison, int index);
RABBET_API const rabbet_difference *rabbet_comparison_layer(const rabbet_comparison *comparison, int index);
// The relative error that the coarsest arithmetic on either side can explain.
RABBET_API double rabbet_comparison_tolerance(const rabbet_comparison *comparison);

#ifdef __cplusplus
}
#endif

#endif
