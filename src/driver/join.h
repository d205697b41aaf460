// One model from several that are joined by name, such as the parts of a partition.
//
// Its graph has a node for each part, whose region is that part's graph. The parts may be of any formats.
#pragma once

#include "driver/load.h"

Error *models_join(rabbet_model *const *parts, int count, const Options *options, rabbet_model **out_model);
