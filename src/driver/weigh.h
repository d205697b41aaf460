// What lowering tells of a model's parts: the types at their boundaries, their arithmetic and their traffic.
#pragma once

#include "driver/split.h"

// Fills in the types and each part's figures, as far as the model can be lowered.
void split_weigh(rabbet_partition *split);
