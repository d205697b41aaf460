// Turns the variables that are only read into constants.
#pragma once

#include "formats/tensorflow/read_graph.h"

// Changes the source's GraphDef, and the functions that such variables are passed to. Its library keeps only
// the functions that are used.
Error *tensorflow_freeze(GraphSource *source);
