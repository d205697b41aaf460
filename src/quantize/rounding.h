// Makes the quantized graph: a copy of the surveyed one, with QuantizeLinear and DequantizeLinear around the
// chosen units.
#pragma once

#include "quantize/survey.h"

// Fills the empty root. Where the scheme has integer inputs or outputs, they are rounded in any case, but
// keep their type unless `changes_ends` is set: so the model can be measured on the float samples.
Error *rounding_build(const Survey *survey, const bool *choice, bool changes_ends, Graph *root);
