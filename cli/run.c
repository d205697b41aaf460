#include <stdio.h>

#include "npz.h"
#include "runner.h"
#include "summary.h"
#include "tensor.h"

static const char *check_destination(const Call *call) {
    const char *destination = file_check_destination(call->output, call->model);
    if (!text_ends_with(call->output, ".npz"))
        fail_usage("-o writes a NumPy archive, so its name must end in .npz, unlike '%s'", call->output);
    return destination;
}

// A tensor of a type that NumPy has, over the output's own memory if that will do.
static rabbet_tensor *view_for_numpy(const char *name, const rabbet_tensor *output) {
    ElementType type = element_type(rabbet_tensor_dtype(output));
    if (type.numpy != type.dtype) {
        warn("NumPy has no %s, so output '%s' is written as %s", rabbet_dtype_name(type.dtype), name,
             rabbet_dtype_name(type.numpy));
        return tensor_copy_as(output, type.numpy);
    }
    rabbet_tensor *view = NULL;
    check(rabbet_tensor_wrap(type.dtype, rabbet_tensor_rank(output), rabbet_tensor_dims(output),
                             rabbet_tensor_data(output), &view));
    return view;
}

static void add_array(NamedTensors *arrays, const char *name, const rabbet_tensor *tensor) {
    APPEND(arrays->items, arrays->count) = (NamedTensor){name, view_for_numpy(name, tensor)};
}

// A list becomes the arrays NAME.0, NAME.1 and so on.
static void add_output(NamedTensors *arrays, const char *name, const rabbet_tensor *output) {
    if (rabbet_tensor_dtype(output) != RABBET_LIST)
        add_array(arrays, name, output);
    else if (rabbet_list_length(output) <= 0)
        warn("output '%s' is %s, so no array is written for it", name, tensor_describe(output));
    for (int64_t i = 0; i < rabbet_list_length(output); i++) {
        rabbet_tensor *item = item_of_list(output, i);
        add_array(arrays, list_item_name(name, i), item);
        rabbet_tensor_free(item);
    }
}

static void write_outputs(const rabbet_session *session, const rabbet_graph *graph, const char *path) {
    NamedTensors arrays = {0};
    for (int i = 0; i < rabbet_graph_output_count(graph); i++)
        add_output(&arrays, rabbet_graph_output_name(graph, i), rabbet_session_output(session, i));
    npz_write(path, arrays);
    for (int i = 0; i < arrays.count; i++)
        rabbet_tensor_free(arrays.items[i].tensor);
}

static void run(const Call *call) {
    const char *destination = call->output ? check_destination(call) : NULL;
    Runner runner = runner_create(call);
    double seconds = runner_run(&runner);
    if (runner.random_inputs)
        puts(runner.random_inputs);
    const rabbet_graph *graph = rabbet_program_graph(runner.program);
    int output_count = rabbet_graph_output_count(graph);
    if (destination) {
        write_outputs(runner.session, graph, destination);
        printf("Wrote %s to %s\n", text_counted(output_count, "output"), text_printable(call->output));
    } else {
        for (int i = 0; i < output_count; i++)
            summary_print(rabbet_graph_output_name(graph, i), rabbet_session_output(runner.session, i));
    }
    printf("Loaded in %.2f ms, ran in %.3f ms\n", 1e3 * runner.load_seconds, 1e3 * seconds);
    runner_free(&runner);
}

const Command run_command = {
    .name = "run",
    .summary = "Run a model once, and show or save its outputs",
    .examples = "  rabbet run model.onnx -i photo.png\n"
                "  rabbet run model.onnx -i inputs.npz -o outputs.npz\n"
                "  rabbet run model.onnx -i audio=chunk.npy -i rate=16000 --outputs features\n",
    .option_groups = OPTIONS_FEED | OPTIONS_RUN | OPTIONS_ENGINE,
    .perform = run,
};
