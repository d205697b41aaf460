// In TFLite, scales and zero points are labels on tensors, which every op that reads one goes by. In the
// core, each reader says for itself what the integers mean.
#pragma once

#include "formats/tflite/raise/raising.h"
#include "ops/groups.h"

Quantization quantization_of(Arena *arena, const Scaling *scaling);
// Gives a computed value or a new constant its label.
void value_label(Value *value, const Quantization *quantization);
// Gives it the type and the label of a QuantizeLinear's or a DequantizeLinear's integers.
void value_label_like(Value *value, const Node *like);
// What a DequantizeLinear reads, labelled as it says.
Value *build_stored(Builder *builder, const Node *dequantize);

// An output that is only rearranged takes the label of its source. Any other op on integers as such, which
// `heeds_labels` lacks, gets a copy without one.
void labels_settle(Graph *graph, const Map *heeds_labels);
