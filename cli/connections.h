// A partition on disk: a model for each part, and a .conn.json that joins them, in Samsung ONE's layout.
#pragma once

#include "json.h"

// Opens a model file, or the parts that a .conn.json lists. `outputs_are_chosen` says whether the options
// name any; if not, those of the partition's source are added to them.
rabbet_model *connections_open(const char *path, rabbet_options *options, bool outputs_are_chosen);

// Writes every file or none. Returns what the .conn.json holds, and its path.
json_t *connections_write(const rabbet_partition *partition, const char *model_path, const char *folder,
                          const char **out_path);
