#include "ops/operators.h"
#include "ops/window.h"

// The kernel visits the padding too, so a larger window could keep the device for hours.
enum { MOST_TAPS_ALONG_AN_AXIS = 1024 };

static void finish_pool(Planner *planner, Term *tail, Tensor destination) {
    const Term *head = tail->head;
    const Window *window = head->work;
    int lanes = writer_lanes(tail, &destination, reader_lanes(head->source, window->channels));
    Source source = source_begin(planner);
    source_window(&source, window);
    source_constant(&source, "AVERAGES", node_is(head->node, "AveragePool"));
    source_constant(&source, "COUNTS_PADDING", node_int(head->node, "count_include_pad") != 0);
    source_reader(&source, "read_input", head->source, lanes);
    source_writer(&source, tail, &destination, lanes);
    add_kernel_step(planner, tail, "pool",
                    source_finish_flat(&source, "pool.cu", shape_count(&head->shape), lanes));
}

static void plan_pool(Planner *planner) {
    Term *input = without_head(planner, input_term(planner, 0));
    int count = 0;
    Window *window = ARENA_NEW(planner->arena, Window);
    *window = window_resolve(planner, &input->shape, host->node_ints(planner->node, "kernel_shape", &count));
    define_result(planner, 0, reading_head(planner, input, result_shape(planner, 0), finish_pool, window));
}

static const char *refuse_pool(const Node *node) {
    if (MAX(node_item(node, "kernel_shape", 0, 1), node_item(node, "kernel_shape", 1, 1)) >
        MOST_TAPS_ALONG_AN_AXIS)
        return "the window is too long for the GPU's kernel";
    return window_refusal(node, node_list_length(node, "kernel_shape"));
}

const Operator pooling_operators[] = {
    {"AveragePool", plan_pool, refuse_pool},
    {"MaxPool", plan_pool, refuse_pool},
    {0},
};
