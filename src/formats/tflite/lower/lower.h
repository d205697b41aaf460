// From TFLite and Circle to the core.
#pragma once

#include "formats/format.h"

bool tflite_supports(const Model *model, const Node *node);
Error *tflite_lower(const Model *model, Graph *core);

// Fills in the effects of one graph, whose regions are complete.
void tflite_find_effects(Graph *graph);
