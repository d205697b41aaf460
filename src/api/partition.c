#include "api/host.h"
#include "driver/join.h"
#include "driver/rewrite.h"

rabbet_error *rabbet_model_partition(rabbet_model *model, const rabbet_options *options,
                                     rabbet_partition **out_partition) {
    return model_split(model, options_or_defaults(options), &host_table, out_partition);
}

void rabbet_partition_free(rabbet_partition *partition) {
    if (partition)
        arena_destroy(partition->arena);
}

const rabbet_graph *rabbet_partition_graph(const rabbet_partition *partition) {
    return partition->model->model.graph;
}

const rabbet_part *rabbet_partition_part(const rabbet_partition *partition, int index) {
    return index >= 0 && index < partition->parts.count ? &partition->parts.items[index].summary : NULL;
}

rabbet_error *rabbet_partition_model(const rabbet_partition *partition, int index, rabbet_model **out_model) {
    return split_extract(partition, index, out_model);
}

rabbet_error *rabbet_model_join(rabbet_model *const *parts, int count, const rabbet_options *options,
                                rabbet_model **out_model) {
    return models_join(parts, count, options_or_defaults(options), out_model);
}

rabbet_error *rabbet_tensorflow_rewrite(const void *graph, size_t size, const rabbet_options *options,
                                        rabbet_describe_function describe, void *context,
                                        rabbet_partition **out_partition, void **out_graph,
                                        size_t *out_size) {
    Bytes result = {0};
    TRY(graph_rewrite((Bytes){graph, size}, options_or_defaults(options), (Describer){describe, context},
                      out_partition, &result));
    *out_graph = (void *)result.data;
    *out_size = result.size;
    return NULL;
}
