// A selection as it bears on a whole model.
#pragma once

#include "driver/options.h"
#include "formats/format.h"
#include "passes/passes.h"

// Reports each pattern that matches nothing, with the nearest name.
Error *selection_check(const Model *model, const Selection *selection, const Warnings *warnings,
                       Arena *arena);

// Runs the passes on the model's core graph, but lets none merge nodes that are bound for different places.
Error *selection_optimize(const Model *model, const Selection *selection, Graph *core,
                          const PassOptions *options);
