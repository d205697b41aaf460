#include <stdio.h>

#include "graph.h"
#include "outputs.h"
#include "summary.h"

static const char *check_destination(const Call *call) {
    const char *destination = file_check_destination(call->output, call->model);
    if (!text_ends_with(call->output, ".npz"))
        fail_usage("-o writes a NumPy archive, so its name must end in .npz, unlike '%s'", call->output);
    return destination;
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
        outputs_write(&runner, graph_output_names(graph), destination);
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
                "  rabbet run speech.onnx -i audio=chunk.npy -i rate=16000 --outputs features\n",
    .option_groups = OPTIONS_FEED | OPTIONS_RUN | OPTIONS_ENGINE,
    .perform = run,
};
