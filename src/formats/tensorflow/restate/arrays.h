// The TensorArrays of TensorFlow 0.12, which are restated as the third version. They differ in one thing: the
// flow begins at a Const, where it later became the array's own second output.
#pragma once

#include "formats/tensorflow/restate/survey.h"

// Whether it is TensorArrayV2, or an op on one.
bool is_early_array_op(const Node *node);
// Fills in the survey's `arrays`, once it knows which nodes are needed.
Error *survey_early_arrays(Survey *survey);
