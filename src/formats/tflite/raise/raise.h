// From the core to TFLite and Circle.
#pragma once

#include "formats/format.h"

// Neither format numbers its sets of ops. These tell the two apart.
enum { TFLITE_OPSET = 1, CIRCLE_OPSET };

// The target's opset chooses between them.
Error *tflite_raise(const Model *source, Graph *core, Target *target, Model *out_model);
PassSet tflite_unwanted_passes(int opset);
