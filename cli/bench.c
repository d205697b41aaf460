#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "profile.h"

enum { MIN_RUNS = 3, MAX_RUNS = 100000, MAX_PROFILED_RUNS = 9 };

// Long enough for the caches to fill, the threads to start and the clock rate to settle.
static const double warm_up_seconds = 0.1;
static const double timed_seconds = 1.0;

typedef struct Times {
    double *seconds; // in rising order
    int count;
} Times;

static int compare_seconds(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

// `runs` is 0 to go by the clock.
static Times time_runs(const Runner *runner, int runs) {
    for (double end = clock_seconds() + warm_up_seconds; clock_seconds() < end;)
        runner_run(runner);
    int least = runs > 0 ? runs : MIN_RUNS;
    int most = runs > 0 ? runs : MAX_RUNS;
    Times times = {allocate(most, sizeof(double))};
    double end = clock_seconds() + timed_seconds;
    while (times.count < least || (times.count < most && clock_seconds() < end))
        times.seconds[times.count++] = runner_run(runner);
    qsort(times.seconds, times.count, sizeof(double), compare_seconds);
    return times;
}

// Between the two nearest runs, as NumPy has it.
static double quantile(Times times, double fraction) {
    double position = fraction * (times.count - 1);
    double below = times.seconds[(int)position];
    double above = times.seconds[(int)ceil(position)];
    return below + (above - below) * (position - floor(position));
}

// Not from getrusage, whose figure includes the process that started this one.
static double peak_rss_mb(void) {
    static const char key[] = "VmHWM:";
    Bytes status = file_read("/proc/self/status");
    const char *line = strstr(text_between(status.data, status.data + status.size), key);
    free(status.data);
    return line ? strtod(line + strlen(key), NULL) / 1024 : 0;
}

static json_t *create_report(const Runner *runner, double first_seconds, Times times) {
    json_t *report = json_object();
    json_object_set_new(report, "median_ms", json_real(1e3 * quantile(times, 0.5)));
    json_object_set_new(report, "min_ms", json_real(1e3 * quantile(times, 0)));
    json_object_set_new(report, "p99_ms", json_real(1e3 * quantile(times, 0.99)));
    json_object_set_new(report, "runs", json_integer(times.count));
    json_object_set_new(report, "load_ms", json_real(1e3 * runner->load_seconds));
    json_object_set_new(report, "first_run_ms", json_real(1e3 * first_seconds));
    json_object_set_new(report, "peak_rss_mb", json_real(peak_rss_mb()));
    json_object_set_new(report, "threads", json_integer(rabbet_program_threads(runner->program)));
    json_object_set_new(report, "isa", json_string(rabbet_isa()));
    json_object_set_new(report, "random_inputs", json_boolean(runner->random_inputs));
    return report;
}

static void print_report(const json_t *report) {
    static const struct {
        const char *label;
        const char *key;
    } times[] = {{"median", "median_ms"},
                 {"fastest", "min_ms"},
                 {"99th percentile", "p99_ms"},
                 {"load", "load_ms"},
                 {"first run", "first_run_ms"}};
    printf("%s on %s with %s\n", text_counted((int64_t)json_number_at(report, "runs"), "run"),
           text_counted((int64_t)json_number_at(report, "threads"), "thread"), json_text_at(report, "isa"));
    for (int i = 0; i < COUNT_OF(times); i++)
        printf("  %-16s %10.3f ms\n", times[i].label, json_number_at(report, times[i].key));
    printf("  %-16s %10.1f MB\n", "peak memory", json_number_at(report, "peak_rss_mb"));
    if (json_object_get(report, "profile"))
        profile_print(json_object_get(report, "profile"));
}

static void bench(const Call *call) {
    const char *trace = call->trace ? file_check_destination(call->trace, call->model) : NULL;
    Runner runner = runner_create(call);
    double first_seconds = runner_run(&runner);
    if (runner.random_inputs)
        fprintf(call->json ? stderr : stdout, "%s\n", runner.random_inputs);
    Times times = time_runs(&runner, call->runs);
    json_t *report = create_report(&runner, first_seconds, times);
    if (call->profile || trace) {
        Profile profile = profile_record(&runner, MIN(times.count, MAX_PROFILED_RUNS));
        if (call->profile)
            json_object_set_new(report, "profile", profile_report(&profile));
        if (trace)
            profile_write_trace(&profile, trace);
    }
    if (call->json)
        fputs(json_format(report), stdout);
    else
        print_report(report);
    json_decref(report);
    runner_free(&runner);
}

const Command bench_command = {
    .name = "bench",
    .summary = "Time a model, and show where the time goes",
    .examples = "  rabbet bench model.onnx --threads 2\n"
                "  rabbet bench model.onnx --dim batch=8 --profile\n"
                "  rabbet bench model.onnx -i inputs.npz --runs 100 --json\n",
    .option_groups = OPTIONS_FEED | OPTIONS_BENCH | OPTIONS_JSON | OPTIONS_ENGINE,
    .perform = bench,
};
