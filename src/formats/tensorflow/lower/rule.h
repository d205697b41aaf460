// How TensorFlow's lowering rules are listed, and what they share.
#pragma once

#include "formats/lowering/shaping.h"
#include "formats/tensorflow/records.h"

typedef struct TensorflowRule {
    const char *op_name;
    Error *(*lower)(Lowering *lowering); // NULL if the core op takes the inputs as they are
    const char *core_op;                 // for rules that serve several ops
    bool takes_complex;                  // as a last axis of 2; other rules are not given any
    const void *detail;                  // whatever else such a rule needs to know
} TensorflowRule;

typedef struct TensorflowFamily {
    const TensorflowRule *rules;
    int count;
} TensorflowFamily;

// The `core_op` and the `detail` of the node's rule.
const char *tensorflow_core_op(const Lowering *lowering);
const void *tensorflow_rule_detail(const Lowering *lowering);
// The type that an attribute such as T names.
DType tensorflow_type_attribute(const Lowering *lowering, const char *attribute, DType fallback);
// Whether the node's attribute T, or another that gives the type of its data, is complex.
bool tensorflow_is_complex(const Lowering *lowering);
