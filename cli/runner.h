// A call's model, compiled and with its inputs set.
#pragma once

#include "load.h"

typedef struct Runner {
    Loaded loaded;
    rabbet_program *program;
    rabbet_session *session;
    const char *random_inputs; // a sentence that lists them, or NULL if the user gave the inputs
    double load_seconds;       // from the file to a session
} Runner;

Runner runner_create(const Call *call);
// Returns the seconds that the run took.
double runner_run(const Runner *runner);
void runner_free(Runner *runner);

// Leaves a tensor of the right type in the feeds for each of the graph's inputs. Returns `random_inputs`.
const char *runner_fill_feeds(const Call *call, Feeds *feeds, const rabbet_graph *graph);
// Fails if a run did, and says if its inputs were random.
void runner_check(rabbet_error *error, const char *random_inputs);
