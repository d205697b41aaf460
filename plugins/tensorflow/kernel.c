// The op RabbetEngine and its kernel. A segment is compiled at its first call, when shapes and weights are
// known.
#include <stdlib.h>
#include <string.h>

#include "build.h"
#include "native.h"
#include "plugin.h"

enum { MAX_BUILDS = 8 };

typedef struct Kernel {
    Segment segment;
    pthread_mutex_t lock; // for what follows; calls run outside it
    Weights weights;
    Build *builds[MAX_BUILDS]; // the oldest first
    int build_count;
    int outdated_count; // so many of the first have old weights, and only tell which shapes have come
    Native *native;
} Kernel;

// ---- Creating ----

static int32_t count_items(TF_OpKernelConstruction *node, const char *name, TF_Status *status) {
    int32_t count = 0;
    int32_t bytes = 0;
    if (is_ok(status))
        tf.OpKernelConstruction_GetAttrSize(node, name, &count, &bytes, status);
    return count >= 0 ? count : bytes; // a string is no list
}

static void read_segment(TF_OpKernelConstruction *node, Segment *segment, TF_Status *status) {
    segment->input_count = count_items(node, "Tin", status);
    segment->output_count = count_items(node, "Tout", status);
    segment->graph_size = count_items(node, "graph", status);
    segment->graph = allocate(segment->graph_size, 1, status);
    if (is_ok(status))
        tf.OpKernelConstruction_GetAttrString(node, "graph", segment->graph, segment->graph_size, status);
    int32_t precision = 0;
    if (is_ok(status))
        tf.OpKernelConstruction_GetAttrInt32(node, "precision", &precision, status);
    if (precision < RABBET_PRECISION_FP32 || precision > RABBET_PRECISION_BF16)
        tf.SetStatus(status, TF_INVALID_ARGUMENT, "the engine has a precision that Rabbet does not know");
    segment->precision = (rabbet_precision)precision;
}

static void read_variables(TF_OpKernelConstruction *node, const char *name, Weight kind, Weights *weights,
                           TF_Status *status) {
    int32_t count = count_items(node, name, status);
    int32_t *indices = allocate(count, sizeof *indices, status);
    if (is_ok(status))
        tf.OpKernelConstruction_GetAttrInt32List(node, name, indices, count, status);
    for (int i = 0; i < count && is_ok(status); i++) {
        if (indices[i] >= 0 && indices[i] < weights->count)
            weights->inputs[indices[i]] = kind;
        else
            tf.SetStatus(status, TF_INVALID_ARGUMENT,
                         "one of the engine's variables is not among its inputs");
    }
    free(indices);
}

static void *create(TF_OpKernelConstruction *node) {
    TF_Status *status = tf.NewStatus();
    Kernel *kernel = allocate(1, sizeof *kernel, status);
    if (kernel) {
        pthread_mutex_init(&kernel->lock, NULL);
        read_segment(node, &kernel->segment, status);
        Weights *weights = &kernel->weights;
        weights->inputs = allocate(kernel->segment.input_count, sizeof(Weight), status);
        weights->count = weights->inputs ? kernel->segment.input_count : 0;
        read_variables(node, "variables", (Weight){.is_variable = true}, weights, status);
        read_variables(node, "exposed_variables", (Weight){.is_variable = true, .is_exposed = true}, weights,
                       status);
    }
    if (!is_ok(status))
        tf.OpKernelConstruction_Failure(node, status);
    tf.DeleteStatus(status);
    return kernel;
}

static void destroy(void *context) {
    Kernel *kernel = context;
    if (!kernel)
        return;
    for (int i = 0; i < kernel->build_count; i++)
        build_release(kernel->builds[i]);
    native_destroy(kernel->native);
    weights_destroy(&kernel->weights);
    pthread_mutex_destroy(&kernel->lock);
    free(kernel->segment.graph);
    free(kernel);
}

// ---- Finding a build ----

static void drop_build(Kernel *kernel, int index) {
    build_release(kernel->builds[index]);
    kernel->build_count--;
    kernel->outdated_count -= index < kernel->outdated_count;
    memmove(&kernel->builds[index], &kernel->builds[index + 1],
            (kernel->build_count - index) * sizeof(Build *));
}

// The new build takes the place of the latest for the same ranks, unless it fails where that one did not.
static Build *add_build(Kernel *kernel, const Call *call) {
    int earlier = kernel->build_count - 1;
    while (earlier >= 0 && !build_takes_ranks(kernel->builds[earlier], call))
        earlier--;
    Build *build =
        build_create(&kernel->segment, &kernel->weights, earlier >= 0 ? kernel->builds[earlier] : NULL, call);
    if (!build)
        return NULL;
    if (earlier >= 0 && (!build_has_failed(build) || build_has_failed(kernel->builds[earlier])))
        drop_build(kernel, earlier);
    while (kernel->outdated_count > 0 || kernel->build_count == MAX_BUILDS)
        drop_build(kernel, 0);
    return kernel->builds[kernel->build_count++] = build;
}

static Build *find_build(Kernel *kernel, const Call *call) {
    if (weights_update(&kernel->weights, call))
        kernel->outdated_count = kernel->build_count;
    for (int i = kernel->outdated_count; i < kernel->build_count; i++) {
        if (build_takes_shapes(kernel->builds[i], call))
            return kernel->builds[i];
    }
    return add_build(kernel, call);
}

// ---- Running ----

static void clear_tensors(TF_Tensor **tensors, int count) {
    for (int i = 0; i < count; i++) {
        tf.DeleteTensor(tensors[i]);
        tensors[i] = NULL;
    }
}

static void run_natively(Kernel *kernel, Call *call) {
    clear_tensors(call->outputs, kernel->segment.output_count);
    pthread_mutex_lock(&kernel->lock);
    if (!kernel->native)
        kernel->native = native_create(&kernel->segment, call->status);
    const Native *native = kernel->native;
    pthread_mutex_unlock(&kernel->lock);
    if (native)
        native_run(native, call);
    plugin.native_runs++;
}

static void run(Kernel *kernel, Call *call) {
    pthread_mutex_lock(&kernel->lock);
    Build *build = find_build(kernel, call);
    if (build)
        build_retain(build);
    pthread_mutex_unlock(&kernel->lock);
    if (build && build_run(build, call))
        plugin.runs++;
    else if (build)
        run_natively(kernel, call);
    build_release(build);
}

static void compute(void *context, TF_OpKernelContext *operands) {
    Kernel *kernel = context;
    int input_count = kernel->segment.input_count;
    int output_count = kernel->segment.output_count;
    Call call = {operands, tf.NewStatus()};
    call.inputs = allocate((size_t)input_count + output_count, sizeof(TF_Tensor *), call.status);
    if (call.inputs) {
        call.outputs = call.inputs + input_count;
        for (int i = 0; i < input_count && is_ok(call.status); i++)
            tf.GetInput(operands, i, &call.inputs[i], call.status);
        if (is_ok(call.status))
            run(kernel, &call);
        for (int i = 0; i < output_count && is_ok(call.status); i++)
            tf.SetOutput(operands, i, call.outputs[i], call.status);
        clear_tensors(call.inputs, input_count + output_count);
    }
    if (!is_ok(call.status))
        tf.OpKernelContext_Failure(operands, call.status);
    free(call.inputs);
    tf.DeleteStatus(call.status);
}

// Saved graphs hold these names, so attributes can only be added, with defaults.
void kernel_register(TF_Status *status) {
    TF_OpDefinitionBuilder *op = tf.NewOpDefinitionBuilder(RABBET_ENGINE_OP);
    tf.OpDefinitionBuilderAddInput(op, "inputs: Tin");
    tf.OpDefinitionBuilderAddOutput(op, "outputs: Tout");
    tf.OpDefinitionBuilderAddAttr(op, "Tin: list(type) >= 0");
    tf.OpDefinitionBuilderAddAttr(op, "Tout: list(type) >= 1");
    tf.OpDefinitionBuilderAddAttr(op, "graph: string");
    tf.OpDefinitionBuilderAddAttr(op, "variables: list(int) = []");
    tf.OpDefinitionBuilderAddAttr(op, "exposed_variables: list(int) = []");
    tf.OpDefinitionBuilderAddAttr(op, "precision: int = 0");
    tf.OpDefinitionBuilderSetShapeInferenceFunction(op, tf.ShapeInferenceContextSetUnknownShape);
    tf.RegisterOpDefinition(op, status);
    if (is_ok(status))
        tf.RegisterKernelBuilder(
            RABBET_ENGINE_OP, tf.NewKernelBuilder(RABBET_ENGINE_OP, "CPU", create, compute, destroy), status);
}
