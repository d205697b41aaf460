// The pass that Grappler runs after its own. A graph that cannot be rewritten goes on as it is.
#include <stdlib.h>
#include <string.h>

#include "plugin.h"

// What TensorFlow infers of a graph. It is asked only once that is needed.
typedef struct Inference {
    const TF_GrapplerItem *item;
    TF_GraphProperties *properties;
    TF_Status *status;
    TF_Buffer **ports; // of the node that was asked about last
    int port_count;
} Inference;

static void forget_ports(Inference *inference) {
    for (int port = 0; port < inference->port_count; port++)
        tf.DeleteBuffer(inference->ports[port]);
    free(inference->ports);
    inference->ports = NULL;
    inference->port_count = 0;
}

static void fetch_ports(Inference *inference, const char *node) {
    if (!inference->properties) {
        inference->properties = tf.NewGraphProperties(inference->item);
        tf.InferStatically(inference->properties, true, false, false, false, inference->status);
    }
    forget_ports(inference);
    int count = 0;
    if (is_ok(inference->status))
        tf.GetOutputPropertiesListSize(inference->properties, node, &count, inference->status);
    inference->ports = allocate(count, sizeof(TF_Buffer *), inference->status);
    if (!is_ok(inference->status))
        return;
    while (inference->port_count < count)
        inference->ports[inference->port_count++] = tf.NewBuffer();
    tf.GetOutputPropertiesList(inference->properties, node, inference->ports, count, inference->status);
}

static const void *describe(void *context, const char *node, int port, size_t *out_size) {
    Inference *inference = context;
    if (port == 0)
        fetch_ports(inference, node);
    if (port >= inference->port_count)
        return NULL;
    *out_size = inference->ports[port]->length;
    return inference->ports[port]->data;
}

// The nodes that are fetched or fed, as lines.
static char *list_kept_nodes(const TF_GrapplerItem *item, TF_Status *status) {
    int count = 0;
    size_t bytes = 0;
    tf.GetNodesToPreserveListSize(item, &count, &bytes, status);
    char **names = allocate(count, sizeof *names, status);
    size_t *lengths = allocate(count, sizeof *lengths, status);
    char *storage = allocate(bytes, 1, status);
    char *lines = allocate(bytes + count + 1, 1, status);
    if (is_ok(status))
        tf.GetNodesToPreserveList(item, names, lengths, count, storage, bytes, status);
    char *end = lines;
    for (int i = 0; i < count && is_ok(status); i++) {
        end = mempcpy(end, names[i], lengths[i]);
        *end++ = '\n';
    }
    free(names);
    free(lengths);
    free(storage);
    return lines;
}

static rabbet_error *exclude_op(rabbet_options *options, const char *op) {
    return rabbet_options_assign(options, RABBET_MATCH_OP, op, "portable");
}

static rabbet_error *apply_settings(rabbet_options *options) {
    pthread_mutex_lock(&plugin.lock);
    rabbet_options_set_engine_limits(options, plugin.settings.min_segment_size, 0);
    rabbet_options_set_precision(options, plugin.settings.precision);
    rabbet_error *error = add_lines(options, plugin.settings.excluded_ops, exclude_op);
    pthread_mutex_unlock(&plugin.lock);
    return error;
}

// NULL if the graph is to stay as it is.
static void *rewrite(const TF_Buffer *graph, const TF_GrapplerItem *item, size_t *out_size) {
    Inference inference = {item, .status = tf.NewStatus()};
    char *kept = list_kept_nodes(item, inference.status);
    rabbet_options *options = NULL;
    rabbet_partition *partition = NULL;
    void *rewritten = NULL;
    rabbet_error *error = plugin_create_options(&options);
    error = error ? error : apply_settings(options);
    error = error ? error : add_lines(options, kept, rabbet_options_add_output);
    if (!error && is_ok(inference.status))
        error = rabbet_tensorflow_rewrite(graph->data, graph->length, options, describe, &inference,
                                          &partition, &rewritten, out_size);
    if (error || !is_ok(inference.status))
        report_set(partition, error ? rabbet_error_message(error) : tf.Message(inference.status));
    else if (partition)
        report_set(partition, NULL);
    rabbet_error_free(error);
    rabbet_partition_free(partition);
    rabbet_options_free(options);
    free(kept);
    forget_ports(&inference);
    tf.DeleteGraphProperties(inference.properties);
    tf.DeleteStatus(inference.status);
    return rewritten;
}

static void deallocate(void *data, size_t length) {
    (void)length;
    free(data);
}

static void optimize(void *optimizer, const TF_Buffer *graph, const TF_GrapplerItem *item, TF_Buffer *result,
                     TF_Status *status) {
    (void)optimizer;
    (void)status;
    pthread_mutex_lock(&plugin.lock);
    bool is_enabled = plugin.settings.is_enabled;
    pthread_mutex_unlock(&plugin.lock);
    size_t size = 0;
    void *rewritten = is_enabled ? rewrite(graph, item, &size) : NULL;
    // TensorFlow parses the result before it frees the original.
    *result = rewritten ? (TF_Buffer){rewritten, size, deallocate} : (TF_Buffer){graph->data, graph->length};
}

void TF_InitGraph(TP_OptimizerRegistration *registration, TF_Status *status) {
    (void)status;
    registration->device_type = "CPU";
    registration->optimizer->optimize = optimize;
}
