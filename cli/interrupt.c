#include "interrupt.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <unistd.h>

#include "text.h"

static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};

static const char *draft_prefix;
static Texts folders;

static const char *folder_of(const char *path) {
    const char *real_path = realpath(path, allocate(PATH_MAX, 1));
    path = real_path ? real_path : path;
    return strchr(path, '/') ? text_between(path, basename(path)) : "./";
}

const char *interrupt_draft_path(const char *destination) {
    return text_format("%srabbet-%d-command.partial", folder_of(destination), getpid());
}

// By system calls alone, since a signal may have come in the middle of malloc.
static void remove_drafts(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY);
    alignas(struct dirent64) char entries[PATH_MAX];
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + offset);
            if (strncmp(entry->d_name, draft_prefix, strlen(draft_prefix)) == 0)
                unlinkat(folder, entry->d_name, 0);
            offset += entry->d_reclen;
        }
    }
    close(folder);
}

static void clean_up(int interrupt) {
    for (int i = 0; i < folders.count; i++)
        remove_drafts(folders.items[i]);
    raise(interrupt);
}

// As under nohup.
static bool is_ignored(int interrupt) {
    struct sigaction action;
    sigaction(interrupt, NULL, &action);
    return action.sa_handler == SIG_IGN;
}

void interrupt_watch(const char *destination) {
    interrupt_hold(true);
    draft_prefix = text_format("rabbet-%d-", getpid());
    texts_add(&folders, folder_of(destination));
    for (int i = 0; i < COUNT_OF(interrupts); i++) {
        if (!is_ignored(interrupts[i]))
            sigaction(interrupts[i], &(struct sigaction){.sa_handler = clean_up, .sa_flags = SA_RESETHAND},
                      NULL);
    }
    interrupt_hold(false);
}

void interrupt_hold(bool holds) {
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < COUNT_OF(interrupts); i++)
        sigaddset(&set, interrupts[i]);
    sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

bool interrupt_is_waiting(void) {
    sigset_t waiting;
    sigpending(&waiting);
    for (int i = 0; i < COUNT_OF(interrupts); i++) {
        if (sigismember(&waiting, interrupts[i]) && !is_ignored(interrupts[i]))
            return true;
    }
    return false;
}
