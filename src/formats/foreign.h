// Files that people pass for models by mistake, and what to tell them.
#pragma once

#include "base/error.h"

// Says what a file that no format claims really is.
Error *foreign_explain(Bytes bytes) __attribute__((returns_nonnull));
// For a file of bare weights, which may hold any bytes: fails if Git LFS left a pointer in its place.
Error *foreign_check_weights(Bytes bytes);
