// A back end for testing the runtime: Add, Mul and Relu on a pretend device. Its addresses cannot be read
// by the host, so a copy that the runtime forgets is a crash. TOY_FAIL names a call that is to fail.
#include <rabbet/backend.h>

#include <stdlib.h>
#include <string.h>

enum { DLPACK_EXTENSION_DEVICE = 12 };

static const uintptr_t DEVICE_BIT = (uintptr_t)1 << 62;
static const rabbet_host *host;

// NOLINTBEGIN(performance-no-int-to-ptr)
static float *unveil(const void *address) {
    return (float *)((uintptr_t)address ^ DEVICE_BIT);
}
// NOLINTEND(performance-no-int-to-ptr)

static rabbet_error *fail_if_asked(const char *call, rabbet_status status) {
    const char *asked = getenv("TOY_FAIL");
    return asked && strcmp(asked, call) == 0 ? host->error(status, "%s was asked to fail", call) : NULL;
}

static rabbet_error *open_device(const rabbet_backend_options *options, void **out_context) {
    (void)options;
    *out_context = NULL;
    return fail_if_asked("open", RABBET_DEVICE_FAILED);
}

static void forget(void *object) {
    (void)object;
}

static bool supports(void *context, const rabbet_node *node, const char **out_reason) {
    (void)context;
    *out_reason = "the toy has only Add, Mul and Relu of float32 values of one shape";
    const char *op = host->node_op(node);
    for (int slot = 0; slot < host->node_input_count(node); slot++) {
        const rabbet_value *input = host->node_input(node, slot);
        if (!input || host->value_data(input) || host->value_dtype(input) != RABBET_FLOAT32)
            return false;
    }
    return strcmp(op, "Add") == 0 || strcmp(op, "Mul") == 0 || strcmp(op, "Relu") == 0;
}

static rabbet_error *compile(void *context, const rabbet_segment *segment, void **out_engine) {
    (void)context;
    *out_engine = (void *)segment;
    rabbet_error *error = fail_if_asked("compile", RABBET_UNSUPPORTED);
    return error ? error : fail_if_asked("upload", RABBET_OUT_OF_MEMORY);
}

// Every value has one size, and a place of its own in the scratch.
typedef struct Plan {
    const rabbet_segment *segment;
    size_t count;
} Plan;

static rabbet_error *plan(void *engine, void *stream, const rabbet_shapes *shapes, void **out_plan,
                          size_t *out_scratch_bytes) {
    (void)stream;
    Plan *made = malloc(sizeof *made);
    if (!made)
        return host->error(RABBET_OUT_OF_MEMORY, "out of memory");
    *made = (Plan){engine, 1};
    rabbet_view view = host->view(shapes, made->segment->inputs[0]);
    for (int axis = 0; axis < view.rank; axis++)
        made->count *= view.dims[axis];
    *out_scratch_bytes = made->segment->value_count * made->count * sizeof(float);
    *out_plan = made;
    return NULL;
}

static float *place_of(const Plan *made, const rabbet_call *call, const rabbet_value *value) {
    return unveil(call->scratch) + host->value_index(value) * made->count;
}

static rabbet_error *run(void *opaque, const rabbet_call *call) {
    const Plan *made = opaque;
    const rabbet_segment *segment = made->segment;
    size_t bytes = made->count * sizeof(float);
    for (int i = 0; i < segment->input_count; i++)
        memcpy(place_of(made, call, segment->inputs[i]), unveil(call->inputs[i]), bytes);
    for (int i = 0; i < segment->node_count; i++) {
        const rabbet_node *node = segment->nodes[i];
        const float *a = place_of(made, call, host->node_input(node, 0));
        const float *b = place_of(made, call, host->node_input(node, host->node_input_count(node) - 1));
        float *y = place_of(made, call, host->node_output(node, 0));
        char op = host->node_op(node)[0];
        for (size_t j = 0; j < made->count; j++)
            y[j] = op == 'A' ? a[j] + b[j] : op == 'M' ? a[j] * b[j] : a[j] > 0 ? a[j] : 0;
    }
    for (int i = 0; i < segment->output_count; i++)
        memcpy(unveil(call->outputs[i]), place_of(made, call, segment->outputs[i]), bytes);
    return fail_if_asked("run", RABBET_DEVICE_FAILED);
}

static rabbet_error *allocate(void *stream, size_t bytes, void **out_memory) {
    (void)stream;
    rabbet_error *error = fail_if_asked("allocate", RABBET_OUT_OF_MEMORY);
    if (!error)
        *out_memory = unveil(aligned_alloc(256, (bytes + 255) / 256 * 256));
    return error;
}

static void free_memory(void *stream, void *memory) {
    (void)stream;
    free(unveil(memory));
}

static rabbet_error *copy(void *stream, rabbet_copy direction, void *to, const void *from, size_t bytes) {
    (void)stream;
    memcpy(direction == RABBET_COPY_TO_HOST ? to : unveil(to),
           direction == RABBET_COPY_TO_DEVICE ? from : unveil(from), bytes);
    return NULL;
}

static rabbet_error *synchronize(void *stream) {
    (void)stream;
    return NULL;
}

const rabbet_backend *rabbet_backend_entry(const rabbet_host *given_host) {
    static const rabbet_backend table = {
        .size = sizeof table,
        .version = RABBET_BACKEND_VERSION,
        .name = "toy",
        .device_type = DLPACK_EXTENSION_DEVICE,
        .open = open_device,
        .close = forget,
        .supports = supports,
        .compile = compile,
        .destroy_engine = forget,
        .plan = plan,
        .destroy_plan = free,
        .run = run,
        .allocate = allocate,
        .free = free_memory,
        .copy = copy,
        .synchronize = synchronize,
    };
    host = given_host;
    return &table;
}
