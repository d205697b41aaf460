// What a user has asked for. The pipelines in this folder read it.
#pragma once

#include "base/text.h"
#include "ops/custom.h"
#include "runtime/program.h"

typedef struct InputOption {
    const char *name;
    DType dtype;
} InputOption;

typedef struct ShapeOption {
    const char *input;
    Shape shape;
} ShapeOption;

typedef struct DimOption {
    const char *name;
    int64_t size;
} DimOption;

typedef struct rabbet_options {
    Arena *arena;
    VECTOR(InputOption) inputs;
    StringVector outputs;
    VECTOR(ShapeOption) shapes;
    VECTOR(DimOption) dims;
    CustomKernels kernels;

    StringVector backends;
    rabbet_precision precision;
    size_t workspace_limit;
    int threads;
    Pool *pool;
    Warnings warnings;
} Options;
