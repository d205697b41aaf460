// From a graph that TensorFlow is about to run to one in which engine nodes do what Rabbet can.
#pragma once

#include <rabbet/private/tensorflow.h>

#include "driver/split.h"

typedef struct Describer {
    rabbet_describe_function describe;
    void *context;
} Describer;

// As rabbet_tensorflow_rewrite.
Error *graph_rewrite(Bytes graph, const Options *options, Describer describer, rabbet_partition **out_split,
                     Bytes *out_graph);
