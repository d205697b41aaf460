// From a model to a file: as it is, or lowered, rewritten and raised.
#pragma once

#include "driver/load.h"

Error *model_convert(const rabbet_model *model, const char *path, const Options *options);
