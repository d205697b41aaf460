// Making the tensors that a model's inputs take.
#pragma once

#include "feed.h"

// Leaves in the feed a tensor of the input's type. The library checks its shape.
void input_fit(const rabbet_value *input, Feed *feed);
// The same tensor for the same seed, with values that most models accept.
rabbet_tensor *input_invent(const rabbet_value *input, int seed);
