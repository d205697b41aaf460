// Finds the values of a MetaGraph's variables. Their names say little about their keys in the checkpoint, so
// the ops that would restore and initialize them are followed instead.
#pragma once

#include "formats/tensorflow/flatten.h"
#include "formats/tensorflow/read_graph.h"

#define INIT_SIGNATURE "__saved_model_init_op"

// Fills in `source->variables`, for those that `served` has kept. Without a checkpoint, `prefix` is NULL.
Error *tensorflow_restore(const TensorflowMetaGraph *meta, const char *prefix, const Flattener *served,
                          GraphSource *source);
