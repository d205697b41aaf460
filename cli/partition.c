#include <stdio.h>

#include "connections.h"
#include "draw.h"
#include "outputs.h"

enum { NAMES_SHOWN = 6 };

// ---- The report ----

static json_t *node_names(const rabbet_node *const *nodes, int count) {
    Texts names = {0};
    for (int i = 0; i < count; i++)
        texts_add(&names, rabbet_node_name(nodes[i]));
    return json_names(names);
}

static json_t *value_names(const rabbet_value *const *values, int count) {
    Texts names = {0};
    for (int i = 0; i < count; i++)
        texts_add(&names, rabbet_value_name(values[i]));
    return json_names(names);
}

static void add_row(json_t *rows, const rabbet_part *part, json_t *row) {
    if (part->parent)
        json_object_set_new(row, "inside", json_string(json_safe(rabbet_node_name(part->parent))));
    json_array_append_new(rows, row);
}

static json_t *describe_engine(const rabbet_part *part, size_t number, double all_flops) {
    return json_pack("{ss ss so so so so sf sf sI sI}", "name", text_format("engine_%zu", number), "backend",
                     json_safe(part->backend), "nodes", node_names(part->nodes, part->node_count), "inputs",
                     value_names(part->inputs, part->input_count), "outputs",
                     value_names(part->outputs, part->output_count), "control_inputs",
                     node_names(part->control_inputs, part->control_input_count), "flops", part->flops,
                     "share", all_flops > 0 ? part->flops / all_flops : 0, "input_bytes",
                     (json_int_t)part->input_bytes, "output_bytes", (json_int_t)part->output_bytes);
}

static json_t *create_report(const rabbet_partition *partition) {
    const rabbet_part *part = NULL;
    double flops = 0;
    for (int i = 0; (part = rabbet_partition_part(partition, i)); i++)
        flops += part->flops;
    json_t *engines = json_array();
    json_t *native = json_array();
    for (int i = 0; (part = rabbet_partition_part(partition, i)); i++) {
        if (part->backend)
            add_row(engines, part, describe_engine(part, json_array_size(engines) + 1, flops));
        for (int node = 0; node < part->node_count && !part->backend; node++)
            add_row(native, part,
                    json_pack("{ss ss ss}", "node", json_safe(rabbet_node_name(part->nodes[node])), "op",
                              json_safe(rabbet_node_op(part->nodes[node])), "reason",
                              json_safe(part->reasons[node])));
    }
    return json_pack("{so so sf}", "engines", engines, "native", native, "flops", flops);
}

static const char *describe_bytes(double bytes) {
    return bytes < 1e3   ? text_format("%.0f B", bytes)
           : bytes < 1e6 ? text_format("%.1f kB", bytes / 1e3)
                         : text_format("%.1f MB", bytes / 1e6);
}

static const char *describe_span(const json_t *engine) {
    const json_t *nodes = json_object_get(engine, "nodes");
    const char *first = json_string_value(json_array_get(nodes, 0));
    const char *last = json_string_value(json_array_get(nodes, json_array_size(nodes) - 1));
    const char *span =
        text_printable(json_array_size(nodes) > 1 ? text_format("%s .. %s", first, last) : first);
    return json_object_get(engine, "inside")
               ? text_format("%s, inside %s", span, json_text_at(engine, "inside"))
               : span;
}

static void print_engines(const json_t *engines, bool is_weighed) {
    printf("%s\n", text_counted((int64_t)json_array_size(engines), "engine"));
    if (json_array_size(engines) > 0)
        printf("  %-11s %-9s %6s %10s %9s %9s\n", "name", "back end", "nodes", "arithmetic", "in", "out");
    for (size_t i = 0; i < json_array_size(engines); i++) {
        const json_t *engine = json_array_get(engines, i);
        printf("  %-11s %-9s %6zu %10s %9s %9s  %s\n", json_text_at(engine, "name"),
               json_text_at(engine, "backend"), json_array_size(json_object_get(engine, "nodes")),
               is_weighed ? text_format("%.1f%%", 100 * json_number_at(engine, "share")) : "?",
               describe_bytes(json_number_at(engine, "input_bytes")),
               describe_bytes(json_number_at(engine, "output_bytes")), describe_span(engine));
    }
}

static void print_left_out(const json_t *native) {
    json_t *by_reason = json_object();
    for (size_t i = 0; i < json_array_size(native); i++) {
        json_t *row = json_array_get(native, i);
        if (!json_object_get(by_reason, json_text_at(row, "reason")))
            json_object_set_new(by_reason, json_text_at(row, "reason"), json_array());
        json_array_append(json_object_get(by_reason, json_text_at(row, "reason")), row);
    }
    printf("\n%s left out\n", text_counted((int64_t)json_array_size(native), "node"));
    for (void *entry = json_object_iter(by_reason); entry; entry = json_object_iter_next(by_reason, entry)) {
        const json_t *rows = json_object_iter_value(entry);
        size_t count = json_array_size(rows);
        printf("  %zu%s because %s:\n", count, count > 1 ? ", each" : "", json_object_iter_key(entry));
        for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
            printf("    %s (%s)\n", json_text_at(json_array_get(rows, i), "node"),
                   json_text_at(json_array_get(rows, i), "op"));
        if (count > NAMES_SHOWN)
            printf("    and %zu more, which --json lists\n", count - NAMES_SHOWN);
    }
    json_decref(by_reason);
}

// ---- The files ----

static const char *const sides[] = {"inputs", "outputs"};

static Texts names_at(const json_t *part, const char *side) {
    const json_t *list = json_object_get(part, side);
    Texts names = {0};
    for (size_t i = 0; i < json_array_size(list); i++)
        texts_add(&names, json_string_value(json_array_get(list, i)));
    return names;
}

// It runs the files that were written, so these are the tensors that the parts really exchange.
static void save_boundaries(const Call *call, const char *path, const json_t *parts) {
    Call whole = {.model = path, .feeds = call->feeds, .threads = call->threads};
    for (size_t i = 0; i < json_array_size(parts) * COUNT_OF(sides); i++) {
        Texts names = names_at(json_array_get(parts, i / 2), sides[i % 2]);
        for (int j = 0; j < names.count; j++)
            texts_add(&whole.outputs, names.items[j]);
    }
    Runner runner = runner_create(&whole);
    runner_run(&runner);
    for (size_t i = 0; i < json_array_size(parts) * COUNT_OF(sides); i++) {
        const json_t *part = json_array_get(parts, i / 2);
        const char *file = json_string_value(json_object_get(part, "file"));
        outputs_write(
            &runner, names_at(part, sides[i % 2]),
            text_format("%s/%s.%s.npz", call->folder, text_between(file, strrchr(file, '.')), sides[i % 2]));
    }
    runner_free(&runner);
}

static void write_files(const Call *call, const rabbet_partition *partition) {
    const char *path = NULL;
    json_t *connections = connections_write(partition, call->model, call->folder, &path);
    const json_t *parts = json_object_get(connections, "parts");
    if (call->feeds.count > 0)
        save_boundaries(call, path, parts);
    if (!call->json)
        printf("Wrote %s and %s\n\n", text_counted((int64_t)json_array_size(parts), "part"),
               text_printable(path));
    json_decref(connections);
}

static void partition_model(const Call *call) {
    const char *picture = call->draw ? draw_check_destination(call->draw, call->model) : NULL;
    if (call->feeds.count > 0 && !call->folder)
        fail_usage("the tensors at the boundaries need a folder to go to: add -o DIR");
    Loaded loaded = load_model(call);
    rabbet_partition *partition = NULL;
    check(rabbet_model_partition(loaded.model, loaded.options, &partition));
    if (call->folder)
        write_files(call, partition);
    if (picture)
        draw_graph(rabbet_partition_graph(partition), partition, picture);
    json_t *report = create_report(partition);
    if (call->json) {
        fputs(json_format(report), stdout);
    } else {
        print_engines(json_object_get(report, "engines"), json_number_at(report, "flops") > 0);
        print_left_out(json_object_get(report, "native"));
    }
    json_decref(report);
    rabbet_partition_free(partition);
    load_free(&loaded);
}

const Command partition_command = {
    .name = "partition",
    .summary = "Cut a model into engines, explain what is left out, and write the parts",
    .examples = "  rabbet partition model.onnx\n"
                "  rabbet partition model.onnx --only-ops Conv,Relu,Add --draw engines.svg\n"
                "  rabbet partition model.onnx --part npu.part -o parts -i inputs.npz\n",
    .option_groups =
        OPTIONS_FEED | OPTIONS_PARTITION | OPTIONS_OPTIMIZE | OPTIONS_DRAW | OPTIONS_JSON | OPTIONS_ENGINE,
    .perform = partition_model,
};
