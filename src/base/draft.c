#include "base/draft.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static Error *failure(const char *reason) {
    return error_create(RABBET_IO_FAILED, "%s", reason);
}

static void discard(void *resource) {
    Draft *draft = resource;
    if (draft->stream)
        fclose(draft->stream);
    if (draft->temporary)
        unlink(draft->temporary);
}

const char *path_resolve(Arena *arena, const char *path) {
    char real_path[PATH_MAX];
    return realpath(path, real_path) ? arena_string(arena, real_path) : path;
}

Error *draft_create(Arena *arena, const char *path, Draft **out_draft) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return failure(S_ISDIR(status.st_mode) ? "it is a folder" : "it is a pipe or a device");
    if (exists ? access(path, W_OK) != 0 : errno != ENOENT)
        return failure(strerror(errno));

    Draft *draft = ARENA_NEW(arena, Draft);
    arena_defer(arena, discard, draft);
    // The address tells apart the drafts of one process. docs/limits.md promises the rest of the name.
    const char *slash = strrchr(path, '/');
    const char *stem = arena_format(arena, "%.*srabbet-%d-%p", slash ? (int)(slash + 1 - path) : 0, path,
                                    getpid(), (void *)draft);
    const char *temporary = arena_format(arena, "%s.partial", stem);
    draft->path = path;
    draft->backup = exists ? arena_format(arena, "%s.former", stem) : NULL;
    draft->stream = fopen(temporary, "wxe");
    if (!draft->stream)
        return failure(errno == ENOENT ? "its folder does not exist" : strerror(errno));
    draft->temporary = temporary;
    if (exists)
        fchmod(fileno(draft->stream), status.st_mode & ACCESSPERMS);
    *out_draft = draft;
    return NULL;
}

static Error *finish(Draft *draft) {
    bool has_failed = ferror(draft->stream);
    has_failed |= fclose(draft->stream) != 0;
    draft->stream = NULL;
    return has_failed ? failure(strerror(errno)) : NULL;
}

// Each draft but the last moves the former file aside, in case a later one fails.
static Error *put_in_place(Draft *const *drafts, int count) {
    Draft *draft = drafts[0];
    const char *backup = count > 1 ? draft->backup : NULL;
    if (backup && rename(draft->path, backup) != 0)
        return failure(strerror(errno));
    Error *error = NULL;
    if (rename(draft->temporary, draft->path) == 0)
        draft->temporary = NULL;
    else
        error = failure(strerror(errno));
    if (!error && count > 1)
        error = put_in_place(drafts + 1, count - 1);

    if (backup && error)
        rename(backup, draft->path);
    else if (backup)
        unlink(backup);
    else if (error && !draft->temporary)
        unlink(draft->path);
    return error;
}

Error *draft_publish(Draft *const *drafts, int count) {
    for (int i = 0; i < count; i++)
        TRY(finish(drafts[i]));
    // A signal that ended the process between two renames would leave files that do not belong together.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    Error *error = put_in_place(drafts, count);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}
