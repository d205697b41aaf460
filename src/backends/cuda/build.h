// Compiles and loads kernels, several at once, since each takes NVRTC a good part of a second.
#pragma once

#include "plan.h"

typedef VECTOR(Kernel *) Kernels;

// Adds those that the method still lacks, with the ones that pack its weights.
void kernels_collect(Arena *arena, Kernels *kernels, const Method *method);
Error *kernels_build(Context *context, Arena *arena, Kernels kernels);
