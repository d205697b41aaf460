// The zip archive that may end a TFLite file, with the labels and vocabularies that its metadata names.
#pragma once

#include "base/arena.h"

// A copy of it that is right at `position` in another file. Empty if the file has none.
Bytes tflite_move_archive(Arena *arena, Bytes file, size_t position);
