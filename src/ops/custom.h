// Ops whose kernels the user has registered. Each node gets an Op of its own, which remembers the file's
// node, so that the user's functions can read its attributes in the file's own terms.
#pragma once

#include "ops/builder.h"

typedef struct CustomKernel {
    const char *domain;
    const char *op_name;
    rabbet_kernel_function infer;
    rabbet_kernel_function run;
    void *context;
} CustomKernel;

typedef VECTOR(CustomKernel) CustomKernels;

// Adds a copy, names and all.
void custom_kernels_add(Arena *arena, CustomKernels *kernels, CustomKernel kernel);
// The last that was added for the op of a file's node, or NULL.
const CustomKernel *custom_kernels_find(const CustomKernels *kernels, const Node *source);

// The file's node that a core node runs the user's kernel for; NULL for any other.
const Node *custom_source(const Node *node);

// The inputs and outputs are as many as the source's.
void build_custom(Builder *builder, const CustomKernel *kernel, const Node *source, ValueList inputs,
                  Value **out_outputs);
