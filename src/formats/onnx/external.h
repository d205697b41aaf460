// Weights that lie in files beside the model. Each file is mapped once.
//
// A model cannot name a file outside its folder, not even through a link. Where the model is itself a link,
// as in Hugging Face's cache, links may also lead into the folder where the model really is.
#pragma once

#include "base/map.h"
#include "formats/onnx/schema.h"

typedef struct ExternalFiles {
    Arena *arena;           // holds the mappings
    const char *model_path; // NULL if the model came from memory
    bool copies;            // rather than mapping the files themselves
    Map mappings;           // to Bytes, by location and by real path
    const Map *inherited;   // another's mappings, which are tried first; may be NULL
} ExternalFiles;

// The tensor's data, which must have that size. It is a view of a mapping, and may be unaligned.
Error *external_data(ExternalFiles *files, const OnnxTensor *tensor, size_t size, Bytes *out_data);

// Whether the file at this path has been mapped.
bool external_is_mapped(const ExternalFiles *files, const char *path);
