// Writes a model in TFLite's dialect as a file of either variant.
#pragma once

#include "formats/format.h"
#include "formats/tflite/schema.h"

// Fails as writing would, if the variant lacks something that the model has.
Error *tflite_check_variant(const Model *model, TfliteVariant variant, Arena *scratch);
Error *tflite_write(const Model *model, TfliteVariant variant, Arena *scratch, const char *path);
