#include "backends/cpu/tail.h"

#include <math.h>

#include "ops/walk.h"

// ---- Activations ----

// An op's activation, and the attributes that replace its parameters.
static const struct {
    const char *op_name;
    Activation activation;
    const char *alpha;
    const char *beta;
} activations[] = {
    {"Relu", {ACTIVATION_CLAMP, 0, INFINITY}},
    {"Clip", {ACTIVATION_CLAMP, -INFINITY, INFINITY}},
    {"LeakyRelu", {ACTIVATION_LEAKY_RELU}, "alpha"},
    {"PRelu", {ACTIVATION_LEAKY_RELU}},
    {"Elu", {ACTIVATION_ELU, 1, 1}, "alpha"},
    {"Selu", {ACTIVATION_ELU}, "alpha", "gamma"},
    {"Sigmoid", {ACTIVATION_SIGMOID}},
    {"HardSigmoid", {ACTIVATION_HARD_SIGMOID}, "alpha", "beta"},
    {"Swish", {ACTIVATION_SWISH, 1}, "alpha"},
    {"HardSwish", {ACTIVATION_HARD_SWISH, 1.0F / 6, 0.5F}},
    {"Tanh", {ACTIVATION_TANH}},
    {"Gelu", {ACTIVATION_GELU}},
    {"Softplus", {ACTIVATION_SOFTPLUS}},
    {"Mish", {ACTIVATION_MISH}},
};

// Clip's bounds and PRelu's slope are inputs. An omitted one leaves the parameter as it is.
static bool read_parameter(const Value *value, float *parameter) {
    if (!value)
        return true;
    if (!value_is_constant(value) || tensor_count(&value->tensor) != 1)
        return false;
    *parameter = (float)tensor_float(&value->tensor, 0);
    return !isnan(*parameter);
}

bool activation_of_node(const Node *node, Activation *out_activation) {
    for (int i = 0; i < COUNT_OF(activations); i++) {
        if (!node_is(node, activations[i].op_name) || node->inputs[0]->tensor.dtype != RABBET_FLOAT32)
            continue;
        Activation activation = activations[i].activation;
        if (activations[i].alpha)
            activation.alpha = node_float(node, activations[i].alpha);
        if (activations[i].beta)
            activation.beta = node_float(node, activations[i].beta);
        if (activation.kind == ACTIVATION_ELU)
            activation.alpha *= activation.beta;
        if (activation.kind == ACTIVATION_GELU && text_equal(node_string(node, "approximate"), "tanh"))
            activation.kind = ACTIVATION_GELU_TANH;
        if (!read_parameter(node_input(node, 1), &activation.alpha) ||
            !read_parameter(node_input(node, 2), &activation.beta))
            return false;
        *out_activation = activation;
        return true;
    }
    return false;
}

// ---- Claiming ----

// Whether a constant has one element, or one for each channel, and broadcasting it changes no shape.
static bool is_by_channel(const Value *value, const Tail *tail, int64_t channels) {
    if (!value_is_constant(value) || value_rank(value) > MAX(value_rank(tail->sums), 1))
        return false;
    Dim count = tensor_count(&value->tensor);
    return count == 1 || (count == channels && shape_dim(value_shape(value), -1) == channels);
}

static const Value *other_operand(const Node *node, const Value *operand) {
    return node->inputs[node->inputs[0] == operand];
}

static bool take_bias(Compiler *compiler, Tail *tail, const Node *node, float **bias) {
    int64_t channels = tail->epilogue.residual_stride;
    if (!node_is(node, "Add") || tail->epilogue.activation.kind != ACTIVATION_NONE || tail->residual)
        return false;
    const Value *addend = other_operand(node, tail->output);
    if (!is_by_channel(addend, tail, channels))
        return false;
    float *sum = compile_floats(compiler, addend, channels);
    for (int64_t i = 0; *bias && i < channels; i++)
        sum[i] += (*bias)[i];
    *bias = sum;
    return true;
}

// Open dimensions are taken to match, as they nearly always do. tail_plan_end copes if they do not.
static bool take_residual(Tail *tail, const Node *node) {
    if (!node_is(node, "Add") || tail->residual)
        return false;
    const Value *addend = other_operand(node, tail->output);
    if (value_rank(addend) == RANK_UNKNOWN || value_rank(addend) != value_rank(tail->sums) ||
        shape_differs(value_shape(addend), value_shape(tail->sums)))
        return false;
    tail->residual = addend;
    tail->epilogue.residual_is_last = tail->epilogue.activation.kind != ACTIVATION_NONE;
    return true;
}

static bool take_activation(Compiler *compiler, Tail *tail, const Node *node) {
    Activation *activation = &tail->epilogue.activation;
    int64_t channels = tail->epilogue.residual_stride;
    if (activation->kind != ACTIVATION_NONE || node->inputs[0] != tail->output)
        return false;
    if (activation_of_node(node, activation))
        return true;
    // A residual might yet broadcast a single channel to more than there are slopes for.
    if (!node_is(node, "PRelu") || !is_by_channel(node->inputs[1], tail, channels) || channels == 1)
        return false;
    *activation =
        (Activation){ACTIVATION_PRELU, .slopes = compile_floats(compiler, node->inputs[1], channels)};
    return true;
}

Tail tail_compile(Compiler *compiler, const Value *sums, int64_t channels, float *bias) {
    Tail tail = {.epilogue.residual_stride = channels, .sums = sums, .output = sums};
    for (const Node *node; (node = compile_follower(compiler, tail.output));) {
        if (!take_bias(compiler, &tail, node, &bias) && !take_residual(&tail, node) &&
            !take_activation(compiler, &tail, node))
            break;
        compile_claim(compiler, node);
        tail.output = node->outputs[0];
    }
    tail.epilogue.bias = bias;
    return tail;
}

// ---- Planning ----

bool tail_broadcasts(const Planner *planner, const Tail *tail) {
    return tail->residual &&
           !shape_same(plan_shape(planner, tail->residual), plan_shape(planner, tail->sums));
}

void tail_plan_begin(Planner *planner, const Tail *tail, Epilogue *epilogue, float **output) {
    *epilogue = tail->epilogue;
    if (tail_broadcasts(planner, tail)) {
        if (!epilogue->residual_is_last)
            epilogue->activation = (Activation){ACTIVATION_NONE};
        epilogue->residual_is_last = false;
        plan_scratch(planner, output, tensor_bytes(plan_tensor(planner, tail->sums)));
        return;
    }
    plan_write(planner, output, tail->output);
    if (!tail->residual)
        return;
    plan_read(planner, &epilogue->residual, tail->residual);
    if (!epilogue->residual_is_last)
        plan_offer_in_place(planner, tail->output, tail->residual);
}

// The rest of a tail whose residual has turned out to have another shape than the sums.
typedef struct BroadcastSum {
    const Kernels *kernels;
    Activation activation;
    Shape shape;
    const float *operands[2];
    int64_t strides[2][MAX_RANK];
    float *output;
    int64_t rows;
    int64_t tasks;
} BroadcastSum;

static const float *row_of_operand(const BroadcastSum *job, int operand, int64_t row) {
    const float *start = job->operands[operand];
    for (int axis = job->shape.rank - 2; axis >= 0; axis--) {
        start += row % job->shape.dims[axis] * job->strides[operand][axis];
        row /= job->shape.dims[axis];
    }
    return start;
}

static void run_broadcast_sum(void *context, int64_t task, int worker) {
    (void)worker;
    const BroadcastSum *job = context;
    int last = job->shape.rank - 1;
    int64_t columns = job->shape.dims[last];
    Range rows = split_range(job->rows, 1, job->tasks, task);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *sums = row_of_operand(job, 0, row);
        const float *residual = row_of_operand(job, 1, row);
        float *output = job->output + row * columns;
        for (int64_t i = 0; i < columns; i++)
            output[i] = sums[i * job->strides[0][last]] + residual[i * job->strides[1][last]];
        job->kernels->activation->apply(&job->activation, output, output, columns);
    }
}

void tail_plan_end(Planner *planner, const Tail *tail, float *const *output) {
    if (!tail_broadcasts(planner, tail))
        return;
    BroadcastSum *job = ARENA_NEW(planner->arena, BroadcastSum);
    job->kernels = planner->kernels;
    if (!tail->epilogue.residual_is_last)
        job->activation = tail->epilogue.activation;
    job->shape = *plan_shape(planner, tail->output);
    job->rows = shape_product(&job->shape, 0, job->shape.rank - 1);
    job->tasks = split_tasks((double)shape_count(&job->shape), job->rows, planner->threads);
    broadcast_strides(plan_shape(planner, tail->sums), job->shape.rank, job->strides[0]);
    broadcast_strides(plan_shape(planner, tail->residual), job->shape.rank, job->strides[1]);
    plan_same_memory(planner, &job->operands[0], output);
    plan_read(planner, &job->operands[1], tail->residual);
    plan_write(planner, &job->output, tail->output);
    plan_tasks(planner, "add", job->tasks, run_broadcast_sum, job);
}
