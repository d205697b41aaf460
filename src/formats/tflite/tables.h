// Makes the tables of a file from a graph that was cut, fixed or raised.
#pragma once

#include "formats/format.h"
#include "formats/tflite/schema.h"

// They may still hold what `variant` lacks.
Error *tflite_make_tables(const Model *model, TfliteVariant variant, Arena *arena,
                          const TfliteModel **out_tables);
