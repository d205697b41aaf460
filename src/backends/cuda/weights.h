// Brings constants to the device. Kernels narrow and reorder them there, and the result is shared by
// every plan that would have made the same.
#pragma once

#include "plan.h"

// Gives an address to each of the launch's buffers that is neither scratch nor a boundary. Any kernels
// that pack them must have been built.
Error *weights_provide(Plan *plan, Arena *scratch, const Launch *launch);
