// The QuantizeLinear and DequantizeLinear nodes that steps can take: those between float32 and integers, with
// one scale.
#pragma once

#include "backends/cpu/step.h"
#include "ops/groups.h"

#define DTYPES_BYTE (DTYPE(INT8) | DTYPE(UINT8))

// Whether it is one with integers of these types, and constant parameters.
bool conversion_is_plain(const Node *node, DTypeSet dtypes);
// Whether it is one with bytes, and parameters that come at run time.
bool conversion_is_dynamic(const Node *node);

Rounder rounder_for(DType dtype, int32_t zero_point, bool ties_away);
// For a plain QuantizeLinear.
Rounder rounder_of(const Node *quantize);

// A conversion's parameters, for a job to read as it runs.
typedef struct Parameters {
    DType dtype;
    const float *scale;
    const void *zero_point; // or NULL
} Parameters;

void parameters_plan(Planner *planner, const Node *conversion, Parameters *parameters);
int32_t parameters_zero_point(const Parameters *parameters);
