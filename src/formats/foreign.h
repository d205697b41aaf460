// Files that people pass by mistake, and what to tell them.
#pragma once

#include "base/error.h"

// These say what a file that no format claims really is, to someone who gave it as a model or as a tensor. In
// the second case, a sound file of another kind is unsupported, and a broken one is invalid.
Error *foreign_explain_model(Bytes bytes) __attribute__((returns_nonnull));
Error *foreign_explain_tensor(Bytes bytes) __attribute__((returns_nonnull));
// For a folder that is no SavedModel.
Error *foreign_explain_folder(const char *path) __attribute__((returns_nonnull));

// For a file of bare weights, which may hold any bytes: fails if a pointer or a web page is in its place.
Error *foreign_check_weights(Bytes bytes);
// Consumes an error from reading the file, and adds to it if the file seems to have been filled only in part.
Error *foreign_note_zeros(Error *error, Bytes bytes);
