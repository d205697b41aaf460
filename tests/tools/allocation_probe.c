// Watches the library's allocations while it runs a model on zeros, with every open dimension at 3.
//
//     allocation_probe count MODEL BACKEND    prints the allocations of the first run, and of three more
//     allocation_probe fail MODEL BACKEND     makes each allocation fail in turn, and prints how many did
//     allocation_probe save MODEL PATH        does the same while the model is saved, rather than run
//
// Those that fail are the system's and the arenas' own, any of which may be the one that needs a new block.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/arena.h"

enum { MAX_INPUTS = 16, MAX_DIMS = 12, OPEN_SIZE = 3 };

static long allocations;
static long doomed = -1;
static bool watches_arenas;

static bool next_fails(void) {
    return allocations++ == doomed;
}

// The linker sends the library's calls here.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define WRAP(Result, name, parameters, arguments, failure)         \
    Result __real_##name parameters;                               \
    Result __wrap_##name parameters;                               \
    Result __wrap_##name parameters {                              \
        return next_fails() ? (failure) : __real_##name arguments; \
    }
WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *memory, size_t size), (memory, size), NULL)
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(int, posix_memalign, (void **memory, size_t alignment, size_t size), (memory, alignment, size), ENOMEM)
WRAP(void *, mmap, (void *address, size_t size, int protection, int flags, int file, off_t offset),
     (address, size, protection, flags, file, offset), (errno = ENOMEM, MAP_FAILED))

// No arena can give SIZE_MAX bytes.
void *__real_arena_buffer(Arena *arena, size_t bytes);
#define WRAP_ARENA(Result, name, parameters, arguments) \
    Result __real_##name parameters;                    \
    Result __wrap_##name parameters;                    \
    Result __wrap_##name parameters {                   \
        if (watches_arenas && next_fails())             \
            __real_arena_buffer(arena, SIZE_MAX);       \
        return __real_##name arguments;                 \
    }
WRAP_ARENA(void *, arena_allocate, (Arena * arena, size_t count, size_t size), (arena, count, size))
WRAP_ARENA(void *, arena_buffer, (Arena * arena, size_t bytes), (arena, bytes))
WRAP_ARENA(void *, arena_copy, (Arena * arena, const void *data, size_t bytes), (arena, data, bytes))
WRAP_ARENA(char *, arena_text, (Arena * arena, const void *text, size_t length), (arena, text, length))
WRAP_ARENA(char *, arena_string, (Arena * arena, const char *string), (arena, string))
// NOLINTEND(bugprone-reserved-identifier)

typedef struct Probe {
    rabbet_options *options;
    rabbet_model *model;
    rabbet_program *program;
    rabbet_session *session;
    rabbet_tensor *inputs[MAX_INPUTS];
    long first_run;
    long later_runs;
} Probe;

static rabbet_error *feed_zeros(Probe *probe) {
    const rabbet_graph *graph = rabbet_program_graph(probe->program);
    for (int i = 0; i < rabbet_graph_input_count(graph) && i < MAX_INPUTS; i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        int64_t dims[MAX_DIMS] = {0};
        for (int axis = 0; axis < rabbet_value_rank(input); axis++)
            dims[axis] = rabbet_value_dim(input, axis) < 0 ? OPEN_SIZE : rabbet_value_dim(input, axis);
        TRY(rabbet_tensor_create(rabbet_value_dtype(input), rabbet_value_rank(input), dims,
                                 &probe->inputs[i]));
        TRY(rabbet_session_set_input(probe->session, rabbet_value_name(input), probe->inputs[i]));
    }
    return NULL;
}

static rabbet_error *exercise(Probe *probe, char **words) {
    TRY(rabbet_options_create(&probe->options));
    TRY(rabbet_model_open(words[2], probe->options, &probe->model));
    if (text_equal(words[1], "save"))
        return rabbet_model_save(probe->model, words[3], probe->options);
    TRY(rabbet_options_add_backend(probe->options, words[3]));
    TRY(rabbet_program_compile(probe->model, probe->options, &probe->program));
    TRY(rabbet_session_create(probe->program, &probe->session));
    TRY(feed_zeros(probe));
    long before = allocations;
    // A session must be as good as new after a run that found no memory.
    rabbet_error_free(rabbet_session_run(probe->session));
    probe->first_run = allocations - before;
    for (int run = 0; run < 3; run++)
        TRY(rabbet_session_run(probe->session));
    probe->later_runs = allocations - before - probe->first_run;
    return NULL;
}

// Returns whether it worked, or else ran out of memory.
static bool run_probe(Probe *probe, char **words) {
    *probe = (Probe){0};
    allocations = 0;
    rabbet_error *error = exercise(probe, words);
    bool is_sound = !error || (doomed >= 0 && rabbet_error_status(error) == RABBET_OUT_OF_MEMORY);
    if (!is_sound)
        fprintf(stderr, "allocation %ld: %s\n", doomed, rabbet_error_message(error));
    rabbet_error_free(error);
    rabbet_options_free(probe->options);
    rabbet_model_free(probe->model);
    rabbet_program_free(probe->program);
    rabbet_session_free(probe->session);
    for (int i = 0; i < MAX_INPUTS; i++)
        rabbet_tensor_free(probe->inputs[i]);
    return is_sound;
}

int main(int argc, char **argv) {
    Probe probe;
    watches_arenas = argc == 4 && !text_equal(argv[1], "count");
    if (argc != 4 || !run_probe(&probe, argv))
        return EXIT_FAILURE;
    if (!watches_arenas) {
        printf("%ld %ld\n", probe.first_run, probe.later_runs);
        return EXIT_SUCCESS;
    }
    long total = allocations;
    for (doomed = 0; doomed < total; doomed++) {
        if (!run_probe(&probe, argv))
            return EXIT_FAILURE;
    }
    printf("%ld\n", total);
    return EXIT_SUCCESS;
}
