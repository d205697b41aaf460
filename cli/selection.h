// The options that choose where nodes go.
#pragma once

#include "command.h"

// Adds the call's selection, from its lists or from its .part file, to the options.
void selection_apply(const Call *call, rabbet_options *options);
