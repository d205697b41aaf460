// Applies the options that cut and fix a model, to its graph in its own dialect.
#pragma once

#include "driver/options.h"
#include "formats/format.h"

Error *model_tailor(Model *model, const Options *options);
