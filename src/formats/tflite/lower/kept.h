// Which nodes stay whole while a model is lowered only to be raised to TFLite or Circle again.
#pragma once

#include "formats/lowering/kept.h"

bool tflite_is_kept(const Model *model, const Node *node);
// A rule for those that have no other, or whose own would bring state or complex numbers into the core.
Error *tflite_lower_declared(Lowering *lowering);
