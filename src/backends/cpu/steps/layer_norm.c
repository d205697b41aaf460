// LayerNormalization and RMSNormalization, with the Add before them if no other step has taken it.
#include "backends/cpu/operands.h"
#include "backends/cpu/steps/kinds.h"

typedef struct Fusion {
    const Node *norm;
    const Node *add; // or NULL
} Fusion;

typedef struct LayerNormJob {
    const Kernels *kernels;
    LayerNorm norm;
    int64_t rows;
    int64_t tasks;
} LayerNormJob;

// Whether a scale or a bias is sure to have one element for each of a row's. It is known to broadcast.
static bool spans_one_row(const Value *value, const Shape *input, int axis) {
    if (value_rank(value) == RANK_UNKNOWN)
        return false;
    for (int back = 1; back <= input->rank; back++) {
        Dim dim = back <= value_rank(value) ? shape_dim(value_shape(value), -back) : 1;
        bool is_whole = dim > 1 || dim_same(dim, shape_dim(input, -back));
        if (input->rank - back >= axis ? !is_whole : dim != 1)
            return false;
    }
    return true;
}

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is(node, "LayerNormalization") && !node_is(node, "RMSNormalization"))
        return false;
    const Shape *input = value_shape(node->inputs[0]);
    if (input->rank == RANK_UNKNOWN)
        return step_refuse(out_reason, "its rank is unknown");
    if (node->output_count > 1)
        return step_refuse(out_reason, "it gives its statistics");
    for (int slot = 0; slot < node->input_count; slot++) {
        const Value *value = node->inputs[slot];
        if (!step_takes_float32(value, out_reason))
            return false;
        if (slot > 0 && value && !spans_one_row(value, input, node_axis(node, input->rank)))
            return step_refuse(out_reason, "its scale or its bias may not have the shape of a row");
    }
    return true;
}

static const void *compile(Compiler *compiler, const Node *node) {
    Fusion *fusion = ARENA_NEW(compiler->arena, Fusion);
    fusion->norm = node;
    const Node *add = node->inputs[0]->producer;
    if (node_is(add, "Add") && compile_can_claim(compiler, add) &&
        compile_is_private(compiler, node->inputs[0]) &&
        shape_same(value_shape(add->inputs[0]), value_shape(add->inputs[1]))) {
        compile_claim(compiler, add);
        fusion->add = add;
    }
    return fusion;
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const LayerNormJob *job = context;
    job->kernels->normalization->layer(&job->norm, split_range(job->rows, 1, job->tasks, task));
}

static void plan(Planner *planner, const void *compiled) {
    const Fusion *fusion = compiled;
    const Node *node = fusion->norm;
    const Shape *shape = plan_shape(planner, node->outputs[0]);
    int axis = node_axis(node, shape->rank);
    LayerNormJob *job = ARENA_NEW(planner->arena, LayerNormJob);
    job->kernels = planner->kernels;
    job->norm.length = shape_product(shape, axis, shape->rank);
    job->norm.epsilon = node_float(node, "epsilon");
    job->norm.centers = node_is(node, "LayerNormalization");
    job->rows = shape_product(shape, 0, axis);
    double cycles = (double)job->rows * (60 + 6 * (double)job->norm.length / planner->kernels->lanes);
    job->tasks = split_tasks(cycles, job->rows, planner->threads);

    const Value *input = (fusion->add ? fusion->add : node)->inputs[0];
    plan_read(planner, &job->norm.input, input);
    if (fusion->add)
        plan_read(planner, &job->norm.addend, fusion->add->inputs[1]);
    plan_read(planner, &job->norm.scale, node->inputs[1]);
    if (node_input(node, 2))
        plan_read(planner, &job->norm.bias, node->inputs[2]);
    plan_write(planner, &job->norm.output, node->outputs[0]);
    plan_offer_in_place(planner, node->outputs[0], input);
    plan_tasks(planner, job->norm.centers ? "layer norm" : "rms norm", job->tasks, run, job);
}

const StepKind layer_norm_step = {supports, compile, plan};
