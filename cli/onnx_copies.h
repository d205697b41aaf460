// The ONNX files that `build` writes beside an engine file, for -m, -t and -T.
#pragma once

#include "command.h"

typedef enum OnnxCopy { ONNX_BINARY, ONNX_OUTLINE, ONNX_FULL_TEXT } OnnxCopy;

// In that form whatever the path's extension is, and after the passes of -O.
void onnx_copy_write(const Call *call, const rabbet_model *model, OnnxCopy kind, const char *path);
// The names that -O takes.
void onnx_copy_list_passes(void);
