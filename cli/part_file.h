// The INI files with which Samsung ONE's circle-partitioner assigns nodes to back ends.
#pragma once

#include "text.h"

typedef struct PartFile {
    Texts backends;
    const char *fallback; // for the nodes that it does not name
    rabbet_match match;
    Texts names;
    Texts choices; // a back end for each name
} PartFile;

// Fails with the line that is wrong.
PartFile part_file_read(const char *path);
