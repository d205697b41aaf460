// Reads GraphDefs, MetaGraphDefs and SavedModels, binary or text. The model's record is a TensorflowGraph.
#pragma once

#include "formats/format.h"

bool tensorflow_recognizes(Bytes bytes);
Error *tensorflow_read(Model *model, const ModelFile *file);
// The file to read for a path that a user gives: itself, or what is in it if it is a SavedModel's folder.
Error *tensorflow_locate(Arena *arena, const char *path, const char **out_path);
