// Quantization. The QuantizeLinear and DequantizeLinear nodes that labels can express wait until all other
// nodes are raised. Then groups are merged, and those that are left become QUANTIZE and DEQUANTIZE.
#pragma once

#include "formats/tflite/raise/labels.h"

#define BYTES (DTYPE(INT8) | DTYPE(UINT8))

bool tflite_is_label(const Node *node);
// Makes one op on integers of each group that LiteRT has a kernel for, and adds those ops to `merged`.
Error *tflite_merge_groups(Graph *graph, bool makes_hybrids, Arena *scratch, Map *merged);
// LiteRT's layers want activations and weights both signed or both unsigned. If a graph mixes them, this
// makes all signed that users do not see.
Error *tflite_settle_signs(Graph *graph);
