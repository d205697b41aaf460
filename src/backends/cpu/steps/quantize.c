// QuantizeLinear and DequantizeLinear with one scale, where no integer step has taken them.
#include "backends/cpu/quantized.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/weights.h"

typedef struct ConversionJob {
    const IntegerKernels *kernels;
    bool quantizes;
    DType dtype;
    float scale;
    Rounder rounder;
    float *reals;
    char *integers;
    int64_t count;
    int64_t tasks;
} ConversionJob;

static bool supports(const Node *node, const char **out_reason) {
    if (!node_is(node, "QuantizeLinear") &&
        (!node_is(node, "DequantizeLinear") || value_is_weights(node->outputs[0])))
        return false;
    return conversion_is_plain(node, DTYPES_BYTE | DTYPE(INT16) | DTYPE(UINT16)) ||
           step_refuse(out_reason, "it does not have one constant scale between float32 and 8 or 16 bits");
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const ConversionJob *job = context;
    Range range = split_range(job->count, LINE_BYTES, job->tasks, task);
    float *reals = job->reals + range.begin;
    char *integers = job->integers + dtype_bytes(job->dtype, range.begin);
    int64_t count = range.end - range.begin;
    if (job->quantizes)
        job->kernels->quantize(reals, job->scale, &job->rounder, job->dtype, integers, count);
    else
        job->kernels->dequantize(integers, job->dtype, job->scale, job->rounder.zero_point, reals, count);
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    Scaling scaling = scaling_of(node);
    ConversionJob *job = ARENA_NEW(planner->arena, ConversionJob);
    *job = (ConversionJob){planner->kernels->integer, node_is(node, "QuantizeLinear"), scaling.dtype,
                           scaling_scale(&scaling, 0), rounder_of(node)};
    job->count = tensor_count(plan_tensor(planner, node->inputs[0]));
    job->tasks =
        split_tasks(3.0 * (double)job->count / planner->kernels->lanes, job->count, planner->threads);
    plan_read(planner, job->quantizes ? (void *)&job->reals : &job->integers, node->inputs[0]);
    plan_write(planner, job->quantizes ? (void *)&job->integers : &job->reals, node->outputs[0]);
    plan_tasks(planner, job->quantizes ? "quantize" : "dequantize", job->tasks, run, job);
}

const StepKind quantize_step = {supports, NULL, plan};
