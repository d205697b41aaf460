// TFLite, and Samsung's Circle. They share a dialect, a reader and a writer.
#pragma once

#include "formats/format.h"

extern const Format tflite_format;
extern const Format circle_format;
