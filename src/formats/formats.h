// Tells which format a file is in, by its content alone.
#pragma once

#include "formats/format.h"

// For a file in none of them, the error says what the file seems to be instead.
Error *format_detect(Bytes bytes, const Format **out_format);
