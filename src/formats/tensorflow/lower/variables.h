// What nodes do with TensorFlow's variables: resources, and TensorFlow 1's references.
#pragma once

#include "formats/lowering/lowering.h"

// To the variable in the first input.
typedef enum Access { ACCESS_NONE, ACCESS_READS, ACCESS_ASSIGNS } Access;

Access tensorflow_access(const Node *node);
// Whether the node's output, if it has one, stands for a variable wherever a tensor could.
bool tensorflow_gives_reference(const Node *node);

// Gives the variables their checkpoint's values, and finds which are only read.
Error *tensorflow_initialize(const CallScope *scope, Graph *core);
