// Quantized Add, Sub and Mul.
#include "backends/cpu/axes.h"
#include "backends/cpu/quantized.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/walk.h"

typedef struct Binary {
    bool multiplies;
    const Value *inputs[2];
    ByteOperand operands[2];
    QuantizedOutput output;
} Binary;

typedef struct BinaryJob {
    void (*kernel)(const ByteOperand operands[2], const Rounder *rounder, uint8_t *to, int64_t count);
    ByteOperand operands[2];
    Rounder rounder;
    uint8_t *output;
    Axis inner;
    Axes outer;
    int64_t count;
    int64_t tasks;
} BinaryJob;

static bool supports(const Node *node, const char **out_reason) {
    return node_is_any(node, "Add", "Sub", "Mul") && elementwise_step.supports(node, out_reason);
}

static bool pays(const Compiler *compiler, const Node *node) {
    return quantized_input_is_at_hand(compiler, node->inputs[0]) &&
           quantized_input_is_at_hand(compiler, node->inputs[1]) &&
           quantized_output_is_at_hand(compiler, node->outputs[0]);
}

static const void *compile(Compiler *compiler, const Node *node) {
    Binary *self = ARENA_NEW(compiler->arena, Binary);
    self->multiplies = node_is(node, "Mul");
    self->output = quantized_output_take(compiler, node->outputs[0]);
    for (int side = 0; side < 2; side++) {
        QuantizedInput input = quantized_input_take(compiler, node->inputs[side]);
        self->inputs[side] = input.integers;
        self->operands[side] = (ByteOperand){
            NULL, input.coding, input.scale / (side && self->multiplies ? 1 : self->output.scale)};
    }
    if (node_is(node, "Sub"))
        self->operands[1].scale *= -1;
    return self;
}

// An operand that does not vary along the row is spelled out, a piece at a time.
static void combine_run(const BinaryJob *job, Range run) {
    enum { PIECE = 1024 };
    uint8_t repeated[2][PIECE];
    int64_t offsets[2] = {0};
    int64_t row = run.begin / job->inner.extent;
    axes_locate(&job->outer, row, offsets);
    ByteOperand operands[] = {job->operands[0], job->operands[1]};
    for (int64_t at = run.begin; at < run.end; at += PIECE) {
        int64_t count = MIN(PIECE, run.end - at);
        for (int side = 0; side < 2; side++) {
            const uint8_t *first = job->operands[side].data + offsets[side];
            operands[side].data = job->inner.strides[side] ? first + (at - row * job->inner.extent)
                                                           : memset(repeated[side], *first, count);
        }
        job->kernel(operands, &job->rounder, job->output + at, count);
    }
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const BinaryJob *job = context;
    Range all = split_range(job->count, LINE_BYTES, job->tasks, task);
    for (Range part; split_next_run(&all, job->inner.extent, &part);)
        combine_run(job, part);
}

static void plan(Planner *planner, const void *compiled) {
    const Binary *self = compiled;
    const Shape *shape = plan_shape(planner, self->output.value);
    const IntegerKernels *kernels = planner->kernels->integer;
    BinaryJob *job = ARENA_NEW(planner->arena, BinaryJob);
    *job = (BinaryJob){self->multiplies ? kernels->multiply : kernels->add,
                       {self->operands[0], self->operands[1]},
                       self->output.rounder,
                       .count = shape_count(shape)};
    int64_t strides[2][MAX_RANK];
    for (int side = 0; side < 2; side++) {
        broadcast_strides(plan_shape(planner, self->inputs[side]), shape->rank, strides[side]);
        plan_read(planner, &job->operands[side].data, self->inputs[side]);
        plan_offer_in_place(planner, self->output.value, self->inputs[side]);
    }
    job->outer = axes_merge(shape, 2, strides);
    job->inner = axes_take(&job->outer, 0);
    job->tasks =
        split_tasks(5.0 * (double)job->count / planner->kernels->lanes, job->count, planner->threads);
    plan_write(planner, &job->output, self->output.value);
    plan_tasks(planner, self->multiplies ? "integer multiply" : "integer add", job->tasks, run, job);
}

const StepKind integer_binary_step = {supports, compile, plan, pays};
