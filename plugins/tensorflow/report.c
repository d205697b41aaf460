// The last graph's partition, with the keys of `rabbet partition --json`.
#include <jansson.h>
#include <stdlib.h>

#include "plugin.h"

static json_t *list_nodes(const rabbet_node *const *nodes, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_string(rabbet_node_name(nodes[i])));
    return list;
}

static json_t *list_values(const rabbet_value *const *values, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_string(rabbet_value_name(values[i])));
    return list;
}

static void add_part(json_t *engines, json_t *native, const rabbet_part *part) {
    if (part->backend) {
        json_t *name = json_sprintf(RABBET_ENGINE_OP "_%zu", json_array_size(engines) + 1);
        json_array_append_new(engines,
                              json_pack("{so ss so so so so}", "name", name, "backend", part->backend,
                                        "nodes", list_nodes(part->nodes, part->node_count), "inputs",
                                        list_values(part->inputs, part->input_count), "outputs",
                                        list_values(part->outputs, part->output_count), "control_inputs",
                                        list_nodes(part->control_inputs, part->control_input_count)));
        return;
    }
    for (int i = 0; i < part->node_count; i++)
        json_array_append_new(native, json_pack("{ss ss ss}", "node", rabbet_node_name(part->nodes[i]), "op",
                                                rabbet_node_op(part->nodes[i]), "reason", part->reasons[i]));
}

void report_set(const rabbet_partition *partition, const char *message) {
    json_t *engines = json_array();
    json_t *native = json_array();
    for (int i = 0; partition && rabbet_partition_part(partition, i); i++)
        add_part(engines, native, rabbet_partition_part(partition, i));
    json_t *report = json_pack("{so so ss*}", "engines", engines, "native", native, "error", message);
    char *text = json_dumps(report, JSON_COMPACT);
    json_decref(report);
    pthread_mutex_lock(&plugin.lock);
    free(plugin.report);
    plugin.report = text;
    pthread_mutex_unlock(&plugin.lock);
}
