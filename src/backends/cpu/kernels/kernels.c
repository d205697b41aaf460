#include "backends/cpu/kernels/integer_words.h"

#define DECLARE_GROUP(Type, group) extern const Type ISA_NAME(group##_kernels);
#define LIST_GROUP(Type, group) &ISA_NAME(group##_kernels),

KERNEL_GROUPS(DECLARE_GROUP)

extern const IntegerGemmKernels DOT_NAME(integer_gemm_kernels);

const Kernels DOT_NAME(kernels) = {ISA_TEXT, LANES,
                                   KERNEL_GROUPS(LIST_GROUP) & DOT_NAME(integer_gemm_kernels), QUAD_KERNEL};
