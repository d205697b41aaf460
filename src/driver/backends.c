#include "driver/backends.h"

#include <dlfcn.h>

#include "backends/cpu/cpu.h"
#include "graph/constant.h"
#include "ops/builder.h"

enum {
    // A device is worth its copies only for a few nodes together.
    MIN_DEVICE_SEGMENT = 3
};

typedef const rabbet_backend *(*BackendEntry)(const rabbet_host *host);

static void close_module(void *module) {
    dlclose(module);
}

static Error *check_table(const rabbet_backend *table) {
    REQUIRE(table && table->version == RABBET_BACKEND_VERSION && table->size >= sizeof *table,
            "it was built for another version of the back-end interface than %d", RABBET_BACKEND_VERSION);
    REQUIRE(table->name && table->supports && table->compile && table->destroy_engine && table->plan &&
                table->destroy_plan && table->run && !table->open == !table->close &&
                !table->create_stream == !table->destroy_stream &&
                (!table->allocate || (table->free && table->copy && table->synchronize)),
            "its table lacks a function");
    return NULL;
}

static Error *load_module(Arena *arena, const char *path, const rabbet_host *host,
                          const rabbet_backend **out_table) {
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!module)
        return error_create(RABBET_IO_FAILED, "%s", dlerror());
    arena_defer(arena, close_module, module);
    void *symbol = dlsym(module, "rabbet_backend_entry");
    REQUIRE(symbol, "it is not a back end, since it has no rabbet_backend_entry");
    BackendEntry entry = NULL;
    memcpy(&entry, &symbol, sizeof entry);
    *out_table = entry(host);
    return check_table(*out_table);
}

static bool is_path(const char *name) {
    return strchr(name, '/') || strstr(name, ".so");
}

// It lies beside the library, wherever that was installed.
static const char *cuda_module_path(Arena *arena) {
    Dl_info library = {0};
    const char *slash = dladdr(&cpu_backend, &library) ? strrchr(library.dli_fname, '/') : NULL;
    int folder_length = slash ? (int)(slash + 1 - library.dli_fname) : 0;
    return arena_format(arena, "%.*slibrabbet_cuda.so", folder_length, slash ? library.dli_fname : "");
}

static Error *find_table(Arena *arena, const char *name, const rabbet_host *host,
                         const rabbet_backend **out_table) {
    if (text_equal(name, "cuda"))
        return load_module(arena, cuda_module_path(arena), host, out_table);
    if (is_path(name))
        return load_module(arena, strchr(name, '/') ? name : arena_format(arena, "./%s", name), host,
                           out_table);
    *out_table = &cpu_backend;
    return NULL;
}

static Error *open_backend(Program *program, const char *name, rabbet_precision precision,
                           const rabbet_host *host) {
    Backend backend = {.name = arena_string(program->arena, name), .index = program->backend_count};
    TRY(find_table(program->arena, name, host, &backend.table));
    if (backend.table->open) {
        rabbet_backend_options options = {sizeof options, pool_threads(program->pool), precision,
                                          program->workspace_limit};
        TRY(backend.table->open(&options, &backend.context));
        arena_defer(program->arena, backend.table->close, backend.context);
    }
    backend.min_segment_size = backend_device(&backend) == HOST ? 1 : MIN_DEVICE_SEGMENT;
    program->backends[program->backend_count++] = backend;
    return NULL;
}

static Error *check_names(const StringVector *names) {
    REQUIRE(names->count <= MAX_BACKENDS, "%d back ends were asked for; the limit is %d", names->count,
            MAX_BACKENDS);
    for (int i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        REQUIRE(is_path(name) || text_equal(name, "cpu") || text_equal(name, "cuda") ||
                    text_equal(name, "portable"),
                "there is no back end '%s'; choose cpu, cuda, portable, or the path of a module", name);
    }
    return NULL;
}

static bool takes_convolutions(Arena *arena, const Backend *backend) {
    Arena *scratch = arena_child(arena);
    Builder builder = {graph_create(scratch)};
    Value *images =
        graph_add_input(builder.graph, "images", &(Tensor){RABBET_FLOAT32, .shape = SHAPE(1, 16, 32, 32)});
    Value *weights = constant_create(builder.graph, RABBET_FLOAT32, SHAPE(16, 16, 3, 3));
    const Node *layer = build(&builder, "Conv", images, weights)->producer;
    bool takes = backend->table->supports(backend->context, layer, &(const char *){NULL});
    arena_destroy(scratch);
    return takes;
}

bool backends_want_channels_last(const Program *program) {
    for (int i = 0; i < program->backend_count; i++) {
        const Backend *backend = &program->backends[i];
        if (backend->table->wants_channels_last || takes_convolutions(program->arena, backend))
            return backend->table->wants_channels_last;
    }
    return false;
}

static const char *precision_name(rabbet_precision precision) {
    return precision == RABBET_PRECISION_FP16 ? "fp16" : "bf16";
}

void backends_check_use_of_precision(const Program *program, const Options *options) {
    const char *reason = NULL;
    for (int i = 0; i < program->backend_count && options->precision != RABBET_PRECISION_FP32; i++) {
        const Backend *backend = &program->backends[i];
        if (backend->table == &cpu_backend && cpu_why_fp32(backend->context))
            reason = cpu_why_fp32(backend->context);
        else if (backend->table->precisions >> options->precision & 1)
            return;
    }
    if (reason)
        warning_report(&options->warnings,
                       error_unsupported("%s cannot help, since %s, so the model runs in fp32",
                                         precision_name(options->precision), reason));
}

static void check_precision(const Program *program, const Options *options) {
    if (options->precision == RABBET_PRECISION_FP32)
        return;
    for (int i = 0; i < program->backend_count; i++) {
        if (program->backends[i].table->precisions >> options->precision & 1)
            return;
    }
    warning_report(&options->warnings,
                   error_unsupported("no back end in use has %s, so the model runs in fp32",
                                     precision_name(options->precision)));
}

Error *backends_open(Program *program, const Options *options, const rabbet_host *host,
                     StringVector *out_fallbacks) {
    StringVector names =
        options->backends.count > 0 ? options->backends : (StringVector){(const char *[]){"cpu"}, 1};
    TRY(check_names(&names));
    REQUIRE((unsigned)options->precision <= RABBET_PRECISION_BF16, "%d is not a precision",
            (int)options->precision);
    bool has_warned = false;
    int first_fallback = names.count;
    // The portable kernels take everything, so nothing after them would be asked.
    for (int i = 0; i < names.count && !text_equal(names.items[i], "portable"); i++) {
        Error *error = error_context(open_backend(program, names.items[i], options->precision, host),
                                     "cannot use the back end '%s'", names.items[i]);
        if (error && i == names.count - 1)
            return error;
        has_warned |= error != NULL;
        if (error)
            warning_report(&options->warnings, error);
        else if (backend_device(&program->backends[program->backend_count - 1]) != HOST)
            first_fallback = i + 1;
    }
    if (!has_warned)
        check_precision(program, options);
    for (int i = first_fallback; i < names.count; i++)
        VECTOR_PUSH(program->arena, out_fallbacks, arena_string(program->arena, names.items[i]));
    return NULL;
}
