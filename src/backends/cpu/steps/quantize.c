// QuantizeLinear and DequantizeLinear with one scale, where no integer step has taken them.
#include "backends/cpu/conversion.h"
#include "backends/cpu/steps/kinds.h"
#include "ops/weights.h"

typedef struct ConversionJob {
    const IntegerKernels *kernels;
    bool quantizes;
    bool ties_away;
    Parameters parameters;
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

static bool supports_dynamic(const Node *node, const char **out_reason) {
    (void)out_reason;
    return conversion_is_dynamic(node);
}

static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const ConversionJob *job = context;
    Range range = split_range(job->count, LINE_BYTES, job->tasks, task);
    DType dtype = job->parameters.dtype;
    float scale = *job->parameters.scale;
    int32_t zero_point = parameters_zero_point(&job->parameters);
    float *reals = job->reals + range.begin;
    char *integers = job->integers + dtype_bytes(dtype, range.begin);
    int64_t count = range.end - range.begin;
    if (job->quantizes) {
        Rounder rounder = rounder_for(dtype, zero_point, job->ties_away);
        job->kernels->quantize(reals, scale, &rounder, dtype, integers, count);
    } else {
        job->kernels->dequantize(integers, dtype, scale, zero_point, reals, count);
    }
}

static void plan(Planner *planner, const void *compiled) {
    const Node *node = compiled;
    ConversionJob *job = ARENA_NEW(planner->arena, ConversionJob);
    *job = (ConversionJob){planner->kernels->integer, node_is(node, "QuantizeLinear"),
                           node_int(node, "ties_away") != 0};
    job->count = tensor_count(plan_tensor(planner, node->inputs[0]));
    job->tasks =
        split_tasks(3.0 * (double)job->count / planner->kernels->lanes, job->count, planner->threads);
    parameters_plan(planner, node, &job->parameters);
    plan_read(planner, job->quantizes ? (void *)&job->reals : &job->integers, node->inputs[0]);
    plan_write(planner, job->quantizes ? (void *)&job->integers : &job->reals, node->outputs[0]);
    plan_tasks(planner, job->quantizes ? "quantize" : "dequantize", job->tasks, run, job);
}

const StepKind quantize_step = {supports, NULL, plan};
const StepKind dynamic_conversion_step = {supports_dynamic, NULL, plan};
