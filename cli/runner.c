#include "runner.h"

#include "graph.h"
#include "input.h"
#include "tensor.h"

static const char *invent_feeds(Feeds *feeds, const rabbet_graph *graph) {
    Texts descriptions = {0};
    for (int i = 0; i < rabbet_graph_input_count(graph); i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        Feed feed = {rabbet_value_name(input), "the random inputs", input_invent(input, i)};
        APPEND(feeds->items, feeds->count) = feed;
        texts_add(&descriptions, text_format("%s %s", feed.name, tensor_describe(feed.tensor)));
    }
    if (descriptions.count == 0)
        return NULL;
    return text_printable(text_format("Using seeded random inputs: %s", texts_join(descriptions, ", ")));
}

static void check_complete(Feeds feeds, const rabbet_graph *graph) {
    Texts missing = {0};
    for (int i = 0; i < rabbet_graph_input_count(graph); i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        if (!feeds_find(feeds, rabbet_value_name(input)))
            texts_add(&missing, text_format("'%s' (%s)", rabbet_value_name(input), value_describe(input)));
    }
    if (missing.count > 0)
        fail("missing input%s: %s", missing.count == 1 ? "" : "s", texts_join(missing, ", "));
}

const char *runner_fill_feeds(const Call *call, Feeds *feeds, const rabbet_graph *graph) {
    const char *random_inputs = call->feeds.count == 0 ? invent_feeds(feeds, graph) : NULL;
    check_complete(*feeds, graph);
    for (int i = 0; i < feeds->count; i++) {
        Feed *feed = &feeds->items[i];
        const rabbet_value *input = graph_find_input(graph, feed->name);
        if (input)
            input_fit(input, feed);
        else
            warn("'%s' lies outside the part of the model that runs, so it is not used", feed->name);
    }
    return random_inputs;
}

static void set_inputs(rabbet_session *session, Feeds feeds, const rabbet_graph *graph) {
    for (int i = 0; i < feeds.count; i++) {
        const Feed *feed = &feeds.items[i];
        if (graph_find_input(graph, feed->name))
            check_for(feed->origin, rabbet_session_set_input(session, feed->name, feed->tensor));
    }
}

Runner runner_create(const Call *call) {
    Runner runner = {.loaded = load_model(call)};
    double start = clock_seconds();
    check(rabbet_program_compile(runner.loaded.model, runner.loaded.options, &runner.program));
    check(rabbet_session_create(runner.program, &runner.session));
    runner.load_seconds = runner.loaded.seconds + clock_seconds() - start;

    const rabbet_graph *graph = rabbet_program_graph(runner.program);
    runner.random_inputs = runner_fill_feeds(call, &runner.loaded.feeds, graph);
    set_inputs(runner.session, runner.loaded.feeds, graph);
    return runner;
}

void runner_check(rabbet_error *error, const char *random_inputs) {
    // A back end that is missing or has failed has nothing to do with them.
    if (error && random_inputs && rabbet_error_status(error) != RABBET_IO_FAILED &&
        rabbet_error_status(error) != RABBET_DEVICE_FAILED)
        fail("%s. %s; choose others with -i, --shape or --dim", rabbet_error_message(error), random_inputs);
    check(error);
}

double runner_run(const Runner *runner) {
    double start = clock_seconds();
    rabbet_error *error = rabbet_session_run(runner->session);
    double seconds = clock_seconds() - start;
    runner_check(error, runner->random_inputs);
    return seconds;
}

void runner_free(Runner *runner) {
    rabbet_session_free(runner->session);
    rabbet_program_free(runner->program);
    load_free(&runner->loaded);
}
