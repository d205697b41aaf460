// Branches and loops whose bodies are graphs of the model. Both set the node's outputs, and both pass the
// variables through.
#pragma once

#include "formats/lowering/lowering.h"

// `condition` is one boolean. The branches are in the order of IF_THEN and IF_ELSE, and both take the
// arguments.
Error *lower_branching(Lowering *lowering, Value *condition, const Graph *const branches[2],
                       ValueList arguments);

// While, as TensorFlow and TFLite have it: both graphs take all of the node's inputs, and the body gives
// their next values.
Error *lower_while(Lowering *lowering, const Graph *condition, const Graph *body);
