// The part of TensorFlow's C API that the plug-in calls. It is declared here and found with dlsym, so that
// building needs no TensorFlow.
#pragma once

#include <rabbet/private/tensorflow.h>

typedef struct TF_Graph TF_Graph;
typedef struct TF_GraphProperties TF_GraphProperties;
typedef struct TF_GrapplerItem TF_GrapplerItem;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_Operation TF_Operation;
typedef struct TF_Session TF_Session;
typedef struct TF_SessionOptions TF_SessionOptions;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_Status TF_Status;
typedef struct TF_Tensor TF_Tensor;

enum { TF_OK = 0, TF_INVALID_ARGUMENT = 3, TF_RESOURCE_EXHAUSTED = 8 };

typedef struct TF_Buffer {
    const void *data;
    size_t length;
    void (*deallocate)(void *data, size_t length);
} TF_Buffer;

typedef struct TF_Output {
    TF_Operation *operation;
    int index;
} TF_Output;

typedef struct TP_Optimizer {
    size_t size;
    void *extension;
    void *(*create)(void);
    void (*optimize)(void *optimizer, const TF_Buffer *graph, const TF_GrapplerItem *item, TF_Buffer *result,
                     TF_Status *status);
    void (*destroy)(void *optimizer);
} TP_Optimizer;

typedef struct TP_OptimizerRegistration {
    size_t size;
    void *extension;
    int32_t version[3];
    const char *device_type;
    void *toggles; // of Grappler's own passes
    TP_Optimizer *optimizer;
} TP_OptimizerRegistration;

// Each one's result, name without "TF_", and parameters.
// clang-format off
#define TENSORFLOW_FUNCTIONS(X) \
    X(TF_Status *, NewStatus, void) \
    X(void, DeleteStatus, TF_Status *) \
    X(void, SetStatus, TF_Status *, int code, const char *message) \
    X(int, GetCode, const TF_Status *) \
    X(const char *, Message, const TF_Status *) \
    X(TF_Buffer *, NewBuffer, void) \
    X(void, DeleteBuffer, TF_Buffer *) \
    X(TF_Tensor *, AllocateTensor, int type, const int64_t *dims, int rank, size_t bytes) \
    X(void, DeleteTensor, TF_Tensor *) \
    X(int, TensorType, const TF_Tensor *) \
    X(int, NumDims, const TF_Tensor *) \
    X(int64_t, Dim, const TF_Tensor *, int axis) \
    X(size_t, TensorByteSize, const TF_Tensor *) \
    X(void *, TensorData, const TF_Tensor *) \
    X(size_t, DataTypeSize, int type) \
    X(TF_OpDefinitionBuilder *, NewOpDefinitionBuilder, const char *op) \
    X(void, OpDefinitionBuilderAddInput, TF_OpDefinitionBuilder *, const char *) \
    X(void, OpDefinitionBuilderAddOutput, TF_OpDefinitionBuilder *, const char *) \
    X(void, OpDefinitionBuilderAddAttr, TF_OpDefinitionBuilder *, const char *) \
    X(void, OpDefinitionBuilderSetShapeInferenceFunction, TF_OpDefinitionBuilder *, \
      void (*)(TF_ShapeInferenceContext *, TF_Status *)) \
    X(void, ShapeInferenceContextSetUnknownShape, TF_ShapeInferenceContext *, TF_Status *) \
    X(void, RegisterOpDefinition, TF_OpDefinitionBuilder *, TF_Status *) \
    X(TF_KernelBuilder *, NewKernelBuilder, const char *op, const char *device, \
      void *(*create)(TF_OpKernelConstruction *), void (*compute)(void *, TF_OpKernelContext *), \
      void (*destroy)(void *)) \
    X(void, RegisterKernelBuilder, const char *name, TF_KernelBuilder *, TF_Status *) \
    X(void, OpKernelConstruction_GetAttrSize, TF_OpKernelConstruction *, const char *name, int32_t *count, \
      int32_t *bytes, TF_Status *) \
    X(void, OpKernelConstruction_GetAttrString, TF_OpKernelConstruction *, const char *name, char *, size_t, \
      TF_Status *) \
    X(void, OpKernelConstruction_GetAttrInt32, TF_OpKernelConstruction *, const char *name, int32_t *, \
      TF_Status *) \
    X(void, OpKernelConstruction_GetAttrInt32List, TF_OpKernelConstruction *, const char *name, int32_t *, \
      int count, TF_Status *) \
    X(void, OpKernelConstruction_Failure, TF_OpKernelConstruction *, TF_Status *) \
    X(void, OpKernelContext_Failure, TF_OpKernelContext *, TF_Status *) \
    X(void, GetInput, TF_OpKernelContext *, int index, TF_Tensor **, TF_Status *) \
    X(void, SetOutput, TF_OpKernelContext *, int index, const TF_Tensor *, TF_Status *) \
    X(int, ExpectedOutputDataType, TF_OpKernelContext *, int index) \
    X(int64_t, GetStepId, TF_OpKernelContext *) \
    X(void, GetSerializedConfigProto, TF_OpKernelContext *, TF_Buffer *, TF_Status *) \
    X(void, GetNodesToPreserveListSize, const TF_GrapplerItem *, int *count, size_t *bytes, TF_Status *) \
    X(void, GetNodesToPreserveList, const TF_GrapplerItem *, char **names, size_t *lengths, int count, \
      void *storage, size_t bytes, TF_Status *) \
    X(TF_GraphProperties *, NewGraphProperties, const TF_GrapplerItem *) \
    X(void, DeleteGraphProperties, TF_GraphProperties *) \
    X(void, InferStatically, TF_GraphProperties *, unsigned char trusts_feeds, unsigned char is_aggressive, \
      unsigned char gives_input_values, unsigned char gives_output_values, TF_Status *) \
    X(void, GetOutputPropertiesListSize, TF_GraphProperties *, const char *node, int *count, TF_Status *) \
    X(void, GetOutputPropertiesList, TF_GraphProperties *, const char *node, TF_Buffer **, int count, \
      TF_Status *) \
    X(TF_Graph *, NewGraph, void) \
    X(void, DeleteGraph, TF_Graph *) \
    X(TF_ImportGraphDefOptions *, NewImportGraphDefOptions, void) \
    X(void, DeleteImportGraphDefOptions, TF_ImportGraphDefOptions *) \
    X(void, GraphImportGraphDef, TF_Graph *, const TF_Buffer *, const TF_ImportGraphDefOptions *, TF_Status *) \
    X(TF_Operation *, GraphOperationByName, TF_Graph *, const char *name) \
    X(TF_SessionOptions *, NewSessionOptions, void) \
    X(void, DeleteSessionOptions, TF_SessionOptions *) \
    X(void, SetConfig, TF_SessionOptions *, const void *config, size_t size, TF_Status *) \
    X(TF_Session *, NewSession, TF_Graph *, const TF_SessionOptions *, TF_Status *) \
    X(void, DeleteSession, TF_Session *, TF_Status *) \
    X(void, SessionRun, TF_Session *, const TF_Buffer *options, const TF_Output *feeds, TF_Tensor *const *, int, \
      const TF_Output *fetches, TF_Tensor **, int, const TF_Operation *const *targets, int, TF_Buffer *metadata, \
      TF_Status *)

#define DECLARE_MEMBER(Result, name, ...) Result (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
// clang-format on

typedef struct Tensorflow {
    TENSORFLOW_FUNCTIONS(DECLARE_MEMBER)
} Tensorflow;

extern Tensorflow tf;

// Fills in `tf` from the TensorFlow that the process has loaded. Returns NULL, or the name of what it lacks.
const char *tensorflow_find(void);

static inline bool is_ok(const TF_Status *status) {
    return tf.GetCode(status) == TF_OK;
}

// Zeroed. Without memory, it is NULL and the status says so.
void *allocate(size_t count, size_t size, TF_Status *status);

// A tensor's type and shape.
typedef struct Form {
    rabbet_dtype dtype; // RABBET_UNDEFINED if Rabbet cannot take the tensor
    int rank;
    int64_t dims[RABBET_MAX_RANK]; // -1 where open
} Form;

Form form_of(const TF_Tensor *tensor);
rabbet_dtype dtype_of(int tensorflow_type);
// A tensor of ours over the same memory.
rabbet_error *wrap_tensor(const TF_Tensor *tensor, rabbet_tensor **out_wrapper);
