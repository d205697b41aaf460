#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "chart.h"
#include "connections.h"
#include "graph.h"
#include "runner.h"

// ---- The two sides ----

static bool has_dim(const rabbet_graph *graph, const char *name) {
    for (int i = 0; i < rabbet_graph_input_count(graph); i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        for (int axis = 0; axis < rabbet_value_rank(input); axis++) {
            const char *found = rabbet_value_dim_name(input, axis);
            if (found && text_equal(found, name))
                return true;
        }
    }
    return false;
}

static bool has_value(const rabbet_graph *graph, const char *name) {
    return graph_find_value(graph, name) != NULL;
}

// Of settings such as NAME=3, those whose names the graph has.
static Texts settings_for(Texts settings, const rabbet_graph *graph,
                          bool (*has)(const rabbet_graph *graph, const char *name)) {
    Texts kept = {0};
    for (int i = 0; i < settings.count; i++) {
        const char *separator = strrchr(settings.items[i], '=');
        if (separator && has(graph, text_between(settings.items[i], separator)))
            texts_add(&kept, settings.items[i]);
    }
    return kept;
}

static rabbet_model *open_whole(const char *path) {
    rabbet_options *options = NULL;
    check(rabbet_options_create(&options));
    rabbet_model *model = connections_open(path, options, false);
    rabbet_options_free(options);
    return model;
}

// ONNX has one entry point, so a signature must be meant for the model that it is compared with.
static const char *signature_for(const Call *call, const char *path) {
    if (!call->signature || !call->other_model)
        return call->signature;
    rabbet_model *model = open_whole(path);
    bool is_onnx = text_equal(rabbet_model_format(model), "onnx");
    rabbet_model_free(model);
    return is_onnx ? NULL : call->signature;
}

// The engine options are for the other side.
static Call reference_call(const Call *call) {
    Call reference = {.model = call->model,
                      .feeds = call->feeds,
                      .inputs = call->inputs,
                      .outputs = call->outputs,
                      .shapes = call->shapes,
                      .dims = call->dims,
                      .signature = signature_for(call, call->model),
                      .threads = call->threads,
                      .memory_limit = call->memory_limit};
    if (!call->other_model) {
        texts_add(&reference.backends, "portable");
        reference.precision = "fp32";
    }
    return reference;
}

// The inputs come from the reference, and the names in the options are the reference's too.
static Call other_call(const Call *call) {
    Call other = *call;
    if (!call->other_model)
        return other;
    other.model = call->other_model;
    other.feeds = (Texts){0};
    other.signature = signature_for(call, other.model);
    if (call->shapes.count + call->dims.count > 0) {
        rabbet_model *model = open_whole(other.model);
        other.shapes = settings_for(call->shapes, rabbet_model_graph(model), has_value);
        other.dims = settings_for(call->dims, rabbet_model_graph(model), has_dim);
        rabbet_model_free(model);
    }
    return other;
}

static const rabbet_tensor **inputs_in_order(Feeds feeds, const rabbet_graph *graph) {
    int count = rabbet_graph_input_count(graph);
    const rabbet_tensor **inputs = allocate(count, sizeof(rabbet_tensor *));
    for (int i = 0; i < count; i++)
        inputs[i] = feeds_find(feeds, rabbet_value_name(rabbet_graph_input(graph, i)))->tensor;
    return inputs;
}

static rabbet_comparison *run_both(const Call *call, const char **out_random_inputs) {
    Call first = reference_call(call);
    Loaded reference = load_model(&first);
    Call second = other_call(call);
    Loaded other = call->other_model ? load_model(&second) : (Loaded){.options = load_options(&second)};
    const rabbet_graph *graph = rabbet_model_graph(reference.model);
    *out_random_inputs = runner_fill_feeds(call, &reference.feeds, graph);
    rabbet_comparison *comparison = NULL;
    runner_check(rabbet_model_compare(reference.model, reference.options,
                                      other.model ? other.model : reference.model, other.options,
                                      inputs_in_order(reference.feeds, graph), call->layers || call->draw,
                                      &comparison),
                 *out_random_inputs);
    load_free(&reference);
    load_free(&other);
    return comparison;
}

// ---- The report ----

typedef struct Rows {
    const rabbet_difference **items;
    int count;
} Rows;

typedef struct Report {
    Rows outputs;
    Rows layers; // the worst first
    double max_error;
    int failure_count;
    const char *random_inputs;
} Report;

// Ties keep the order of the comparison's own array.
static int compare_layers(const void *left, const void *right) {
    const rabbet_difference *a = *(const rabbet_difference *const *)left;
    const rabbet_difference *b = *(const rabbet_difference *const *)right;
    if (a->local_error == b->local_error)
        return (a > b) - (a < b);
    return a->local_error < b->local_error ? 1 : -1;
}

static bool matches(const Report *report, const rabbet_difference *output) {
    return !output->problem && output->relative_error <= report->max_error;
}

static void fill_report(Report *report, const rabbet_comparison *comparison) {
    for (const rabbet_difference *row; (row = rabbet_comparison_output(comparison, report->outputs.count));) {
        APPEND(report->outputs.items, report->outputs.count) = row;
        report->failure_count += !matches(report, row);
    }
    for (const rabbet_difference *row; (row = rabbet_comparison_layer(comparison, report->layers.count));)
        APPEND(report->layers.items, report->layers.count) = row;
    if (report->layers.count > 0)
        qsort(report->layers.items, report->layers.count, sizeof(rabbet_difference *), compare_layers);
}

// JSON has no infinity and no NaN.
static json_t *json_figure(double figure) {
    return isfinite(figure) ? json_real(figure) : json_null();
}

static const char *safe_or_null(const char *text) {
    return text ? json_safe(text) : NULL;
}

static json_t *output_json(const Report *report, const rabbet_difference *output) {
    return json_pack("{ss ss? sb so so so ss?}", "name", json_safe(output->name), "other_name",
                     safe_or_null(output->other_name), "match", matches(report, output), "max_abs_error",
                     json_figure(output->max_abs_error), "relative_error",
                     json_figure(output->relative_error), "cosine", json_figure(output->cosine), "problem",
                     output->problem);
}

static json_t *layer_json(const rabbet_difference *layer) {
    return json_pack("{ss ss ss so so so}", "node", json_safe(layer->name), "other_node",
                     json_safe(layer->other_name), "op", json_safe(layer->op), "local_error",
                     json_figure(layer->local_error), "cumulative_error", json_figure(layer->relative_error),
                     "saturated", json_figure(layer->saturated));
}

static void print_json(const Report *report) {
    json_t *outputs = json_array();
    for (int i = 0; i < report->outputs.count; i++)
        json_array_append_new(outputs, output_json(report, report->outputs.items[i]));
    json_t *layers = json_array();
    for (int i = 0; i < report->layers.count; i++)
        json_array_append_new(layers, layer_json(report->layers.items[i]));
    json_t *json =
        json_pack("{sb sf sb so so}", "match", report->failure_count == 0, "max_error", report->max_error,
                  "random_inputs", report->random_inputs != NULL, "outputs", outputs, "layers", layers);
    fputs(json_format(json), stdout);
    json_decref(json);
}

// "y", or "y / Identity" where the other model has another name for it.
static const char *both_names(const rabbet_difference *row) {
    bool differs = row->other_name && !text_equal(row->name, row->other_name);
    return text_printable(differs ? text_format("%s / %s", row->name, row->other_name) : row->name);
}

static void print_layers(Rows layers) {
    printf("%12s %12s %10s  %s\n", "own error", "accumulated", "saturated", "layer");
    for (int i = 0; i < layers.count; i++) {
        const rabbet_difference *layer = layers.items[i];
        printf("%12.3g %12.3g %10s  %s (%s)\n", layer->local_error, layer->relative_error,
               isnan(layer->saturated) ? "" : text_format("%.2f%%", 100 * layer->saturated),
               both_names(layer), text_printable(layer->op));
    }
    putchar('\n');
}

static void print_outputs(const Report *report) {
    printf("%14s %13s %10s  %s\n", "relative error", "max abs error", "cosine", "output");
    for (int i = 0; i < report->outputs.count; i++) {
        const rabbet_difference *output = report->outputs.items[i];
        if (output->problem)
            printf("%14s %13s %10s  %s: %s\n", "-", "-", "-", both_names(output), output->problem);
        else
            printf("%14.3g %13.3g %10.6f  %s%s\n", output->relative_error, output->max_abs_error,
                   output->cosine, both_names(output), matches(report, output) ? "" : ": too far");
    }
    if (report->failure_count == 0)
        printf("The outputs match, within a relative error of %g\n", report->max_error);
}

static void print_report(const Call *call, const Report *report) {
    if (report->random_inputs)
        fprintf(call->json ? stderr : stdout, "%s\n", report->random_inputs);
    if (call->json) {
        print_json(report);
        return;
    }
    if (call->layers)
        print_layers(report->layers);
    print_outputs(report);
}

// ---- The command ----

static double parse_max_error(const char *argument) {
    char *end = NULL;
    double limit = strtod(argument, &end);
    if (*end || !isfinite(limit) || limit < 0)
        fail_usage("--max-error takes a number from 0 up, as in 0.01, not '%s'", argument);
    return limit;
}

static const char *check_chart(const Call *call) {
    if (!text_ends_with(call->draw, ".svg"))
        fail_usage("--draw takes a file that ends in .svg, not '%s'", call->draw);
    if (call->other_model)
        file_check_destination(call->draw, call->other_model);
    return file_check_destination(call->draw, call->model);
}

static const char *chart_title(const Call *call) {
    if (call->other_model)
        return text_format("%s against %s", call->other_model, call->model);
    return text_format("%s against the portable kernels in fp32", call->model);
}

static void compare(const Call *call) {
    Report report = {.max_error = call->tolerance ? parse_max_error(call->tolerance) : 0};
    const char *chart = call->draw ? check_chart(call) : NULL;
    rabbet_comparison *comparison = run_both(call, &report.random_inputs);
    if (!call->tolerance)
        report.max_error = rabbet_comparison_tolerance(comparison);
    fill_report(&report, comparison);
    if (chart)
        chart_draw(comparison, chart_title(call), chart);
    print_report(call, &report);
    rabbet_comparison_free(comparison);
    if (report.failure_count > 0)
        fail("%d of %s failed to match within a relative error of %g%s", report.failure_count,
             text_counted(report.outputs.count, "output"), report.max_error,
             call->layers ? "" : "; --layers shows where the error arises");
}

const Command compare_command = {
    .name = "compare",
    .summary = "Compare two models, or one on two back ends or precisions",
    .examples = "  rabbet compare model.onnx model.tflite -i inputs.npz\n"
                "  rabbet compare model.onnx int8.onnx -i photo.png --layers --draw layers.svg\n"
                "  rabbet compare model.onnx --precision bf16 --max-error 0.02\n",
    .takes_other_model = true,
    .option_groups = OPTIONS_FEED | OPTIONS_COMPARE | OPTIONS_JSON | OPTIONS_ENGINE,
    .perform = compare,
};
