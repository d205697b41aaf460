// The CPU back end. An engine is a list of steps, each a node or a few fused ones: step.h says how they
// are written, steps/ holds them, and kernels/ holds their inner loops.
#pragma once

#include <rabbet/backend.h>

extern const rabbet_backend cpu_backend;

// The instruction set in use: the processor's best, unless RABBET_ISA caps it.
const char *cpu_isa_name(void);
