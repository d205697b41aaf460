#include "profile.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_NODES_SHOWN = 3 };

// This is called between kernels, so it only copies.
static void record_timing(void *context, const rabbet_timing *timing) {
    Profile *profile = context;
    const rabbet_node **nodes = allocate(timing->node_count, sizeof *nodes);
    for (int i = 0; i < timing->node_count; i++)
        nodes[i] = timing->nodes[i];
    rabbet_timing copy = *timing;
    copy.nodes = nodes;
    APPEND(profile->timings, profile->count) = copy;
}

static int compare_profiles(const void *left, const void *right) {
    const Profile *a = left;
    const Profile *b = right;
    return (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

Profile profile_record(const Runner *runner, int runs) {
    Profile *profiles = allocate(runs, sizeof(Profile));
    for (int i = 0; i < runs; i++) {
        rabbet_session_set_profiler(runner->session, record_timing, &profiles[i]);
        profiles[i].seconds = runner_run(runner);
    }
    rabbet_session_set_profiler(runner->session, NULL, NULL);
    qsort(profiles, runs, sizeof(Profile), compare_profiles);
    return profiles[(runs - 1) / 2];
}

static Texts node_names(const rabbet_timing *timing) {
    Texts names = {0};
    for (int i = 0; i < timing->node_count; i++)
        texts_add(&names, rabbet_node_name(timing->nodes[i]));
    return names;
}

// Fused nodes cannot be timed apart, so together they are one op, such as "Conv+Relu".
static const char *op_name(const rabbet_timing *timing) {
    Texts ops = {0};
    for (int i = 0; i < timing->node_count; i++)
        if (!texts_contain(ops, rabbet_node_op(timing->nodes[i])))
            texts_add(&ops, rabbet_node_op(timing->nodes[i]));
    return json_safe(ops.count > 0 ? texts_join(ops, "+") : timing->kernel);
}

static json_t *describe_kernel(const rabbet_timing *timing) {
    return json_pack("{so ss ss ss}", "nodes", json_names(node_names(timing)), "op", op_name(timing),
                     "backend", json_safe(timing->backend), "kernel", json_safe(timing->kernel));
}

// Adds the timing to the row that has this description, which is consumed. A loop calls its kernels often.
static void tally(json_t *rows, json_t *description, const rabbet_timing *timing, double total_seconds) {
    const char *key = json_format(description);
    if (!json_object_get(rows, key))
        json_object_set(rows, key, description);
    json_decref(description);
    json_t *row = json_object_get(rows, key);
    json_count(row, "calls");
    json_accumulate(row, "ms", 1e3 * timing->seconds);
    json_accumulate(row, "share", total_seconds > 0 ? timing->seconds / total_seconds : 0);
    json_accumulate(row, "flops", timing->flops);
    double ms = json_number_at(row, "ms");
    json_object_set_new(row, "gflops", json_real(ms > 0 ? 1e-6 * json_number_at(row, "flops") / ms : 0));
}

json_t *profile_report(const Profile *profile) {
    double total_seconds = 0;
    for (int i = 0; i < profile->count; i++)
        total_seconds += profile->timings[i].seconds;
    json_t *kernels = json_object();
    json_t *ops = json_object();
    for (int i = 0; i < profile->count; i++) {
        const rabbet_timing *timing = &profile->timings[i];
        tally(kernels, describe_kernel(timing), timing, total_seconds);
        tally(ops, json_pack("{ss}", "op", op_name(timing)), timing, total_seconds);
    }
    json_t *report = json_pack("{so so}", "kernels", json_rank(kernels, "ms"), "ops", json_rank(ops, "ms"));
    json_decref(kernels);
    json_decref(ops);
    return report;
}

static void print_heading(const char *rest) {
    printf("\n%10s %6s %8s %6s  %s\n", "ms", "share", "GFLOP/s", "calls", rest);
}

static void print_row(const json_t *row, const char *rest) {
    double gflops = json_number_at(row, "gflops");
    printf("%10.3f %5.1f%% %8s %6.0f  %s\n", json_number_at(row, "ms"), 100 * json_number_at(row, "share"),
           gflops > 0 ? text_format("%.1f", gflops) : "-", json_number_at(row, "calls"), rest);
}

static const char *abridge_nodes(const json_t *kernel) {
    const json_t *nodes = json_object_get(kernel, "nodes");
    size_t count = json_array_size(nodes);
    if (count <= MAX_NODES_SHOWN)
        return json_join_at(kernel, "nodes", ", ");
    return text_printable(text_format("%s ... %s (%zu nodes)", json_string_value(json_array_get(nodes, 0)),
                                      json_string_value(json_array_get(nodes, count - 1)), count));
}

static const char *kernel_columns(const char *backend, const char *kernel, const char *nodes) {
    return text_format("%-9s %-22s %s", backend, kernel, nodes);
}

void profile_print(const json_t *report) {
    const json_t *kernels = json_object_get(report, "kernels");
    print_heading(kernel_columns("back end", "kernel", "nodes"));
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *row = json_array_get(kernels, i);
        print_row(row, kernel_columns(json_text_at(row, "backend"), json_text_at(row, "kernel"),
                                      abridge_nodes(row)));
    }
    const json_t *ops = json_object_get(report, "ops");
    print_heading("op");
    for (size_t i = 0; i < json_array_size(ops); i++)
        print_row(json_array_get(ops, i), json_text_at(json_array_get(ops, i), "op"));
}

static json_t *trace_event(const rabbet_timing *timing) {
    const char *name = timing->node_count > 0 ? rabbet_node_name(timing->nodes[0]) : timing->kernel;
    return json_pack("{ss ss ss sf sf si si so}", "name", json_safe(name), "cat", op_name(timing), "ph", "X",
                     "ts", 1e6 * timing->start_seconds, "dur", 1e6 * timing->seconds, "pid", 1, "tid", 1,
                     "args", describe_kernel(timing));
}

void profile_write_trace(const Profile *profile, const char *path) {
    json_t *events = json_array();
    for (int i = 0; i < profile->count; i++)
        json_array_append_new(events, trace_event(&profile->timings[i]));
    json_t *trace = json_pack("{so}", "traceEvents", events);
    file_write_text(path, json_format(trace));
    json_decref(trace);
}
