// Reads GraphDefs, MetaGraphDefs and SavedModels, binary or text. The model's record is a TensorflowGraph.
#pragma once

#include "formats/format.h"

bool tensorflow_recognizes(Bytes bytes);
Error *tensorflow_read(Model *model, const ModelFile *file);
