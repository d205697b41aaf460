// A whole back end: Add, Sub, Mul and Relu on a pretend device.
//
//     cc -shared -fPIC toy.c -o libtoy.so
//     rabbet run model.onnx --backend ./libtoy.so,cpu
//
// The device's addresses mean nothing to the host, so a copy that Rabbet forgot would be a crash.
#include <rabbet/backend.h>

#include <stdlib.h>
#include <string.h>

enum { DLPACK_EXTENSION_DEVICE = 12, ALIGNMENT = 256, MAX_OPERANDS = 2 };

static const rabbet_host *host;

static rabbet_error *out_of_memory(void) {
    return host->error(RABBET_OUT_OF_MEMORY, "out of memory");
}

// ---- The device ----

// Turns a device's address into the host's, and back.
static void *translate(const void *address) {
    return (void *)((uintptr_t)address ^ (uintptr_t)1 << 62); // NOLINT(performance-no-int-to-ptr)
}

static rabbet_error *allocate(void *stream, size_t bytes, void **out_memory) {
    (void)stream;
    void *memory = aligned_alloc(ALIGNMENT, (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
    *out_memory = translate(memory);
    return memory ? NULL : out_of_memory();
}

static void free_memory(void *stream, void *memory) {
    (void)stream;
    free(translate(memory));
}

static rabbet_error *copy(void *stream, rabbet_copy direction, void *to, const void *from, size_t bytes) {
    (void)stream;
    memmove(direction == RABBET_COPY_TO_HOST ? to : translate(to),
            direction == RABBET_COPY_TO_DEVICE ? from : translate(from), bytes);
    return NULL;
}

static rabbet_error *synchronize(void *stream) {
    (void)stream;
    return NULL;
}

// ---- Compiling ----

typedef enum Op { ADD, SUBTRACT, MULTIPLY, RELU, OP_COUNT } Op;

static Op op_of(const rabbet_node *node) {
    static const char *const names[] = {"Add", "Sub", "Mul", "Relu"};
    Op op = ADD;
    while (op < OP_COUNT && strcmp(names[op], host->node_op(node)) != 0)
        op++;
    return op;
}

static bool supports(void *context, const rabbet_node *node, const char **out_reason) {
    (void)context;
    *out_reason = "the toy has only Add, Sub, Mul and Relu, in float32";
    return op_of(node) != OP_COUNT && host->value_dtype(host->node_output(node, 0)) == RABBET_FLOAT32;
}

// A real back end would fuse nodes and upload weights here. The segment outlives the engine, so it can be
// one.
static rabbet_error *compile(void *context, const rabbet_segment *segment, void **out_engine) {
    (void)context;
    *out_engine = (void *)segment;
    return NULL;
}

static void destroy_engine(void *engine) {
    (void)engine;
}

// ---- Planning ----

typedef enum Home { KNOWN, INPUT, OUTPUT, SCRATCH } Home;

typedef struct Operand {
    Home home;
    int index;        // of the input, the output, or the step that makes it
    const void *data; // if the plan knows it
    int64_t strides[RABBET_MAX_RANK];
} Operand;

typedef struct Step {
    Op op;
    int rank;
    int64_t dims[RABBET_MAX_RANK];
    size_t count;
    Operand operands[MAX_OPERANDS];
    Operand result;
    size_t scratch_offset;
} Step;

typedef struct Plan {
    int step_count;
    Step steps[];
} Plan;

static int find(const rabbet_value *const *values, int count, const rabbet_value *value) {
    while (count > 0 && values[count - 1] != value)
        count--;
    return count - 1;
}

static Operand locate(const rabbet_segment *segment, const rabbet_value *value, rabbet_view view, int rank) {
    Operand operand = {.home = KNOWN, .data = view.data};
    for (int i = 0; i < segment->node_count; i++) {
        if (segment->nodes[i] == host->value_producer(value))
            operand = (Operand){.home = SCRATCH, .index = i};
    }
    int input = find(segment->inputs, segment->input_count, value);
    int output = find(segment->outputs, segment->output_count, value);
    if (input >= 0 || output >= 0)
        operand = (Operand){.home = input >= 0 ? INPUT : OUTPUT, .index = input >= 0 ? input : output};
    // An axis that is broadcast has the stride 0.
    for (int64_t back = 1, stride = 1; back <= view.rank; stride *= view.dims[view.rank - back++])
        operand.strides[rank - back] = view.dims[view.rank - back] == 1 ? 0 : stride;
    return operand;
}

static Step plan_step(const rabbet_segment *segment, const rabbet_node *node, const rabbet_shapes *shapes) {
    const rabbet_value *output = host->node_output(node, 0);
    rabbet_view view = host->view(shapes, output);
    Step step = {
        .op = op_of(node), .rank = view.rank, .count = 1, .result = locate(segment, output, view, view.rank)};
    for (int axis = 0; axis < view.rank; axis++) {
        step.dims[axis] = view.dims[axis];
        step.count *= (size_t)view.dims[axis];
    }
    for (int slot = 0; slot < MAX_OPERANDS; slot++) {
        const rabbet_value *input = host->node_input(node, step.op == RELU ? 0 : slot);
        step.operands[slot] = locate(segment, input, host->view(shapes, input), view.rank);
    }
    return step;
}

// Each inner value gets a place of its own. With host->lay_out, those that never meet could share.
static rabbet_error *plan(void *engine, void *stream, const rabbet_shapes *shapes, void **out_plan,
                          size_t *out_scratch_bytes) {
    (void)stream;
    const rabbet_segment *segment = engine;
    Plan *made = malloc(sizeof(Plan) + (size_t)segment->node_count * sizeof(Step));
    if (!made)
        return out_of_memory();
    made->step_count = segment->node_count;
    *out_scratch_bytes = 0;
    for (int i = 0; i < segment->node_count; i++) {
        Step *step = &made->steps[i];
        *step = plan_step(segment, segment->nodes[i], shapes);
        step->scratch_offset = *out_scratch_bytes;
        *out_scratch_bytes += step->result.home == SCRATCH ? step->count * sizeof(float) : 0;
    }
    *out_plan = made;
    return NULL;
}

// ---- Running ----

static char *address_of(const Plan *made, const Operand *operand, const rabbet_call *call) {
    if (operand->home == SCRATCH)
        return (char *)translate(call->scratch) + made->steps[operand->index].scratch_offset;
    if (operand->home == KNOWN)
        return (char *)operand->data;
    return translate(operand->home == INPUT ? call->inputs[operand->index] : call->outputs[operand->index]);
}

// A constant may be unaligned.
static float read_element(const Step *step, const Operand *operand, const char *data, int64_t index) {
    int64_t offset = 0;
    for (int axis = step->rank - 1; axis >= 0; index /= step->dims[axis--])
        offset += index % step->dims[axis] * operand->strides[axis];
    float element = 0;
    memcpy(&element, data + offset * (int64_t)sizeof element, sizeof element);
    return element;
}

static rabbet_error *run(void *opaque, const rabbet_call *call) {
    const Plan *made = opaque;
    for (const Step *step = made->steps; step < made->steps + made->step_count; step++) {
        const char *left = address_of(made, &step->operands[0], call);
        const char *right = address_of(made, &step->operands[1], call);
        float *result = (float *)address_of(made, &step->result, call);
        for (int64_t i = 0; i < (int64_t)step->count; i++) {
            float a = read_element(step, &step->operands[0], left, i);
            float b = read_element(step, &step->operands[1], right, i);
            result[i] = step->op == ADD        ? a + b
                        : step->op == SUBTRACT ? a - b
                        : step->op == MULTIPLY ? a * b
                        : a < 0                ? 0
                                               : a;
        }
    }
    return NULL;
}

const rabbet_backend *rabbet_backend_entry(const rabbet_host *given_host) {
    static const rabbet_backend table = {
        .size = sizeof table,
        .version = RABBET_BACKEND_VERSION,
        .name = "toy",
        .device_type = DLPACK_EXTENSION_DEVICE,
        .supports = supports,
        .compile = compile,
        .destroy_engine = destroy_engine,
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
