// What the rest of the raiser needs to know of subgraphs and state.
#pragma once

#include "formats/tflite/raise/raising.h"

// The option that names one of the node's regions.
Attribute region_attribute(const char *name, int index);
// Gives each output a tensor of its own, but for what a WHILE's body hands on unchanged.
void tflite_separate_outputs(Graph *graph);
// Turns a core graph's hidden inputs and outputs into resource variables.
void tflite_raise_state(Graph *core);
