#include "driver/options.h"

#include <inttypes.h>
#include <stdlib.h>

#include "formats/formats.h"
#include "formats/onnx/onnx.h"
#include "runtime/session.h"

// One addition to the options, made under their arena's protection.
typedef struct Addition {
    Options *options;
    const char *name;
    StringVector *list;
    const char **text;
    DType dtype;
    Shape shape;
    int64_t size;
    const Tensor *value;
    CustomKernel kernel;
    SelectionRule rule;
} Addition;

static Error *add(Error *(*adder)(void *context), Addition addition) {
    return arena_protect(addition.options->arena, adder, &addition);
}

static Error *add_string(void *context) {
    const Addition *addition = context;
    Arena *arena = addition->options->arena;
    VECTOR_PUSH(arena, addition->list, arena_string(arena, addition->name));
    return NULL;
}

static Error *set_text(void *context) {
    const Addition *addition = context;
    *addition->text = arena_string(addition->options->arena, addition->name);
    return NULL;
}

static Error *set_extension(void *context) {
    const Addition *addition = context;
    const Format *format = NULL;
    const Extension *extension = NULL;
    TRY(format_for_path(addition->options->arena, addition->name, &format, &extension));
    return set_text(context);
}

static Error *add_input(void *context) {
    const Addition *addition = context;
    Arena *arena = addition->options->arena;
    VECTOR_PUSH(arena, &addition->options->inputs,
                (InputOption){arena_string(arena, addition->name), addition->dtype});
    return NULL;
}

static Error *add_shape(void *context) {
    const Addition *addition = context;
    Arena *arena = addition->options->arena;
    VECTOR_PUSH(arena, &addition->options->shapes,
                (ShapeOption){arena_string(arena, addition->name), addition->shape});
    return NULL;
}

static Error *add_dim(void *context) {
    const Addition *addition = context;
    Arena *arena = addition->options->arena;
    VECTOR_PUSH(arena, &addition->options->dims,
                (DimOption){arena_string(arena, addition->name), addition->size});
    return NULL;
}

static Error *add_constant(void *context) {
    const Addition *addition = context;
    Arena *arena = addition->options->arena;
    VECTOR_PUSH(arena, &addition->options->constants,
                (ConstantOption){arena_string(arena, addition->name), *addition->value});
    return NULL;
}

static Error *add_kernel(void *context) {
    const Addition *addition = context;
    custom_kernels_add(addition->options->arena, &addition->options->kernels, addition->kernel);
    return NULL;
}

static Error *add_rule(void *context) {
    const Addition *addition = context;
    selection_add(addition->options->arena, &addition->options->selection, addition->rule);
    return NULL;
}

static Error *add_pass(void *context) {
    const Addition *addition = context;
    Options *options = addition->options;
    PassSet pass = passes_named(addition->name);
    options->passes |= pass;
    options->simplifies |= text_equal(addition->name, "all");
    if (pass || text_equal(addition->name, "all"))
        return NULL;
    StringVector names = {0};
    while (passes_name(names.count))
        VECTOR_PUSH(options->arena, &names, passes_name(names.count));
    return error_invalid("there is no pass '%s'; the passes are %s", addition->name,
                         text_join(options->arena, &names, "", names.count));
}

rabbet_error *rabbet_options_create(rabbet_options **out_options) {
    Options *options = calloc(1, sizeof *options);
    if (options)
        options->arena = arena_create();
    if (!options || !options->arena) {
        free(options);
        return error_out_of_memory();
    }
    *out_options = options;
    return NULL;
}

void rabbet_options_free(rabbet_options *options) {
    if (!options)
        return;
    pool_release(options->pool);
    arena_destroy(options->arena);
    free(options);
}

rabbet_error *rabbet_options_add_input(rabbet_options *options, const char *name, rabbet_dtype dtype) {
    return add(add_input, (Addition){options, name, .dtype = dtype});
}

rabbet_error *rabbet_options_add_output(rabbet_options *options, const char *name) {
    return add(add_string, (Addition){options, name, &options->outputs});
}

rabbet_error *rabbet_options_set_shape(rabbet_options *options, const char *input, int rank,
                                       const int64_t *dims) {
    REQUIRE(rank >= 0, "a rank cannot be negative");
    Shape shape = {.rank = rank};
    for (int axis = 0; axis < MIN(rank, MAX_RANK); axis++)
        shape.dims[axis] = dims[axis] < 0 ? DIM_UNKNOWN : dims[axis];
    TRY(error_context(shape_check(&shape), "input '%s'", input));
    return add(add_shape, (Addition){options, input, .shape = shape});
}

rabbet_error *rabbet_options_set_dim(rabbet_options *options, const char *name, int64_t size) {
    REQUIRE(size >= 0, "dimension '%s' cannot have the size %" PRId64, name, size);
    return add(add_dim, (Addition){options, name, .size = size});
}

rabbet_error *rabbet_options_set_constant(rabbet_options *options, const char *input,
                                          const rabbet_tensor *tensor) {
    REQUIRE(!tensor->device_type && tensor->datum.tensor.dtype != RABBET_LIST,
            "the constant for input '%s' must be a plain tensor in host memory", input);
    return add(add_constant, (Addition){options, input, .value = &tensor->datum.tensor});
}

rabbet_error *rabbet_options_set_signature(rabbet_options *options, const char *key) {
    return add(set_text, (Addition){options, key, .text = &options->signature});
}

void rabbet_options_set_copy_files(rabbet_options *options, bool copies) {
    options->copies_files = copies;
}

rabbet_error *rabbet_options_add_kernel(rabbet_options *options, const char *domain, const char *op,
                                        rabbet_kernel_function infer, rabbet_kernel_function run,
                                        void *context) {
    REQUIRE(run, "the kernel of %s has no function to run", op);
    return add(add_kernel, (Addition){options, .kernel = {domain, op, infer, run, context}});
}

rabbet_error *rabbet_options_add_backend(rabbet_options *options, const char *backend) {
    return add(add_string, (Addition){options, backend, &options->backends});
}

rabbet_error *rabbet_options_assign(rabbet_options *options, rabbet_match match, const char *pattern,
                                    const char *backend) {
    REQUIRE(match == RABBET_MATCH_OP || match == RABBET_MATCH_NODE, "%d is not a kind of match", (int)match);
    return add(add_rule, (Addition){options, .rule = {match, pattern, backend}});
}

void rabbet_options_set_engine_limits(rabbet_options *options, int min_nodes, int max_engines) {
    options->min_engine_nodes = MAX(min_nodes, 0);
    options->max_engines = MAX(max_engines, 0);
}

void rabbet_options_set_precision(rabbet_options *options, rabbet_precision precision) {
    options->precision = precision;
    options->has_precision = true;
}

void rabbet_options_set_workspace_limit(rabbet_options *options, size_t bytes) {
    options->workspace_limit = bytes;
}

void rabbet_options_set_memory_limit(rabbet_options *options, size_t bytes) {
    options->memory_limit = bytes;
}

void rabbet_options_set_threads(rabbet_options *options, int threads) {
    options->threads = threads;
}

void rabbet_options_set_pool(rabbet_options *options, rabbet_pool *pool) {
    Pool *former = options->pool;
    options->pool = pool_retain(pool);
    pool_release(former);
}

void rabbet_options_set_warning_handler(rabbet_options *options,
                                        void (*handler)(void *context, const char *message), void *context) {
    options->warnings = (Warnings){handler, context};
}

rabbet_error *rabbet_options_add_pass(rabbet_options *options, const char *name) {
    return add(add_pass, (Addition){options, name});
}

rabbet_error *rabbet_options_set_opset(rabbet_options *options, int opset) {
    TRY(onnx_check_opset(opset));
    options->opset = opset;
    return NULL;
}

void rabbet_options_set_channels_last(rabbet_options *options, bool channels_last) {
    options->has_channels_last_ends = channels_last;
}

rabbet_error *rabbet_options_set_extension(rabbet_options *options, const char *extension) {
    return add(set_extension, (Addition){options, extension, .text = &options->extension});
}

void rabbet_options_set_portable(rabbet_options *options, bool portable) {
    options->is_portable = portable;
}
