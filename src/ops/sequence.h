// How the ops on sequences read their parameters, for those who work out a sequence at compile time.
#pragma once

#include "graph/tensor.h"

// Checks a position, and counts it from the front. NULL means the back.
Error *sequence_position(const Tensor *given, int64_t length, bool is_insertion, int64_t *out_position);

// The parts into which SplitToSequence cuts an axis. `split` is its second input, or NULL.
Dim split_part_count(const Tensor *split, Dim size);
int64_t split_part_size(const Tensor *split, int64_t size, int64_t index);
