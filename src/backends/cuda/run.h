// Runs a plan, as one CUDA graph once its addresses have settled.
#pragma once

#include "plan.h"

Error *plan_run(Plan *plan, const rabbet_call *call);
// Releases what runs have made outside the arena of a plan.
void plan_forget_runs(void *resource);
