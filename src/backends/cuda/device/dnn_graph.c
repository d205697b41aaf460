#include "device/dnn_graph.h"

Error *dnn_check(cudnnStatus_t status, const char *call) {
    if (status == CUDNN_STATUS_SUCCESS)
        return NULL;
    int category = CUDNN_STATUS_CATEGORY(status);
    bool is_refusal = category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
    char detail[256] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    return error_create(is_refusal ? RABBET_UNSUPPORTED : RABBET_DEVICE_FAILED, "%s failed: %s %s", call,
                        cudnnGetErrorString(status), detail);
}

static void destroy(void *descriptor) {
    error_free(DNN(cudnnBackendDestroyDescriptor, descriptor));
}

static Error *create(Arena *arena, cudnnBackendDescriptorType_t kind, const Setting *settings,
                     Descriptor *out_descriptor) {
    TRY(DNN(cudnnBackendCreateDescriptor, kind, out_descriptor));
    arena_defer(arena, destroy, *out_descriptor);
    if (!settings)
        return NULL;
    for (const Setting *setting = settings; setting->values; setting++)
        TRY(DNN(cudnnBackendSetAttribute, *out_descriptor, setting->name, setting->type, setting->count,
                setting->values));
    return DNN(cudnnBackendFinalize, *out_descriptor);
}

Descriptor dnn_describe(Describer *describer, cudnnBackendDescriptorType_t kind, const Setting *settings) {
    Descriptor descriptor = NULL;
    if (!describer->error)
        describer->error = create(describer->arena, kind, settings, &descriptor);
    return descriptor;
}

// ---- Tensors ----

typedef struct Layout {
    int64_t dims[4];
    int64_t strides[4];
} Layout;

// cuDNN always lists the channels second.
static Layout channels_last(int64_t count, int64_t height, int64_t width, int64_t channels) {
    return (Layout){{count, channels, height, width},
                    {height * width * channels, 1, width * channels, channels}};
}

static Descriptor describe_tensor(Describer *describer, int64_t number, int64_t dtype, Layout layout) {
    bool is_virtual = number >= FIRST_VIRTUAL_TENSOR;
    if (!is_virtual)
        describer->operands[describer->operand_count++] = number;
    cudnnDataType_t type = dtype == RABBET_FLOAT32   ? CUDNN_DATA_FLOAT
                           : dtype == RABBET_FLOAT16 ? CUDNN_DATA_HALF
                                                     : CUDNN_DATA_BFLOAT16;
    return DESCRIBE(describer, TENSOR, SETTING(TENSOR_DATA_TYPE, DATA_TYPE, cudnnDataType_t, type),
                    {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, layout.dims},
                    {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, layout.strides},
                    SETTING(TENSOR_UNIQUE_ID, INT64, int64_t, number),
                    SETTING(TENSOR_BYTE_ALIGNMENT, INT64, int64_t, 16),
                    SETTING(TENSOR_IS_VIRTUAL, BOOLEAN, bool, is_virtual),
                    SETTING(TENSOR_IS_BY_VALUE, BOOLEAN, bool, number == OPERAND_SCALE));
}

// ---- Convolution ----

// Operations of which each reads the result of the one before.
typedef struct Chain {
    Describer *describer;
    const Problem *problem;
    Layout layout;
    Descriptor operations[4];
    int count;
    Descriptor result;
} Chain;

static Descriptor next_result(Chain *chain) {
    const Problem *problem = chain->problem;
    bool is_last = chain->count == problem->has_residual + problem->has_bias + (problem->activation != 0);
    int number = is_last ? OPERAND_RESULT : FIRST_VIRTUAL_TENSOR + chain->describer->virtual_count++;
    chain->result =
        describe_tensor(chain->describer, number, is_last ? problem->dtype : RABBET_FLOAT32, chain->layout);
    return chain->result;
}

static void add_convolution(Chain *chain) {
    Describer *describer = chain->describer;
    const Convolution *convolution = &chain->problem->convolution;
    const Window *window = &convolution->window;
#define BOTH_AXES(name, field)                                                  \
    {                                                                           \
        CUDNN_ATTR_CONVOLUTION_##name, CUDNN_TYPE_INT64, 2, (const int64_t[]) { \
            window->y.field, window->x.field                                    \
        }                                                                       \
    }
    Descriptor geometry = DESCRIBE(
        describer, CONVOLUTION, SETTING(CONVOLUTION_COMP_TYPE, DATA_TYPE, cudnnDataType_t, CUDNN_DATA_FLOAT),
        SETTING(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, int, CUDNN_CROSS_CORRELATION),
        SETTING(CONVOLUTION_SPATIAL_DIMS, INT64, int64_t, 2), BOTH_AXES(PRE_PADDINGS, pad_before),
        BOTH_AXES(POST_PADDINGS, pad_after), BOTH_AXES(DILATIONS, dilation),
        BOTH_AXES(FILTER_STRIDES, stride));
#undef BOTH_AXES
    int64_t dtype = chain->problem->dtype;
    Descriptor input =
        describe_tensor(describer, OPERAND_LEFT, dtype,
                        channels_last(window->images, window->y.input, window->x.input, window->channels));
    Descriptor weights = describe_tensor(describer, OPERAND_RIGHT, dtype,
                                         channels_last(convolution->filters, window->y.taps, window->x.taps,
                                                       window->channels / convolution->groups));
    Descriptor result = next_result(chain);
    chain->operations[chain->count++] = DESCRIBE(
        describer, OPERATION_CONVOLUTION_FORWARD, LINK(OPERATION_CONVOLUTION_FORWARD_X, input),
        LINK(OPERATION_CONVOLUTION_FORWARD_W, weights), LINK(OPERATION_CONVOLUTION_FORWARD_Y, result),
        LINK(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, geometry),
        SETTING(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, float, 1),
        SETTING(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, float, 0));
}

static void add_pointwise(Chain *chain, cudnnPointwiseMode_t mode, Descriptor other) {
    Descriptor function = DESCRIBE(
        chain->describer, POINTWISE, SETTING(POINTWISE_MODE, POINTWISE_MODE, cudnnPointwiseMode_t, mode),
        SETTING(POINTWISE_MATH_PREC, DATA_TYPE, cudnnDataType_t, CUDNN_DATA_FLOAT));
    Descriptor input = chain->result;
    Descriptor result = next_result(chain);
    chain->operations[chain->count++] = DESCRIBE(
        chain->describer, OPERATION_POINTWISE, LINK(OPERATION_POINTWISE_PW_DESCRIPTOR, function),
        LINK(OPERATION_POINTWISE_XDESC, input), LINK(OPERATION_POINTWISE_YDESC, result),
        {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, other ? &other : NULL});
}

// In the order that cuDNN has ready-made kernels for.
static void add_layer(Chain *chain) {
    const Problem *problem = chain->problem;
    const Window *window = &problem->convolution.window;
    int64_t filters = problem->convolution.filters;
    chain->layout = channels_last(window->images, window->y.output, window->x.output, filters);
    add_convolution(chain);
    if (problem->has_residual)
        add_pointwise(chain, CUDNN_POINTWISE_ADD,
                      describe_tensor(chain->describer, OPERAND_RESIDUAL, problem->dtype, chain->layout));
    if (problem->has_bias)
        add_pointwise(
            chain, CUDNN_POINTWISE_ADD,
            describe_tensor(chain->describer, OPERAND_BIAS, problem->dtype, channels_last(1, 1, 1, filters)));
    if (problem->activation != ACTIVATION_NONE)
        add_pointwise(chain,
                      problem->activation == ACTIVATION_RELU ? CUDNN_POINTWISE_RELU_FWD
                                                             : CUDNN_POINTWISE_GELU_APPROX_TANH_FWD,
                      NULL);
}

// ---- Attention ----

static Descriptor describe_heads(const Chain *chain, int operand, const int64_t *steps) {
    const Attention *sizes = &chain->problem->attention;
    bool is_of_queries = operand == OPERAND_LEFT || operand == OPERAND_RESULT;
    Layout layout = {{sizes->batch, is_of_queries ? sizes->heads : sizes->key_heads,
                      is_of_queries ? sizes->queries : sizes->keys, sizes->width},
                     {steps[0], steps[1], steps[2], 1}};
    return describe_tensor(chain->describer, operand, chain->problem->dtype, layout);
}

static void add_attention(Chain *chain) {
    const Attention *sizes = &chain->problem->attention;
    Descriptor query = describe_heads(chain, OPERAND_LEFT, sizes->query_steps);
    Descriptor key = describe_heads(chain, OPERAND_RIGHT, sizes->key_steps);
    Descriptor value = describe_heads(chain, OPERAND_VALUE, sizes->value_steps);
    Descriptor result = describe_heads(chain, OPERAND_RESULT, sizes->result_steps);
    Descriptor scale =
        describe_tensor(chain->describer, OPERAND_SCALE, RABBET_FLOAT32, channels_last(1, 1, 1, 1));
    chain->operations[chain->count++] =
        DESCRIBE(chain->describer, OPERATION_SDPA_FWD, LINK(OPERATION_SDPA_FWD_QDESC, query),
                 LINK(OPERATION_SDPA_FWD_KDESC, key), LINK(OPERATION_SDPA_FWD_VDESC, value),
                 LINK(OPERATION_SDPA_FWD_ODESC, result), LINK(OPERATION_SDPA_FWD_SCALEDESC, scale));
}

Descriptor dnn_describe_problem(Describer *describer, cudnnHandle_t handle, const Problem *problem) {
    Chain chain = {describer, problem};
    (problem->kind == PROBLEM_ATTENTION ? add_attention : add_layer)(&chain);
    return DESCRIBE(
        describer, OPERATIONGRAPH,
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, chain.count, chain.operations},
        SETTING(OPERATIONGRAPH_HANDLE, HANDLE, cudnnHandle_t, handle));
}
