// A plan's first run, which chooses each step's method by timing them on the run's own data.
#pragma once

#include "plan.h"

// Leaves the plan unprepared if the run is cancelled.
Error *plan_prepare(Plan *plan, const rabbet_call *call);
