// What a user asks of quantization.
#pragma once

#include "graph/dtype.h"

typedef enum MethodKind {
    METHOD_AUTOMATIC,
    METHOD_MINMAX,
    METHOD_AVERAGE,
    METHOD_PERCENTILE,
    METHOD_ENTROPY,
} MethodKind;

typedef struct Method {
    MethodKind kind;
    double percentile;
} Method;

typedef struct Scheme {
    rabbet_quantization_mode mode;
    DType activations;
    DType weights;
    bool is_per_tensor;
    bool has_integer_inputs;
    bool has_integer_outputs;
    bool is_for_litert; // and not for ONNX's runtimes
} Scheme;

typedef struct SampleSource {
    int64_t count;
    rabbet_sample_function read; // NULL if none was given
    void *context;
} SampleSource;

typedef struct Progress {
    void (*handler)(void *context, const char *task, int64_t done, int64_t total);
    void *context;
} Progress;

typedef struct Request {
    Scheme scheme;
    Method method;
    SampleSource samples;
    double max_error; // 0 for no limit
    Progress progress;
} Request;

static inline void progress_report(const Progress *progress, const char *task, int64_t done, int64_t total) {
    if (progress->handler && task)
        progress->handler(progress->context, task, done, total);
}
