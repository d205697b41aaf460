// What changing shapes cost, for a model such as a text encoder. Each input is fed ones, at batch 1, with
// its other open dimensions set to a length that changes.
//
//     build/varying_shapes MODEL [THREADS]
#include <rabbet/rabbet.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    LONGEST = 128,
    SWEEPS = 3,
    MEMORY_RUNS = 5000,
    LONGEST_IN_MEMORY_RUNS = 48, // three times what the plan cache holds
    REPORT_EVERY = 1000,
    MAX_INPUTS = 16,
};

typedef struct Subject {
    const rabbet_graph *graph;
    rabbet_session *session;
    rabbet_tensor *inputs[MAX_INPUTS];
} Subject;

static void check(rabbet_error *error) {
    if (!error)
        return;
    fprintf(stderr, "%s\n", rabbet_error_message(error));
    exit(EXIT_FAILURE);
}

static void feed(Subject *subject, int64_t length) {
    for (int i = 0; i < rabbet_graph_input_count(subject->graph) && i < MAX_INPUTS; i++) {
        const rabbet_value *input = rabbet_graph_input(subject->graph, i);
        int64_t dims[RABBET_MAX_RANK] = {0};
        for (int axis = 0; axis < rabbet_value_rank(input); axis++)
            dims[axis] = rabbet_value_dim(input, axis) >= 0 ? rabbet_value_dim(input, axis)
                         : axis                             ? length
                                                            : 1;
        rabbet_tensor *ones = NULL;
        check(rabbet_tensor_create(RABBET_UINT8, rabbet_value_rank(input), dims, &ones));
        memset(rabbet_tensor_data(ones), 1, rabbet_tensor_bytes(ones));
        rabbet_tensor_free(subject->inputs[i]);
        check(rabbet_tensor_convert(ones, rabbet_value_dtype(input), &subject->inputs[i]));
        rabbet_tensor_free(ones);
        check(rabbet_session_set_input(subject->session, rabbet_value_name(input), subject->inputs[i]));
    }
}

static double timed_run(const Subject *subject) {
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    check(rabbet_session_run(subject->session));
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// A sweep has more lengths than the cache has plans, so each is new whenever it comes up.
static void time_new_lengths(Subject *subject, int length_from, int length_to) {
    enum { MOST = SWEEPS * LONGEST };
    double ratios[MOST];
    int count = 0;
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        for (int length = length_from; length <= length_to; length++) {
            feed(subject, length);
            double first = timed_run(subject);
            ratios[count++] = first / timed_run(subject);
        }
    }
    qsort(ratios, count, sizeof ratios[0], ascending);
    printf("lengths %3d to %3d: a run at a new length takes %.3f times a repeated one (median of %d)\n",
           length_from, length_to, ratios[count / 2], count);
}

static double resident_megabytes(void) {
    char line[256] = "";
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status) && strncmp(line, "VmRSS:", 6) != 0)
        continue;
    if (status)
        fclose(status);
    return strtod(line + 6, NULL) / 1024;
}

static void watch_memory(Subject *subject) {
    unsigned seed = 1;
    for (int run = 1; run <= MEMORY_RUNS; run++) {
        feed(subject, 1 + rand_r(&seed) % LONGEST_IN_MEMORY_RUNS);
        check(rabbet_session_run(subject->session));
        if (run % REPORT_EVERY == 0)
            printf("after %d runs at random lengths: %.1f MB resident\n", run, resident_megabytes());
    }
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s MODEL [THREADS]\n", argv[0]);
        return EXIT_FAILURE;
    }
    rabbet_options *options = NULL;
    rabbet_model *model = NULL;
    rabbet_program *program = NULL;
    check(rabbet_options_create(&options));
    rabbet_options_set_threads(options, argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0);
    check(rabbet_model_open(argv[1], options, &model));
    check(rabbet_program_compile(model, options, &program));
    Subject subject = {rabbet_program_graph(program)};
    check(rabbet_session_create(program, &subject.session));
    time_new_lengths(&subject, 4, LONGEST / 4);
    time_new_lengths(&subject, LONGEST * 3 / 4, LONGEST);
    watch_memory(&subject);
    return EXIT_SUCCESS;
}
