// Problems as graphs of cuDNN's descriptors.
#pragma once

#include "device/queue.h"

typedef cudnnBackendDescriptor_t Descriptor;

// A tensor's number is its operand's, or one of these.
enum { OPERAND_SCALE = OPERAND_COUNT, FIRST_VIRTUAL_TENSOR };

// After a failure it does nothing more, so that a description can be checked once, at its end.
typedef struct Describer {
    Arena *arena; // owns the descriptors
    Error *error;
    int64_t operands[OPERAND_COUNT];
    int operand_count;
    int virtual_count;
} Describer;

typedef struct Setting {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} Setting;

#define SETTING(name, type, Type, value)                   \
    {                                                      \
        CUDNN_ATTR_##name, CUDNN_TYPE_##type, 1, &(Type) { \
            value                                          \
        }                                                  \
    }
#define LINK(name, descriptor) SETTING(name, BACKEND_DESCRIPTOR, Descriptor, descriptor)
#define DESCRIBE(describer, kind, ...) \
    dnn_describe(describer, CUDNN_BACKEND_##kind##_DESCRIPTOR, (const Setting[]){__VA_ARGS__, {0}})

Error *dnn_check(cudnnStatus_t status, const char *call);
#define DNN(function, ...) dnn_check(function(__VA_ARGS__), #function)

// Without settings, the descriptor is left blank for cuDNN to fill.
Descriptor dnn_describe(Describer *describer, cudnnBackendDescriptorType_t kind, const Setting *settings);
Descriptor dnn_describe_problem(Describer *describer, cudnnHandle_t handle, const Problem *problem);
