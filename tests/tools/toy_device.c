// The example back end, made to fail in the call that the variable TOY_FAIL names.
#include <rabbet/backend.h>

const rabbet_backend *example_entry(const rabbet_host *given_host);
#define rabbet_backend_entry example_entry
#include "../../examples/backend/toy.c" // NOLINT(bugprone-suspicious-include)
#undef rabbet_backend_entry

static rabbet_error *fail_if_asked(const char *call, rabbet_status status) {
    const char *asked = getenv("TOY_FAIL");
    return asked && strcmp(asked, call) == 0 ? host->error(status, "%s was asked to fail", call) : NULL;
}

static rabbet_error *open_or_fail(const rabbet_backend_options *options, void **out_context) {
    (void)options;
    *out_context = NULL;
    return fail_if_asked("open", RABBET_DEVICE_FAILED);
}

static rabbet_error *compile_or_fail(void *context, const rabbet_segment *segment, void **out_engine) {
    rabbet_error *error = fail_if_asked("compile", RABBET_UNSUPPORTED);
    error = error ? error : fail_if_asked("upload", RABBET_OUT_OF_MEMORY);
    return error ? error : compile(context, segment, out_engine);
}

static rabbet_error *run_or_fail(void *made, const rabbet_call *call) {
    rabbet_error *error = fail_if_asked("run", RABBET_DEVICE_FAILED);
    return error ? error : run(made, call);
}

static rabbet_error *allocate_or_fail(void *stream, size_t bytes, void **out_memory) {
    rabbet_error *error = fail_if_asked("allocate", RABBET_OUT_OF_MEMORY);
    return error ? error : allocate(stream, bytes, out_memory);
}

const rabbet_backend *rabbet_backend_entry(const rabbet_host *given_host) {
    static rabbet_backend table;
    table = *example_entry(given_host);
    table.open = open_or_fail;
    table.close = destroy_engine;
    table.compile = compile_or_fail;
    table.run = run_or_fail;
    table.allocate = allocate_or_fail;
    return &table;
}
