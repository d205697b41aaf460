#include "weights.h"

#include <stdlib.h>
#include <string.h>

enum {
    CALLS_TO_REPAY = 16, // about what it takes for faster calls to make up for compiling
    STRIKES_ALLOWED = 1, // loading weights just after a first call is common
    MAX_STRIKES = 16,
};

static bool has_same_form(const TF_Tensor *a, const TF_Tensor *b) {
    bool is_same = tf.TensorType(a) == tf.TensorType(b) && tf.NumDims(a) == tf.NumDims(b);
    for (int axis = 0; is_same && axis < tf.NumDims(a); axis++)
        is_same = tf.Dim(a, axis) == tf.Dim(b, axis);
    return is_same;
}

static void let_go(Weight *weight) {
    tf.DeleteTensor(weight->held);
    weight->held = NULL;
}

TF_Tensor *weight_hold(const Weight *weight, const Call *call, int index) {
    const TF_Tensor *given = call->inputs[index];
    size_t bytes = tf.TensorByteSize(given);
    TF_Tensor *held = NULL;
    if (!weight->is_exposed || bytes == 0) {
        tf.GetInput(call->context, index, &held, call->status);
        return held;
    }
    Form form = form_of(given);
    held = tf.AllocateTensor(tf.TensorType(given), form.dims, form.rank, bytes);
    if (held && tf.TensorData(held)) {
        memcpy(tf.TensorData(held), tf.TensorData(given), bytes);
        return held;
    }
    tf.DeleteTensor(held);
    return NULL;
}

// Returns whether the value differs from the one held. Afterwards, the call's own is held.
static bool take_value(Weight *weight, const Call *call, int index) {
    const TF_Tensor *given = call->inputs[index];
    bool is_alike = weight->held && has_same_form(weight->held, given);
    size_t bytes = tf.TensorByteSize(given);
    if (is_alike && (bytes == 0 || tf.TensorData(weight->held) == tf.TensorData(given)))
        return false;
    bool is_same = is_alike && memcmp(tf.TensorData(weight->held), tf.TensorData(given), bytes) == 0;
    if (is_same && weight->is_exposed)
        return false;
    let_go(weight);
    weight->held = weight_hold(weight, call, index);
    return !is_same;
}

// Training may have ended. The wait doubles with each strike, so that trying costs ever less.
static bool pardon_restless(Weights *weights) {
    if (!weights->has_restless || weights->age < (int64_t)CALLS_TO_REPAY << weights->strikes)
        return false;
    for (int i = 0; i < weights->count; i++)
        weights->inputs[i].is_restless = false;
    weights->has_restless = false;
    return true;
}

bool weights_update(Weights *weights, const Call *call) {
    bool is_new = pardon_restless(weights);
    bool has_changed = false;
    bool is_too_soon = ++weights->age < CALLS_TO_REPAY;
    for (int i = 0; i < weights->count; i++) {
        Weight *weight = &weights->inputs[i];
        bool was_held = weight->held != NULL;
        if (!weight->is_variable || weight->is_restless || !take_value(weight, call, i))
            continue;
        is_new = true;
        has_changed |= was_held;
        if (was_held && is_too_soon && weights->strikes >= STRIKES_ALLOWED) {
            weight->is_restless = weights->has_restless = true;
            let_go(weight);
        }
    }
    if (has_changed)
        weights->strikes = is_too_soon ? weights->strikes + (weights->strikes < MAX_STRIKES) : 0;
    if (is_new)
        weights->age = 0;
    return is_new;
}

void weights_destroy(Weights *weights) {
    for (int i = 0; i < weights->count; i++)
        let_go(&weights->inputs[i]);
    free(weights->inputs);
}
