// The CPU back end. An engine is a list of steps, each a node or a few fused ones: step.h says how they
// are written, steps/ holds them, and kernels/ holds their inner loops.
#pragma once

#include <rabbet/backend.h>

#include "graph/store.h"

extern const rabbet_backend cpu_backend;

// Has the engines that this context compiles look for their packed weights in the cache, or add them to it.
void cpu_use_cache(void *context, PackCache *cache);

// Why the engines that this context has compiled all run in fp32, or NULL if they do not.
const char *cpu_why_fp32(const void *context);

// The instruction set in use: the processor's best, unless RABBET_ISA caps it.
const char *cpu_isa_name(void);
