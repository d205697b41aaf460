// A model's own functions. Each call is lowered in place, as the function's body with the call's attributes.
#pragma once

#include "formats/onnx/lower/rule.h"

// Fills in what the functions' records say of their expansion. It belongs to reading, since the model must
// not change afterwards.
void functions_survey(const Model *model);
// Refuses a model whose calls would expand without end, or beyond reason.
Error *functions_check(const Model *model);

Error *lower_call(Lowering *lowering);
// An attribute of a node, with any reference to the call's followed. It has no name if that is absent.
Error *scope_resolve(const CallScope *scope, const Attribute *attribute, Attribute *out_resolved);
