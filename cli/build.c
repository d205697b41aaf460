// Builds an engine file. The short options are those of onnx2trt, with their meanings.
#include <stdio.h>
#include <stdlib.h>

#include "file.h"
#include "graph.h"
#include "load.h"
#include "onnx_copies.h"

static void note_written(const Call *call, const char *path) {
    if (call->quiet <= call->verbose)
        printf("Wrote %s\n", text_printable(path));
}

static void list_layers(const rabbet_graph *graph, int indent) {
    for (const rabbet_node *node = rabbet_graph_first_node(graph); node; node = rabbet_node_next(node)) {
        Texts types = {0};
        for (int port = 0; port < rabbet_node_output_count(node); port++)
            texts_add(&types, value_describe(rabbet_node_output(node, port)));
        const char *line = text_format("%s: %s -> %s", rabbet_node_name(node), rabbet_node_op(node),
                                       texts_join(types, ", "));
        printf("%*s%s\n", indent, "", text_printable(line));
        for (int i = 0; rabbet_node_region(node, i); i++)
            list_layers(rabbet_node_region(node, i), indent + 2);
    }
}

static void compile_only(const Call *call, const Loaded *loaded) {
    rabbet_program *program = NULL;
    check(rabbet_program_compile(loaded->model, loaded->options, &program));
    if (call->layers)
        list_layers(rabbet_program_graph(program), 0);
    rabbet_program_free(program);
}

static const char *precision_of(const Call *call) {
    if (!call->bit_depth)
        return call->precision;
    if (call->bit_depth != 16 && call->bit_depth != 32)
        fail_usage("-d takes 32 or 16, not %d", call->bit_depth);
    if (call->precision)
        fail_usage("-d and --precision both choose the precision; give one");
    return call->bit_depth == 16 ? "fp16" : "fp32";
}

// ONNX is written first, as the model need not be one that can run.
static void write_copies(const Call *call, const Loaded *loaded) {
    const char *paths[] = {call->onnx_copy, call->outline, call->full_text};
    for (OnnxCopy kind = 0; kind < COUNT_OF(paths); kind++) {
        if (!paths[kind])
            continue;
        onnx_copy_write(call, loaded->model, kind, paths[kind]);
        note_written(call, paths[kind]);
    }
}

static void build(const Call *typed) {
    if (typed->version) {
        printf("rabbet %s\n", rabbet_version());
        return;
    }
    if (typed->list_passes) {
        onnx_copy_list_passes();
        return;
    }
    Call call = *typed;
    call.precision = precision_of(typed);
    call.workspace = call.workspace_bytes ? call.workspace_bytes : call.workspace;
    if (call.output)
        file_check_destination(call.output, call.model);
    Loaded loaded = load_model(&call);
    if (call.quiet > call.verbose)
        rabbet_options_set_warning_handler(loaded.options, NULL, NULL);
    if (call.verbose > call.quiet)
        printf("Read %s (%s); the instruction set is %s\n", text_printable(call.model),
               rabbet_model_format(loaded.model), rabbet_isa());
    write_copies(&call, &loaded);
    if (call.layers || !call.output)
        compile_only(&call, &loaded);
    if (call.output) {
        rabbet_options_set_portable(loaded.options, call.portable);
        check(rabbet_options_set_extension(loaded.options, ".rabbet"));
        check(rabbet_model_save(loaded.model, call.output, loaded.options));
        note_written(&call, call.output);
    } else if (call.quiet <= call.verbose) {
        printf("%s compiles; -o FILE writes its engine file\n", text_printable(call.model));
    }
    load_free(&loaded);
}

const Command build_command = {
    .name = "build",
    .summary = "Compile a model into an engine file, which is ready to run at once",
    .examples = "  rabbet build model.onnx -o model.rabbet\n"
                "  rabbet build model.tflite -o model.rabbet --portable\n"
                "  rabbet build model.onnx -o model.trt -b 32 -w 1073741824 -d 16\n",
    .option_groups = OPTIONS_BUILD | OPTIONS_ENGINE,
    .perform = build,
};
