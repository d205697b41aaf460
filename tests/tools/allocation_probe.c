// Watches the library's allocations while it runs a model on zeros, with every open dimension at 3.
//
//     allocation_probe count MODEL BACKEND    prints the allocations of the first run, and of three more
//     allocation_probe fail MODEL BACKEND     makes each allocation fail in turn, and prints how many did
#include <rabbet/rabbet.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 16, MAX_DIMS = 12, OPEN_SIZE = 3 };

static long allocations;
static long doomed = -1;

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

#define TRY(expression)                           \
    do {                                          \
        rabbet_error *tried_error = (expression); \
        if (tried_error)                          \
            return tried_error;                   \
    } while (0)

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

static rabbet_error *exercise(Probe *probe, const char *path, const char *backend) {
    TRY(rabbet_options_create(&probe->options));
    TRY(rabbet_options_add_backend(probe->options, backend));
    TRY(rabbet_model_open(path, probe->options, &probe->model));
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
static bool run_probe(Probe *probe, const char *path, const char *backend) {
    *probe = (Probe){0};
    allocations = 0;
    rabbet_error *error = exercise(probe, path, backend);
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
    if (argc != 4 || !run_probe(&probe, argv[2], argv[3]))
        return EXIT_FAILURE;
    if (strcmp(argv[1], "count") == 0) {
        printf("%ld %ld\n", probe.first_run, probe.later_runs);
        return EXIT_SUCCESS;
    }
    long total = allocations;
    for (doomed = 0; doomed < total; doomed++) {
        if (!run_probe(&probe, argv[2], argv[3]))
            return EXIT_FAILURE;
    }
    printf("%ld\n", total);
    return EXIT_SUCCESS;
}
