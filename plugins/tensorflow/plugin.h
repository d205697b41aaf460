// Rabbet inside TensorFlow: an optimizer that puts engine nodes in the place of a graph's segments, and the
// kernel that runs them. TensorFlow's registries are global and cannot be emptied, so this state is too.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "api.h"

// What Python's `enable` was given.
typedef struct Settings {
    bool is_enabled;
    int min_segment_size;
    rabbet_precision precision;
    char *backends; // lines, like the next
    char *excluded_ops;
} Settings;

typedef struct Plugin {
    pthread_mutex_t lock; // for all but the counts
    Settings settings;
    char *report;      // of the last graph, in JSON
    rabbet_pool *pool; // that all engines share
    atomic_llong compilations;
    atomic_llong runs;
    atomic_llong native_runs;
} Plugin;

extern Plugin plugin;

// Options with the chosen back ends. The caller frees them, even after a failure.
rabbet_error *plugin_create_options(rabbet_options **out_options);
// Calls `add` for each line of the text, which may be NULL.
rabbet_error *add_lines(rabbet_options *options, const char *lines,
                        rabbet_error *(*add)(rabbet_options *options, const char *line));

void kernel_register(TF_Status *status);
// Replaces the last report. Without a partition, the message says why there is none.
void report_set(const rabbet_partition *partition, const char *message);

// ---- For Python ----

// Registers the op and its kernel, once. Returns NULL, or a message.
RABBET_API const char *rabbet_plugin_register(void);
// Returns false without memory.
RABBET_API bool rabbet_plugin_configure(bool is_enabled, int min_segment_size, rabbet_precision precision,
                                        const char *backends, const char *excluded_ops);
// Passes `take` the last report, with the counts.
RABBET_API void rabbet_plugin_report(void (*take)(const char *report, long long compilations, long long runs,
                                                  long long native_runs));

// ---- For TensorFlow ----

RABBET_API void TF_InitGraph(TP_OptimizerRegistration *registration, TF_Status *status);
