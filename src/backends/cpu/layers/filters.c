#include "backends/cpu/layers/filters.h"

#include <inttypes.h>

#include "backends/cpu/sliding.h"

FilterSource filter_source(const Node *node) {
    const Tensor *weights = &node->inputs[1]->tensor;
    Ints dilations = node_ints(node, "dilations");
    int axis = sliding_row_axis(node);
    bool is_dilated = dilations.count > 0 && dilations.items[dilations.count + axis] > 1;
    return (FilterSource){
        .weights = node->inputs[1],
        .filters = weights->shape.dims[0],
        .groups = node_int(node, "group"),
        .channels = weights->shape.dims[1],
        .taps = shape_product(&weights->shape, 2, weights->shape.rank),
        .adjacent_taps = is_dilated ? 1 : shape_dim(&weights->shape, axis),
    };
}

Packed filters_memory(Compiler *compiler, const FilterSource *source, const char *kind, size_t bytes) {
    const char *layout =
        arena_format(compiler->scratch, "%s %" PRId64 " %" PRId64 " %s", kind, source->groups,
                     source->adjacent_taps, source->rearrange ? source->arrangement : "");
    return compile_packed(compiler, VALUES(source->weights), bytes, layout);
}

const void *filters_read(Compiler *compiler, const FilterSource *source) {
    return source->rearrange ? source->rearrange(compiler, source)
                             : compile_read_weights(compiler, source->weights)->data;
}

const Filters *filters_pack(Compiler *compiler, const FilterSource *source) {
    return depthwise_suits(compiler->kernels, source) ? depthwise_pack(compiler, source)
                                                      : product_pack(compiler, source);
}
