// Tells which format a file is in, by its content alone, and which it is to be written in.
#pragma once

#include "formats/format.h"

// For a file in none of them, the error says what the file seems to be instead.
Error *format_detect(Bytes bytes, const Format **out_format);
// Reads an ONNX tensor. For a file of another kind, the error says what it is, and is unsupported.
Error *format_read_tensor(Arena *arena, Bytes bytes, Tensor *out_tensor);
// The format of a file to be written, by its name.
Error *format_for_path(Arena *scratch, const char *path, const Format **out_format,
                       const Extension **out_extension);
