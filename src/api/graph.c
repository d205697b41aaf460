// Read-only walking of a graph.
#include "graph/graph.h"
#include "graph/constant.h"

static bool is_within(int index, int count) {
    return index >= 0 && index < count;
}

int rabbet_graph_input_count(const rabbet_graph *graph) {
    return graph_visible_input_count(graph);
}

const rabbet_value *rabbet_graph_input(const rabbet_graph *graph, int index) {
    return is_within(index, graph_visible_input_count(graph)) ? graph->inputs.items[index] : NULL;
}

int rabbet_graph_output_count(const rabbet_graph *graph) {
    return graph_visible_output_count(graph);
}

const rabbet_value *rabbet_graph_output(const rabbet_graph *graph, int index) {
    return is_within(index, graph_visible_output_count(graph)) ? graph->outputs.items[index].value : NULL;
}

const char *rabbet_graph_output_name(const rabbet_graph *graph, int index) {
    return is_within(index, graph_visible_output_count(graph)) ? graph->outputs.items[index].name : NULL;
}

const rabbet_node *rabbet_graph_first_node(const rabbet_graph *graph) {
    return node_or_next_live(graph->first);
}

const rabbet_node *rabbet_node_next(const rabbet_node *node) {
    return node_or_next_live(node->next);
}

const char *rabbet_node_name(const rabbet_node *node) {
    return node_label(node);
}

const char *rabbet_node_op(const rabbet_node *node) {
    return node->op_name;
}

const char *rabbet_node_domain(const rabbet_node *node) {
    return node->domain;
}

int rabbet_node_input_count(const rabbet_node *node) {
    return node->input_count;
}

const rabbet_value *rabbet_node_input(const rabbet_node *node, int index) {
    return node_input(node, index);
}

int rabbet_node_output_count(const rabbet_node *node) {
    return node->output_count;
}

const rabbet_value *rabbet_node_output(const rabbet_node *node, int index) {
    return is_within(index, node->output_count) ? node->outputs[index] : NULL;
}

const rabbet_graph *rabbet_node_region(const rabbet_node *node, int index) {
    return is_within(index, node->regions.count) ? node->regions.items[index] : NULL;
}

const int64_t *rabbet_node_ints(const rabbet_node *node, const char *name, int *out_count) {
    const Attribute *attribute = attribute_find(node_attributes(node), name);
    bool is_scalar = attribute && attribute->kind == ATTRIBUTE_INT;
    Ints ints = is_scalar ? (Ints){&attribute->integer, 1} : node_ints(node, name);
    *out_count = ints.count;
    return ints.items;
}

const float *rabbet_node_floats(const rabbet_node *node, const char *name, int *out_count) {
    const Attribute *attribute = attribute_find(node_attributes(node), name);
    bool is_scalar = attribute && attribute->kind == ATTRIBUTE_FLOAT;
    Floats floats = is_scalar ? (Floats){&attribute->real, 1} : node_floats(node, name);
    *out_count = floats.count;
    return floats.items;
}

const char *rabbet_node_string(const rabbet_node *node, const char *name) {
    return node_string_or(node, name, NULL);
}

const char *rabbet_value_name(const rabbet_value *value) {
    return value->name;
}

const char *rabbet_value_alias(const rabbet_value *value) {
    return value->alias;
}

const rabbet_node *rabbet_value_producer(const rabbet_value *value) {
    return value->producer;
}

rabbet_dtype rabbet_value_dtype(const rabbet_value *value) {
    return value->tensor.dtype;
}

int rabbet_value_rank(const rabbet_value *value) {
    return value_rank(value);
}

int64_t rabbet_value_dim(const rabbet_value *value, int axis) {
    Dim dim = shape_dim(value_shape(value), axis);
    return dim_is_known(dim) ? dim : -1;
}

const char *rabbet_value_dim_name(const rabbet_value *value, int axis) {
    return graph_symbol_name(value->graph, shape_dim(value_shape(value), axis));
}

const void *rabbet_value_data(const rabbet_value *value) {
    return constant_is_released(value) ? NULL : value->tensor.data;
}
