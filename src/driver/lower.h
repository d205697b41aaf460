// From a model in any format to a core graph.
#pragma once

#include "formats/format.h"

// The graph lives in `arena`, and borrows from the model. Ops that the outputs need and that Rabbet does
// not know are refused all at once.
Error *model_lower(const Model *model, Arena *arena, Graph **out_core);

// The model as its format's `lower` must be given it.
Error *model_restate(const Model *model, Arena *arena, const Model **out_model);
