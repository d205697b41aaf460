// From a model to a file: as it is, or lowered, rewritten and raised.
#pragma once

#include "driver/load.h"

Error *model_convert(const rabbet_model *model, const char *path, const Options *options,
                     const rabbet_host *host);
// What would be written in the model's own format. It lives in the arena, and borrows from the model.
Error *model_rewrite(Arena *arena, const rabbet_model *model, const Options *options, Model *out_model);
