// libFuzzer's entry points. `fuzzer --target=NAME` chooses the parser; run.py says how it is started.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "commands.h"
#include "exercise.h"
#include "mutate.h"
#include "wire/protobuf_fields.h"

#define TARGET_OPTION "--target="

// As for the heap, in __asan_default_options.
enum { LARGEST_MAPPING_BYTES = 64 << 20 };

typedef struct Target {
    const char *name;
    void (*test)(Bytes input);
    Mutator mutate;
    const char *file; // where `command` expects the input
    void (*command)(const char *path);
} Target;

static const Target *target;

static void write_file(const char *path, Bytes contents) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(contents.data, 1, contents.size, file) != contents.size || fclose(file) != 0)
        abort();
}

static void test_model(Bytes input) {
    exercise(NULL, input);
}

// The input is a protobuf, whose first three fields are the files.
static void test_saved_model(Bytes input) {
    static const char *const paths[] = {"saved/saved_model.pb", "saved/variables/variables.index",
                                        "saved/variables/variables.data-00000-of-00001"};
    mkdir("saved", ACCESSPERMS);
    mkdir("saved/variables", ACCESSPERMS);
    Bytes rest = input;
    for (int i = 0; i < COUNT_OF(paths); i++) {
        Record record;
        if (scan_record(&rest, &record) != SCAN_DONE)
            return;
        write_file(paths[i], record.payload);
    }
    exercise("saved", input);
}

static void test_command(Bytes input) {
    write_file(target->file, input);
    command_try(target->command, target->file);
}

static const Target targets[] = {
    {"onnx", test_model, mutate_protobuf},
    {"graphdef", test_model, mutate_protobuf},
    {"text", test_model, mutate_text},
    {"flatbuffers", test_model, mutate_words},
    {"checkpoint", test_saved_model, mutate_protobuf},
    {"engine", test_model, mutate_engine_file},
    {"npy", test_command, mutate_text, "input.npy", command_read_arrays},
    {"partition", test_command, mutate_text, "input.conn.json", command_read_partition},
};

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, readability-non-const-parameter)
const char *__asan_default_options(void);
void *__real_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset);
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset);
int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

// A large allocation fails, as on a small machine, rather than taking the fuzzer's time.
const char *__asan_default_options(void) {
    return "allocator_may_return_null=1:max_allocation_size_mb=64:quarantine_size_mb=32";
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    if (size <= LARGEST_MAPPING_BYTES)
        return __real_mmap(address, size, protection, flags, file, offset);
    errno = ENOMEM;
    return MAP_FAILED;
}

int LLVMFuzzerInitialize(int *count, char ***words) {
    const char *word = *count > 1 ? (*words)[1] : "";
    for (int i = 0; i < COUNT_OF(targets) && strncmp(word, TARGET_OPTION, strlen(TARGET_OPTION)) == 0; i++) {
        if (text_equal(word + strlen(TARGET_OPTION), targets[i].name))
            target = &targets[i];
    }
    if (!target) {
        fputs("The first argument must be " TARGET_OPTION "NAME\n", stderr);
        exit(EXIT_FAILURE);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target->test((Bytes){data, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate(target->mutate, (Mutant){data, size, capacity}, seed);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, readability-non-const-parameter)
