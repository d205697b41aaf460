// Moves a file's tables between TFLite and Circle.
#pragma once

#include "formats/tflite/schema.h"

// The result is a copy down to the tensors. What the variant `to` lacks is refused all at once.
Error *tflite_fit(Arena *arena, const TfliteModel *tables, TfliteVariant from, TfliteVariant to,
                  TfliteModel **out_tables);
