// Softmax and its two relatives, along one axis.
#include <math.h>

#include "ops/families.h"
#include "ops/reals.h"

static void softmax(const Lane *lane, const void *context) {
    (void)context;
    reals_softmax(lane->values, lane->length);
}

static int64_t first_largest(const Lane *lane) {
    int64_t best = 0;
    for (int64_t i = 1; i < lane->length; i++) {
        if (lane->values[i] > lane->values[best])
            best = i;
    }
    return best;
}

static void log_softmax(const Lane *lane, const void *context) {
    (void)context;
    double largest = lane->values[first_largest(lane)];
    double sum = 0;
    for (int64_t i = 0; i < lane->length; i++)
        sum += exp(lane->values[i] - largest);
    double log_sum = log(sum);
    for (int64_t i = 0; i < lane->length; i++)
        lane->values[i] = lane->values[i] - largest - log_sum;
}

static void hardmax(const Lane *lane, const void *context) {
    (void)context;
    int64_t best = first_largest(lane);
    for (int64_t i = 0; i < lane->length; i++)
        lane->values[i] = i == best;
}

static Error *infer_along_axis(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    call->outputs[0]->shape = *input;
    int axis = 0;
    return input->rank == RANK_UNKNOWN ? NULL : op_axis(call, "axis", input->rank, &axis);
}

static Error *run_along_axis(const OpCall *call) {
    const LaneFunction *function = call->node->op->detail;
    int axis = 0;
    TRY(op_axis(call, "axis", call->inputs[0]->shape.rank, &axis));
    map_lanes(call, axis, axis + 1, *function, NULL);
    return NULL;
}

#define SOFTMAX_OP(name, function)                                                             \
    {                                                                                          \
        name, 1, 1, .attributes = RULES(INT_RULE("axis", -1)), .accepts = DTYPES_FLOAT,        \
                    .computes = REAL_DTYPES, .infer = infer_along_axis, .run = run_along_axis, \
                    .detail = &(const LaneFunction) {                                          \
            function                                                                           \
        }                                                                                      \
    }

static const Op ops[] = {
    SOFTMAX_OP("Softmax", softmax),
    SOFTMAX_OP("LogSoftmax", log_softmax),
    SOFTMAX_OP("Hardmax", hardmax),
};

const OpFamily softmax_ops = {ops, COUNT_OF(ops)};
