// Which of a TensorFlow graph's nodes may share an engine, for all that Switch, Merge and frames care.
#pragma once

#include "graph/nature.h"

// As Format.find_zones. A default may yet be fed, so none is trusted.
const int *tensorflow_find_zones(const Graph *graph, Arena *arena);
