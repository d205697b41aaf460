// Runs a segment in TensorFlow itself. That is for when Rabbet cannot, so the user gets the answer or the
// error that there would have been without the plug-in.
#pragma once

#include "segment.h"

typedef struct Native Native;

// NULL on failure.
Native *native_create(const Segment *segment, TF_Status *status);
void native_destroy(Native *native);
// Makes the call's outputs. Safe from many threads at once.
void native_run(const Native *native, Call *call);
