// Files that appear whole or not at all. A draft is written under another name in the same folder, and is
// removed with its arena unless it has been published.
#pragma once

#include <stdio.h>

#include "base/arena.h"

typedef struct Draft {
    FILE *stream;
    const char *path;
    const char *temporary;
    const char *backup; // of the file that it replaces, while later drafts may still fail
} Draft;

// A file that is replaced passes on its permissions. The errors leave naming it to the caller.
Error *draft_create(Arena *arena, const char *path, Draft **out_draft);
// Puts all the drafts in their places, in order, or else leaves every file as it was.
Error *draft_publish(Draft *const *drafts, int count);

// Where a path leads through links; itself if there is no such file.
const char *path_resolve(Arena *arena, const char *path);
