// From TensorFlow to the core.
#pragma once

#include "formats/format.h"

bool tensorflow_supports(const Model *model, const Node *node);
Error *tensorflow_lower(const Model *model, Graph *core);
