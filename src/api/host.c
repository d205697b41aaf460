#include "api/host.h"

#include "base/layout.h"
#include "base/pool.h"
#include "graph/graph.h"

static int value_index(const rabbet_value *value) {
    return value->index;
}

static rabbet_view view(const rabbet_shapes *shapes, const rabbet_value *value) {
    const Tensor *tensor = &shapes->tensors[value->index];
    return (rabbet_view){tensor->dtype, tensor->shape.rank, tensor->shape.dims, tensor->data};
}

typedef struct Placing {
    Arena *scratch;
    rabbet_lifetime *buffers;
    int count;
    size_t bytes;
} Placing;

static Error *place(void *context) {
    Placing *placing = context;
    placing->bytes = layout_place(placing->scratch, placing->buffers, placing->count);
    return NULL;
}

static rabbet_error *lay_out(rabbet_lifetime *buffers, int count, size_t *out_bytes) {
    Placing placing = {arena_create(), buffers, count};
    TRY(arena_initialize(placing.scratch, place, &placing));
    arena_destroy(placing.scratch);
    *out_bytes = placing.bytes;
    return NULL;
}

const rabbet_host host_table = {
    .size = sizeof(rabbet_host),
    .node_name = rabbet_node_name,
    .node_op = rabbet_node_op,
    .node_input_count = rabbet_node_input_count,
    .node_input = rabbet_node_input,
    .node_output_count = rabbet_node_output_count,
    .node_output = rabbet_node_output,
    .node_ints = rabbet_node_ints,
    .node_floats = rabbet_node_floats,
    .node_string = rabbet_node_string,
    .value_producer = rabbet_value_producer,
    .value_dtype = rabbet_value_dtype,
    .value_rank = rabbet_value_rank,
    .value_dim = rabbet_value_dim,
    .value_data = rabbet_value_data,
    .value_index = value_index,
    .view = view,
    .lay_out = lay_out,
    .parallel_for = pool_run,
    .error = error_create,
};
