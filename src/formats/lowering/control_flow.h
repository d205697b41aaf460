// Branches and loops whose bodies are graphs of the model. Both set the node's outputs, and both pass the
// variables through.
#pragma once

#include "formats/lowering/lowering.h"

// `condition` is one boolean. The branches are in the order of IF_THEN and IF_ELSE, and both take the
// arguments.
Error *lower_branching(Lowering *lowering, Value *condition, const Graph *const branches[2],
                       ValueList arguments);

// The same for any number of branches. `index` is an int64 that is not negative, and the last branch serves
// for any beyond it.
Error *lower_cases(Lowering *lowering, Value *index, const Graph *const *branches, int count,
                   ValueList arguments);

// What a branch gives for a result that only another has. It takes the other's type.
Value *build_absent(Builder *builder);

// While, as TensorFlow and TFLite have it: both graphs take all of the node's inputs, and the body gives
// their next values.
Error *lower_while(Lowering *lowering, const Graph *condition, const Graph *body);
