// Keeps one of each set of equal small constants, and of nodes that apply one op to the same inputs.
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

enum {
    // Comparing weights would read them all from the file.
    MAX_MERGED_CONSTANT_BYTES = 1 << 10
};

static uint64_t hash_tensor(uint64_t hash, const Tensor *tensor) {
    hash = hash_bytes(hash, &tensor->dtype, sizeof tensor->dtype);
    hash = hash_bytes(hash, tensor->shape.dims, tensor->shape.rank * sizeof(Dim));
    return hash_bytes(hash, tensor->data, MIN(tensor_bytes(tensor), MAX_MERGED_CONSTANT_BYTES));
}

void merge_constants(Graph *graph, size_t max_bytes, Arena *scratch) {
    Map seen = {0};
    for (int i = 0; i < graph->constants.count; i++) {
        Value *constant = graph->constants.items[i];
        const Tensor *tensor = &constant->tensor;
        if (!constant->uses || constant->record || !dtype_in(tensor->dtype, DTYPES_ALL) ||
            tensor_bytes(tensor) > max_bytes)
            continue;
        Value *first = first_with_hash(scratch, &seen, hash_tensor(0, tensor), constant);
        if (tensor_equal(&first->tensor, tensor))
            value_replace(constant, first);
    }
}

static uint64_t hash_attribute(uint64_t hash, const Attribute *attribute) {
    hash = hash_bytes(hash, attribute->name, strlen(attribute->name));
    switch (attribute->kind) {
    case ATTRIBUTE_INT:
        return hash_bytes(hash, &attribute->integer, sizeof(int64_t));
    case ATTRIBUTE_FLOAT:
        return hash_bytes(hash, &attribute->real, sizeof(float));
    case ATTRIBUTE_STRING:
        return hash_bytes(hash, attribute->string, strlen(attribute->string));
    case ATTRIBUTE_INTS:
        return hash_bytes(hash, attribute->integers, attribute->count * sizeof(int64_t));
    case ATTRIBUTE_TENSOR:
        return attribute->tensor->data ? hash_tensor(hash, attribute->tensor) : hash;
    default:
        return hash;
    }
}

static uint64_t hash_node(const Node *node) {
    uint64_t hash = hash_bytes(node->output_count, node->op_name, strlen(node->op_name));
    for (int slot = 0; slot < node->input_count; slot++) {
        int index = node->inputs[slot] ? node->inputs[slot]->index : -1;
        hash = hash_bytes(hash, &index, sizeof index);
    }
    for (int i = 0; i < node->attributes.count; i++)
        hash = hash_attribute(hash, &node->attributes.items[i]);
    return hash;
}

static bool nodes_equal(const Node *a, const Node *b) {
    if (a->op != b->op || a->input_count != b->input_count || a->output_count != b->output_count ||
        a->attributes.count != b->attributes.count)
        return false;
    for (int slot = 0; slot < a->input_count; slot++) {
        if (a->inputs[slot] != b->inputs[slot])
            return false;
    }
    for (int i = 0; i < a->attributes.count; i++) {
        if (!attribute_equal(&a->attributes.items[i], &b->attributes.items[i]))
            return false;
    }
    return true;
}

bool merge_common_subexpressions(Graph *graph, const PassOptions *options) {
    (void)options;
    Arena *scratch = arena_child(graph->arena);
    merge_constants(graph, MAX_MERGED_CONSTANT_BYTES, scratch);
    Map seen = {0};
    bool has_changed = false;
    FOR_EACH_NODE (node, graph) {
        if (op_has(node->op, OP_RANDOM | OP_CONTROL_FLOW) || !node_is_read(node))
            continue;
        const Node *first = first_with_hash(scratch, &seen, hash_node(node), node);
        if (first != node && !first->is_removed && nodes_equal(first, node))
            has_changed |= rewrite_outputs(&(Builder){.graph = graph}, node, first->outputs);
    }
    arena_destroy(scratch);
    return has_changed;
}
