// Which kernels this processor can run.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "base/error.h"

// From the best, at 0, to the scalar ones; then NULL.
const Kernels *isa_available(int index);
// NULL if the processor has none to go with these. The scalar ones are plain C, and only show the rounding.
const Bf16Kernels *isa_bf16(const Kernels *kernels);
// The best that RABBET_ISA allows. They are set even if its value is unknown, which is an error.
Error *isa_choose(const Kernels **out_kernels);
