// What an engine node holds, and one call of it.
#pragma once

#include <stdio.h>

#include "api.h"

typedef struct Segment {
    char *graph; // a GraphDef
    size_t graph_size;
    int input_count;
    int output_count;
    rabbet_precision precision;
} Segment;

typedef struct Call {
    TF_OpKernelContext *context;
    TF_Status *status;
    TF_Tensor **inputs;
    TF_Tensor **outputs; // NULL until they are made
} Call;

// The name of one of the embedded graph's ends.
typedef struct EndName {
    char text[32];
} EndName;

static inline EndName end_name(const char *prefix, int index) {
    EndName name;
    snprintf(name.text, sizeof name.text, "%s%d", prefix, index);
    return name;
}
