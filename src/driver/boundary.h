// The types of a model's outputs, once a cut or a new shape has left them undeclared or out of date.
#pragma once

#include "driver/options.h"
#include "formats/format.h"

// A view of the model whose outputs are typed as far as lowering can tell. Its graph may only be read.
// Fails if lowering shows that the model no longer makes sense.
Error *model_type_outputs(const Model *model, Arena *arena, const Warnings *warnings, Model *out_view);
