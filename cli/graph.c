#include "graph.h"

#include <inttypes.h>

static bool is_named(const rabbet_value *value, const char *name) {
    const char *alias = value ? rabbet_value_alias(value) : NULL;
    return value && (text_equal(rabbet_value_name(value), name) || (alias && text_equal(alias, name)));
}

const rabbet_value *graph_find_input(const rabbet_graph *graph, const char *name) {
    const rabbet_value *found = NULL;
    for (int i = 0; i < rabbet_graph_input_count(graph); i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        if (text_equal(rabbet_value_name(input), name))
            return input;
        found = is_named(input, name) ? input : found;
    }
    return found;
}

static const rabbet_value *node_find_value(const rabbet_node *node, const char *name) {
    for (int i = 0; i < rabbet_node_input_count(node); i++)
        if (is_named(rabbet_node_input(node, i), name))
            return rabbet_node_input(node, i);
    for (int i = 0; i < rabbet_node_output_count(node); i++)
        if (is_named(rabbet_node_output(node, i), name))
            return rabbet_node_output(node, i);
    return NULL;
}

const rabbet_value *graph_find_value(const rabbet_graph *graph, const char *name) {
    const rabbet_value *value = graph_find_input(graph, name);
    for (int i = 0; !value && i < rabbet_graph_output_count(graph); i++)
        if (text_equal(rabbet_graph_output_name(graph, i), name))
            value = rabbet_graph_output(graph, i);
    for (const rabbet_node *node = rabbet_graph_first_node(graph); !value && node;
         node = rabbet_node_next(node))
        value = node_find_value(node, name);
    return value;
}

const char *graph_describe_inputs(const rabbet_graph *graph) {
    Texts names = {0};
    for (int i = 0; i < rabbet_graph_input_count(graph); i++)
        texts_add(&names, rabbet_value_name(rabbet_graph_input(graph, i)));
    if (names.count == 0)
        return "it has no inputs";
    return text_format("its %s '%s'", names.count == 1 ? "input is" : "inputs are",
                       texts_join(names, "', '"));
}

static const char *describe_dim(const rabbet_value *value, int axis) {
    if (rabbet_value_dim(value, axis) >= 0)
        return text_format("%" PRId64, rabbet_value_dim(value, axis));
    const char *name = rabbet_value_dim_name(value, axis);
    return name ? name : "?";
}

const char *value_describe(const rabbet_value *value) {
    const char *dtype = rabbet_dtype_name(rabbet_value_dtype(value));
    if (rabbet_value_rank(value) < 0)
        return dtype;
    Texts dims = {0};
    for (int axis = 0; axis < rabbet_value_rank(value); axis++)
        texts_add(&dims, describe_dim(value, axis));
    return text_format("%s[%s]", dtype, texts_join(dims, ", "));
}

Texts graph_input_names(const rabbet_graph *graph) {
    Texts names = {0};
    for (int i = 0; i < rabbet_graph_input_count(graph); i++)
        texts_add(&names, rabbet_value_name(rabbet_graph_input(graph, i)));
    return names;
}

Texts graph_output_names(const rabbet_graph *graph) {
    Texts names = {0};
    for (int i = 0; i < rabbet_graph_output_count(graph); i++)
        texts_add(&names, rabbet_graph_output_name(graph, i));
    return names;
}
