#include "commands.h"

#include <getopt.h>
#include <setjmp.h>
#include <stdlib.h>

#include "cli/command.h"
#include "cli/stack.h"

#define PERFORM(command, ...)                                        \
    perform(command, (const char *[]){(command)->name, __VA_ARGS__}, \
            1 + COUNT_OF(((const char *[]){__VA_ARGS__})))

static jmp_buf ending;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
noreturn void __wrap__Exit(int status);
void __wrap__Exit(int status) {
    longjmp(ending, status);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

static void perform(const Command *command, const char **words, int count) {
    optind = 0;
    Call call = command_parse(command, count, (char **)words);
    command->perform(&call);
}

void command_read_arrays(const char *path) {
    Stacks stacks = stacks_open(path);
    for (int i = 0; i < stacks.count; i++) {
        const NpyHeader *header = &stacks.items[i].header;
        if (header->rank == 0 || header->dims[0] > 0)
            rabbet_tensor_free(stack_read(&stacks.items[i], header->rank > 0 ? header->dims[0] - 1 : 0, 1));
    }
    stacks_close(stacks);
    PERFORM(&run_command, "digits.onnx", "--threads=1", "-i", path);
}

void command_read_partition(const char *path) {
    Bytes contents = file_read(path);
    bool has_brace = memchr(contents.data, '{', contents.size);
    free(contents.data);
    if (has_brace)
        PERFORM(&run_command, path, "--threads=1");
    else
        PERFORM(&partition_command, "digits.onnx", "--part", path);
}

void command_try(void (*command)(const char *path), const char *path) {
    if (!setjmp(ending))
        command(path);
}
