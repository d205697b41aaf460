// Simplifying a model before it is partitioned.
#pragma once

#include "driver/load.h"

// As for a file, but without the passes that would bring in an op that the selection leaves out.
Error *model_simplify(rabbet_model *model, const Options *options, rabbet_model **out_model);
