#include <stdio.h>

#include "draw.h"
#include "graph.h"
#include "json.h"
#include "load.h"
#include "tensor.h"

// What a model holds, its regions included.
typedef struct Census {
    const rabbet_model *model;
    json_t *ops;         // a row for each op: its "label", "op" and "count"
    json_t *unsupported; // the same, with the domain in the label
    json_t *constants;   // a set of addresses, since a constant may have many readers
    int64_t nodes;
    int64_t parameters;
    int64_t parameter_bytes;
} Census;

static const char *qualified_op(const rabbet_node *node) {
    const char *domain = rabbet_node_domain(node);
    return *domain ? text_format("%s.%s", domain, rabbet_node_op(node)) : rabbet_node_op(node);
}

static void count_op(json_t *rows, const char *label, const rabbet_node *node) {
    label = json_safe(label);
    if (!json_object_get(rows, label))
        json_object_set_new(rows, label,
                            json_pack("{ss ss}", "label", label, "op", json_safe(rabbet_node_op(node))));
    json_count(json_object_get(rows, label), "count");
}

static void count_elements(Census *census, const rabbet_value *value) {
    const char *address = text_format("%p", (const void *)value);
    if (json_object_get(census->constants, address))
        return;
    json_object_set_new(census->constants, address, json_true());
    uint64_t count = rabbet_value_rank(value) >= 0;
    for (int axis = 0; axis < rabbet_value_rank(value); axis++)
        count *= rabbet_value_dim(value, axis) < 0 ? 0 : rabbet_value_dim(value, axis);
    census->parameters += (int64_t)count;
    census->parameter_bytes += (int64_t)(count * element_type(rabbet_value_dtype(value)).bits + 7) / 8;
}

static void count_constant(Census *census, const rabbet_value *value) {
    if (value && rabbet_value_data(value))
        count_elements(census, value);
}

static void count_graph(Census *census, const rabbet_graph *graph) {
    for (const rabbet_node *node = rabbet_graph_first_node(graph); node; node = rabbet_node_next(node)) {
        census->nodes++;
        count_op(census->ops, rabbet_node_op(node), node);
        if (!rabbet_model_supports(census->model, node))
            count_op(census->unsupported, qualified_op(node), node);
        for (int i = 0; i < rabbet_node_input_count(node); i++)
            count_constant(census, rabbet_node_input(node, i));
        // TensorFlow's constants are nodes.
        if (text_equal(qualified_op(node), "Const") && rabbet_node_output_count(node) == 1 &&
            rabbet_node_output(node, 0))
            count_elements(census, rabbet_node_output(node, 0));
        for (int i = 0; rabbet_node_region(node, i); i++)
            count_graph(census, rabbet_node_region(node, i));
    }
    for (int i = 0; i < rabbet_graph_output_count(graph); i++)
        count_constant(census, rabbet_graph_output(graph, i));
}

// The names of a node's inputs or outputs. An omitted one is "", and a constant that a pass made has none.
static Texts value_names(const rabbet_node *node, int count,
                         const rabbet_value *(*get)(const rabbet_node *, int)) {
    Texts names = {0};
    for (int i = 0; i < count; i++) {
        const rabbet_value *value = get(node, i);
        const char *name = value ? rabbet_value_name(value) : "";
        texts_add(&names, value && !*name && rabbet_value_data(value) ? "(constant)" : name);
    }
    return names;
}

static json_t *list_nodes(const rabbet_graph *graph) {
    json_t *nodes = json_array();
    for (const rabbet_node *node = rabbet_graph_first_node(graph); node; node = rabbet_node_next(node)) {
        json_t *regions = json_array();
        for (int i = 0; rabbet_node_region(node, i); i++)
            json_array_append_new(regions, list_nodes(rabbet_node_region(node, i)));
        Texts inputs = value_names(node, rabbet_node_input_count(node), rabbet_node_input);
        Texts outputs = value_names(node, rabbet_node_output_count(node), rabbet_node_output);
        json_array_append_new(nodes,
                              json_pack("{ss ss ss so so so}", "name", json_safe(rabbet_node_name(node)),
                                        "op", json_safe(rabbet_node_op(node)), "domain",
                                        json_safe(rabbet_node_domain(node)), "inputs", json_names(inputs),
                                        "outputs", json_names(outputs), "regions", regions));
    }
    return nodes;
}

// ---- JSON ----

static json_t *report_dim(const rabbet_value *value, int axis) {
    if (rabbet_value_dim(value, axis) >= 0)
        return json_integer(rabbet_value_dim(value, axis));
    const char *name = rabbet_value_dim_name(value, axis);
    return name ? json_string(json_safe(name)) : json_null();
}

static json_t *report_value(const char *name, const rabbet_value *value) {
    json_t *shape = rabbet_value_rank(value) < 0 ? json_null() : json_array();
    for (int axis = 0; axis < rabbet_value_rank(value); axis++)
        json_array_append_new(shape, report_dim(value, axis));
    return json_pack("{ss ss so}", "name", json_safe(name), "dtype",
                     rabbet_dtype_name(rabbet_value_dtype(value)), "shape", shape);
}

static json_t *report_counts(json_t *rows) {
    json_t *ranking = json_rank(rows, "count");
    json_t *counts = json_object();
    for (size_t i = 0; i < json_array_size(ranking); i++) {
        const json_t *row = json_array_get(ranking, i);
        json_object_set(counts, json_string_value(json_object_get(row, "label")),
                        json_object_get(row, "count"));
    }
    json_decref(ranking);
    return counts;
}

static json_t *report_op_names(json_t *rows) {
    Texts names = {0};
    for (void *at = json_object_iter(rows); at; at = json_object_iter_next(rows, at)) {
        const char *name = json_string_value(json_object_get(json_object_iter_value(at), "op"));
        if (!texts_contain(names, name))
            texts_add(&names, name);
    }
    return json_names(names);
}

static json_t *create_report(const Census *census, bool with_nodes) {
    const rabbet_graph *graph = rabbet_model_graph(census->model);
    json_t *inputs = json_array();
    for (int i = 0; i < rabbet_graph_input_count(graph); i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        json_array_append_new(inputs, report_value(rabbet_value_name(input), input));
    }
    json_t *outputs = json_array();
    for (int i = 0; i < rabbet_graph_output_count(graph); i++)
        json_array_append_new(
            outputs, report_value(rabbet_graph_output_name(graph, i), rabbet_graph_output(graph, i)));
    json_t *report = json_object();
    json_object_set_new(report, "format", json_string(rabbet_model_format(census->model)));
    json_object_set_new(report, "inputs", inputs);
    json_object_set_new(report, "outputs", outputs);
    json_object_set_new(report, "ops", report_counts(census->ops));
    json_object_set_new(report, "unsupported", report_op_names(census->unsupported));
    json_object_set_new(report, "unsupported_counts", report_counts(census->unsupported));
    json_object_set_new(report, "parameters", json_integer(census->parameters));
    json_object_set_new(report, "parameter_bytes", json_integer(census->parameter_bytes));
    if (with_nodes)
        json_object_set_new(report, "nodes", list_nodes(graph));
    return report;
}

// ---- Text ----

static const char *format_bytes(int64_t bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1000;
    return text_format("%.*f %s", unit > 0, size, units[unit]);
}

static void print_value(const char *name, const rabbet_value *value) {
    printf("  %s: %s\n", text_printable(name), text_printable(value_describe(value)));
}

static void print_counts(const char *heading, json_t *counts) {
    printf("\n%s:%s\n", heading, json_object_size(counts) > 0 ? "" : " none");
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        printf("  %6lld  %s\n", json_integer_value(json_object_iter_value(at)),
               text_printable(json_object_iter_key(at)));
}

static void print_nodes(const json_t *nodes, int indent) {
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *domain = json_text_at(node, "domain");
        printf("%*s%s: %s%s%s(%s) -> %s\n", indent, "", json_text_at(node, "name"), domain,
               *domain ? "." : "", json_text_at(node, "op"), json_join_at(node, "inputs", ", "),
               json_join_at(node, "outputs", ", "));
        const json_t *regions = json_object_get(node, "regions");
        for (size_t j = 0; j < json_array_size(regions); j++) {
            printf("%*s  region %zu:\n", indent, "", j);
            print_nodes(json_array_get(regions, j), indent + 4);
        }
    }
}

static void print_report(const Census *census, const json_t *report) {
    const rabbet_graph *graph = rabbet_model_graph(census->model);
    printf("Format: %s\n", json_text_at(report, "format"));
    printf("Size: %s, %s (%s)\n", text_counted(census->nodes, "node"),
           text_counted(census->parameters, "parameter"), format_bytes(census->parameter_bytes));
    puts("\nInputs:");
    for (int i = 0; i < rabbet_graph_input_count(graph); i++)
        print_value(rabbet_value_name(rabbet_graph_input(graph, i)), rabbet_graph_input(graph, i));
    puts("\nOutputs:");
    for (int i = 0; i < rabbet_graph_output_count(graph); i++)
        print_value(rabbet_graph_output_name(graph, i), rabbet_graph_output(graph, i));
    print_counts("Ops", json_object_get(report, "ops"));
    print_counts("Unsupported ops", json_object_get(report, "unsupported_counts"));
    if (json_object_get(report, "nodes")) {
        puts("\nNodes:");
        print_nodes(json_object_get(report, "nodes"), 2);
    }
}

static void inspect(const Call *call) {
    const char *picture = call->draw ? draw_check_destination(call->draw, call->model) : NULL;
    Loaded loaded = load_model(call);
    if (picture)
        draw_graph(rabbet_model_graph(loaded.model), NULL, picture);
    Census census = {loaded.model, json_object(), json_object(), json_object()};
    count_graph(&census, rabbet_model_graph(loaded.model));
    json_t *report = create_report(&census, call->nodes);
    if (call->json)
        fputs(json_format(report), stdout);
    else
        print_report(&census, report);
    json_decref(report);
    json_decref(census.ops);
    json_decref(census.unsupported);
    json_decref(census.constants);
    load_free(&loaded);
}

const Command inspect_command = {
    .name = "inspect",
    .summary = "Show a model's inputs, outputs and ops, and any ops that Rabbet lacks",
    .examples = "  rabbet inspect model.onnx\n"
                "  rabbet inspect model.onnx --outputs features --nodes\n",
    .option_groups = OPTIONS_INSPECT | OPTIONS_DRAW | OPTIONS_JSON,
    .perform = inspect,
};
