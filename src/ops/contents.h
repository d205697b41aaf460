// Carries the partial contents of small integer tensors through elementwise ops, so that what is known of a
// shape survives the arithmetic that exporters do on it.
#pragma once

#include "ops/op.h"

// One element of the output from one of each input. A symbol is a size, so it is never negative.
typedef Dim (*ElementRule)(const OpCall *call, const Dim *operands);

// For the end of a shape rule. Does nothing unless an input has partial contents and the output may.
void op_derive_contents(const OpCall *call, ElementRule rule);
