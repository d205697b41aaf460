// Which parts of a TensorFlow graph can be models of their own.
#pragma once

#include "formats/format.h"

// As Format.check_part. A part that has some of a condition or a loop of Switch nodes must have all of it.
Error *tensorflow_check_part(const Model *whole, const NodeVector *nodes, Arena *scratch);
