// Runs If and Loop. Their bodies are routines like any other, with their own engines and plans.
#pragma once

#include "runtime/session.h"

Error *control_flow_run(Frame *frame, const Step *step);
