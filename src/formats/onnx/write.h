// Writes a graph in ONNX's dialect as a file, with its weights beside it if need be.
#pragma once

#include "formats/format.h"

Error *onnx_write(const Model *model, Arena *scratch, const char *path, const Extension *extension);
