// Copies a TensorFlow graph into the form that is lowered. The model's own stays as it was read.
//
// - Switch and Merge have become If and Case, and frames have become While.
// - There are no control edges. The nodes' order respects them, and what must run is among the effects.
// - A reference is a handle, and a ReadVariableOp comes just before each node that takes its value.
// - A branch that a constant rules out is gone, and so is what only feeds a log or an assertion. A
//   function is copied for the results that are read, and its other results and arguments are dummies.
// - A TensorArrayV2 and its ops have become the third version.
//
// Each node has the one that it stands for as its source.
#pragma once

#include "formats/format.h"

Error *tensorflow_restate(const Model *model, Arena *arena, Graph **out_graph);
