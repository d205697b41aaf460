#include "plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Plugin plugin = {PTHREAD_MUTEX_INITIALIZER};

static char registration_failure[500];

static void register_once(void) {
    const char *missing = tensorflow_find();
    if (missing) {
        snprintf(registration_failure, sizeof registration_failure, "this TensorFlow has no %s", missing);
        return;
    }
    TF_Status *status = tf.NewStatus();
    kernel_register(status);
    snprintf(registration_failure, sizeof registration_failure, "%s", tf.Message(status));
    tf.DeleteStatus(status);
}

const char *rabbet_plugin_register(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_once);
    return *registration_failure ? registration_failure : NULL;
}

bool rabbet_plugin_configure(bool is_enabled, int min_segment_size, rabbet_precision precision,
                             const char *backends, const char *excluded_ops) {
    Settings settings = {is_enabled, min_segment_size, precision, strdup(backends), strdup(excluded_ops)};
    pthread_mutex_lock(&plugin.lock);
    free(plugin.settings.backends);
    free(plugin.settings.excluded_ops);
    plugin.settings = settings;
    pthread_mutex_unlock(&plugin.lock);
    return settings.backends && settings.excluded_ops;
}

// `take` waits for Python's lock, so it must not be called under ours.
void rabbet_plugin_report(void (*take)(const char *report, long long compilations, long long runs,
                                       long long native_runs)) {
    pthread_mutex_lock(&plugin.lock);
    char *report = plugin.report ? strdup(plugin.report) : NULL;
    pthread_mutex_unlock(&plugin.lock);
    take(report, plugin.compilations, plugin.runs, plugin.native_runs);
    free(report);
}

rabbet_error *add_lines(rabbet_options *options, const char *lines,
                        rabbet_error *(*add)(rabbet_options *options, const char *line)) {
    char *copy = lines ? strdup(lines) : NULL;
    char *rest = copy;
    rabbet_error *error = NULL;
    for (const char *line; !error && (line = strsep(&rest, "\n"));)
        error = *line ? add(options, line) : NULL;
    free(copy);
    return error;
}

static void warn(void *context, const char *message) {
    (void)context;
    fprintf(stderr, "rabbet: %s\n", message);
}

rabbet_error *plugin_create_options(rabbet_options **out_options) {
    rabbet_error *error = rabbet_options_create(out_options);
    if (error)
        return error;
    rabbet_options_set_warning_handler(*out_options, warn, NULL);
    pthread_mutex_lock(&plugin.lock);
    error = add_lines(*out_options, plugin.settings.backends, rabbet_options_add_backend);
    pthread_mutex_unlock(&plugin.lock);
    return error;
}
