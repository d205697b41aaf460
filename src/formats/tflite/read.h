// Reads a TFLite or Circle file into the graph that records.h describes.
#pragma once

#include "formats/format.h"

Error *tflite_read(Model *model, const ModelFile *file);
