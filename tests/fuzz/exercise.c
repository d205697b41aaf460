#include "exercise.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include "base/checksum.h"
#include "base/error.h"
#include "dice.h"

enum {
    MOST_INPUTS = 64,
    MOST_ELEMENTS = 1 << 14,
    SESSION_BYTES = 8 << 20,
    RUN_MICROSECONDS = 50000,
    RUNS = 2
};

typedef struct Trial {
    Dice dice;
    rabbet_options *options;
    rabbet_model *model;
    rabbet_program *program;
    rabbet_session *session;
    rabbet_tensor *inputs[MOST_INPUTS];
} Trial;

static void forgive(Error *error) {
    if (error && error->status == RABBET_INTERNAL) {
        fprintf(stderr, "SUMMARY: %s\n", error->message);
        abort();
    }
    error_free(error);
}

// ---- Running ----

// Most inputs are fit to be indices and sizes. A wild one has any integers.
static Error *invent_input(Dice *dice, const rabbet_value *input, rabbet_tensor **out_tensor) {
    int rank = rabbet_value_rank(input) < 0 ? (int)roll(dice, 5) : rabbet_value_rank(input);
    int64_t open_size = roll(dice, 8) == 0 ? (int64_t)roll(dice, 9) : 2;
    int64_t dims[RABBET_MAX_RANK];
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = rabbet_value_dim(input, axis) < 0 ? open_size : rabbet_value_dim(input, axis);
        REQUIRE(checked_multiply(count, dims[axis], &count) && count <= MOST_ELEMENTS, "it is too large");
    }
    rabbet_tensor *integers = NULL;
    TRY(rabbet_tensor_create(RABBET_INT64, rank, dims, &integers));
    bool is_wild = roll(dice, 4) == 0;
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)rabbet_tensor_data(integers))[i] = is_wild ? roll_integer(dice) : (int64_t)roll(dice, 3);
    Error *error = rabbet_tensor_convert(integers, rabbet_value_dtype(input), out_tensor);
    rabbet_tensor_free(integers);
    return error;
}

static Error *feed(Trial *trial) {
    const rabbet_graph *graph = rabbet_program_graph(trial->program);
    for (int i = 0; i < MIN(rabbet_graph_input_count(graph), MOST_INPUTS); i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        rabbet_tensor *tensor = NULL;
        TRY(rabbet_value_dtype(input) == RABBET_LIST ? rabbet_list_create(NULL, 0, &tensor)
                                                     : invent_input(&trial->dice, input, &tensor));
        Error *error = rabbet_session_set_input(trial->session, rabbet_value_name(input), tensor);
        rabbet_tensor_free(trial->inputs[i]);
        trial->inputs[i] = tensor;
        TRY(error);
    }
    return NULL;
}

static rabbet_session *_Atomic running;

static void cancel(int signal_number) {
    (void)signal_number;
    rabbet_session_cancel(running); // NOLINT(bugprone-signal-handler)
}

static Error *run_briefly(rabbet_session *session) {
    running = session;
    signal(SIGVTALRM, cancel);
    struct timeval period = {.tv_usec = RUN_MICROSECONDS};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){period, period}, NULL);
    Error *error = rabbet_session_run(session);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    return error;
}

static Error *run(Trial *trial) {
    if (roll(&trial->dice, 3) == 0)
        TRY(rabbet_options_add_backend(trial->options, "portable"));
    TRY(rabbet_program_compile(trial->model, trial->options, &trial->program));
    TRY(rabbet_session_create(trial->program, &trial->session));
    for (int i = 0; i < RUNS; i++) {
        TRY(feed(trial));
        forgive(run_briefly(trial->session));
    }
    return NULL;
}

// ---- Writing ----

static Error *convert(Trial *trial) {
    static const char *const paths[] = {"out.onnx",   "out.onnx", "out.textproto", "out.tflite", "out.tflite",
                                        "out.circle", "out.pb",   "out.pbtxt",     "out.rabbet"};
    if (roll(&trial->dice, 2) == 0)
        TRY(rabbet_options_add_pass(trial->options, "all"));
    return rabbet_model_save(trial->model, paths[roll(&trial->dice, COUNT_OF(paths))], trial->options);
}

static Error *split(Trial *trial) {
    if (roll(&trial->dice, 2) == 0)
        TRY(rabbet_options_assign(trial->options, RABBET_MATCH_OP, "*a*", "portable"));
    rabbet_partition *partition = NULL;
    TRY(rabbet_model_partition(trial->model, trial->options, &partition));
    for (int i = 0; rabbet_partition_part(partition, i); i++) {
        rabbet_model *part = NULL;
        forgive(rabbet_partition_model(partition, i, &part));
        rabbet_model_free(part);
    }
    rabbet_partition_free(partition);
    return NULL;
}

static Error *try_model(Trial *trial, const char *path, Bytes input) {
    static Error *(*const uses[])(Trial *) = {run, run, run, run, run, convert, convert, split};
    TRY(rabbet_options_create(&trial->options));
    rabbet_options_set_threads(trial->options, 1);
    rabbet_options_set_memory_limit(trial->options, SESSION_BYTES);
    TRY(path ? rabbet_model_open(path, trial->options, &trial->model)
             : rabbet_model_open_bytes(input.data, input.size, trial->options, &trial->model));
    return uses[roll(&trial->dice, COUNT_OF(uses))](trial);
}

void exercise(const char *path, Bytes input) {
    Trial trial = {{checksum(0, input.data, input.size)}};
    forgive(try_model(&trial, path, input));
    rabbet_session_free(trial.session);
    rabbet_program_free(trial.program);
    rabbet_model_free(trial.model);
    rabbet_options_free(trial.options);
    for (int i = 0; i < MOST_INPUTS; i++)
        rabbet_tensor_free(trial.inputs[i]);
}
