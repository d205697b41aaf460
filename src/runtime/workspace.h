// Lays out a stage's values, and its engines' scratch, in each device's workspace.
#pragma once

#include "runtime/plan.h"

// Sets the plan's offsets and workspace sizes. `scratch_bytes` has an entry for each step.
void workspace_lay_out(Plan *plan, const Routine *routine, const Stage *stage, const size_t *scratch_bytes,
                       Arena *scratch);
