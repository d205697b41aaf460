// Writes a GraphDef, binary or text. Each node is written as it was read, but for its edges.
#pragma once

#include "formats/format.h"

Error *tensorflow_write(const Model *model, Arena *scratch, const char *path, const Extension *extension);
