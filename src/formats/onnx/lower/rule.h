// How ONNX's lowering rules are listed: by domain, op and opset.
#pragma once

#include "formats/lowering/lowering.h"

// The opsets after the core's only add to it.
enum { NEWEST = 28 };

// An op's first form may be listed from opset 1, since tools write some ops into older opsets than theirs.
typedef struct LoweringRule {
    const char *op_name;
    int first_opset;
    int last_opset;
    Error *(*lower)(Lowering *lowering);
} LoweringRule;

typedef struct LoweringFamily {
    const char *domain;
    const LoweringRule *rules;
    int count;
} LoweringFamily;
