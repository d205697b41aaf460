// The table of kernels. Every file in this folder is compiled once for each instruction set, and most end
// by defining a group:
//
//     const GemmKernels ISA_NAME(gemm_kernels) = {...};
//
// Kernels run on the calling thread, allocate nothing, and touch no byte outside their operands.
#pragma once

#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/cell.h"
#include "backends/cpu/kernels/copy.h"
#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/kernels/dots.h"
#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/kernels/integer_gemm.h"
#include "backends/cpu/kernels/integer_quads.h"
#include "backends/cpu/kernels/integer_windows.h"
#include "backends/cpu/kernels/matvec.h"
#include "backends/cpu/kernels/narrow.h"
#include "backends/cpu/kernels/normalization.h"
#include "backends/cpu/kernels/pooling.h"
#include "backends/cpu/kernels/reduction.h"
#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/kernels/strassen.h"
#include "backends/cpu/kernels/winograd.h"

// clang-format off
#define KERNEL_GROUPS(GROUP)                  \
    GROUP(ActivationKernels, activation)      \
    GROUP(DepthwiseKernels, depthwise)        \
    GROUP(NormalizationKernels, normalization)\
    GROUP(SoftmaxKernels, softmax)            \
    GROUP(StrassenKernels, strassen)          \
    GROUP(AttentionKernels, attention)        \
    GROUP(MatvecKernels, matvec)              \
    GROUP(NarrowKernels, narrow)              \
    GROUP(ElementwiseKernels, elementwise)    \
    GROUP(CellKernels, cell)                  \
    GROUP(CopyKernels, copy)                  \
    GROUP(ReductionKernels, reduction)        \
    GROUP(WinogradKernels, winograd)          \
    GROUP(DotKernels, dots)                   \
    GROUP(PoolingKernels, pooling)            \
    GROUP(IntegerKernels, integer)            \
    GROUP(IntegerWindowKernels, integer_windows) \
    GROUP(GemmKernels, gemm)
// clang-format on

#define KERNEL_GROUP_FIELD(Type, group) const Type *group; // NOLINT(bugprone-macro-parentheses)

typedef struct Kernels {
    const char *name; // of the instruction set
    int lanes;
    KERNEL_GROUPS(KERNEL_GROUP_FIELD)
    // An instruction set that adds a dot product of bytes has these of its own, and shares the others.
    const IntegerGemmKernels *integer_gemm;
    QuadKernel integer_quads; // NULL without one
} Kernels;
