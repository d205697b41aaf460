// Makes a frozen GraphDef of a SavedModel or a MetaGraph: one signature, with its calls inlined, its
// variables restored, and its inputs and outputs under its keys.
#pragma once

#include "formats/format.h"
#include "formats/tensorflow/read_graph.h"

// These fill in a source that has only its decoder.
Error *tensorflow_open_saved_model(const TensorflowSavedModel *saved, const ModelFile *file,
                                   GraphSource *source);
// The checkpoint of NAME.meta is NAME, if it is there.
Error *tensorflow_open_meta_graph(const TensorflowMetaGraph *meta, const ModelFile *file,
                                  GraphSource *source);
