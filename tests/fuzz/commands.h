// The parsers of the rabbet command. The current folder holds digits.onnx and the parts that it was split
// into.
#pragma once

// As an input, and as calibration data.
void command_read_arrays(const char *path);
// As a .conn.json file, or if it cannot be one, as a .part file.
void command_read_partition(const char *path);

// Returns even if the command ends its process. What it held then is lost, so there is no check for leaks.
void command_try(void (*command)(const char *path), const char *path);
