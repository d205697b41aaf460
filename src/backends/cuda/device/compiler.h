// NVRTC, which needs no GPU. A source may include any of the files in kernels/, which the build embeds.
#pragma once

#include "base/arena.h"

// Changes with NVRTC's version and with those files.
const char *compiler_identity(Arena *arena);
// The caller frees the image.
Error *compiler_compile(int architecture, const char *source, Bytes *out_image);

// Defined by embed.cmake.
extern const char *const kernel_file_names[];
extern const char *const kernel_file_texts[];
extern const int kernel_file_count;
extern const char kernel_files_digest[];
