// PNG and JPEG files as inputs.
#pragma once

#include "file.h"

bool image_is_recognized(Bytes bytes);
// The image in the input's layout and size: as float32 from 0 to 1 for a float input, and else as uint8.
rabbet_tensor *image_decode(Bytes bytes, const char *path, const rabbet_value *input, bool is_quiet);
