// Ops that go along one axis in order: the index of an extreme, running sums and products, and reversal.
#include <inttypes.h>
#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/lines.h"
#include "ops/walk.h"

static Error *infer_extreme(const OpCall *call) {
    Shape *output = &call->outputs[0]->shape;
    *call->outputs[0] = (Tensor){.dtype = RABBET_INT64, .shape = call->inputs[0]->shape};
    if (output->rank == RANK_UNKNOWN)
        return NULL;
    int axis = 0;
    TRY(op_axis(call, "axis", output->rank, &axis));
    output->dims[axis] = 1;
    if (!node_int(call->node, "keepdims")) {
        output->rank--;
        memmove(output->dims + axis, output->dims + axis + 1, (output->rank - axis) * sizeof(Dim));
    }
    return NULL;
}

// As in NumPy, a NaN is the extreme at either end.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIND_EXTREME(name, Type, is_nan)                                                              \
    static int64_t name(const void *line, const Lines *lines, bool is_max, bool prefers_last) {       \
        int64_t step = prefers_last ? -lines->inner : lines->inner;                                   \
        const Type *x = (const Type *)line + (prefers_last ? (lines->length - 1) * lines->inner : 0); \
        Type best = x[0];                                                                             \
        int64_t found = 0;                                                                            \
        for (int64_t i = 1; i < lines->length && !(is_nan); i++) {                                    \
            if (!(is_max ? x[i * step] <= best : x[i * step] >= best)) {                              \
                best = x[i * step];                                                                   \
                found = i;                                                                            \
            }                                                                                         \
        }                                                                                             \
        return prefers_last ? lines->length - 1 - found : found;                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)

FIND_EXTREME(find_float32, float, isnan(best))
FIND_EXTREME(find_float64, double, isnan(best))
FIND_EXTREME(find_int64, int64_t, false)
FIND_EXTREME(find_uint64, uint64_t, false)

// The usual case, of a class for each pixel, has short lines on which branches would be mispredicted.
static int64_t find_float32_quickly(const void *line, const Lines *lines, bool is_max, bool prefers_last) {
    if (!is_max || prefers_last)
        return find_float32(line, lines, is_max, prefers_last);
    const float *x = line;
    float best = *x;
    float sum = *x;
    int64_t found = 0;
    for (int64_t i = 1; i < lines->length; i++) {
        x += lines->inner;
        int64_t if_better = i & -(int64_t)(*x > best);
        found = MAX(found, if_better);
        best = best > *x ? best : *x;
        sum += *x;
    }
    return isnan(sum) ? find_float32(line, lines, is_max, prefers_last) : found;
}

static Error *run_extreme(const OpCall *call) {
    static int64_t (*const finders[])(const void *, const Lines *, bool,
                                      bool) = {[RABBET_FLOAT32] = find_float32_quickly,
                                               [RABBET_FLOAT64] = find_float64,
                                               [RABBET_INT64] = find_int64,
                                               [RABBET_UINT64] = find_uint64};
    const Tensor *input = call->inputs[0];
    Lines lines;
    TRY(find_lines(&input->shape, node_int(call->node, "axis"), &lines));
    REQUIRE(lines.length > 0, "the axis of %s is empty, so it has no extreme",
            shape_text(&input->shape).text);
    bool is_max = node_is(call->node, "ArgMax");
    bool prefers_last = node_int(call->node, "select_last_index") != 0;
    size_t size = dtype_size(input->dtype);
    int64_t *next = call->outputs[0]->data;
    for (int64_t outer = 0; outer < lines.outer; outer++) {
        const uint8_t *plane = (const uint8_t *)input->data + outer * lines.length * lines.inner * size;
        for (int64_t inner = 0; inner < lines.inner; inner++)
            *next++ = finders[input->dtype](plane + inner * size, &lines, is_max, prefers_last);
    }
    return NULL;
}

static Error *infer_cumulative(const OpCall *call) {
    TRY(op_check_dtype(call, 1, DTYPES_INDEX));
    call->outputs[0]->shape = call->inputs[0]->shape;
    return op_check_scalar(call, 1);
}

// Each row is the one before and a row of the input. It rounds at each step, as every other runtime does.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ACCUMULATE_AS(Type)                                                   \
    for (int64_t row = 1; row < lines.length; row++) {                        \
        Type *y = (Type *)output->data + first + row * step;                  \
        const Type *x = (const Type *)input->data + first + row * step - lag; \
        for (int64_t i = 0; i < lines.inner; i++)                             \
            y[i] = is_product ? y[i - step] * x[i] : y[i - step] + x[i];      \
    }
// NOLINTEND(bugprone-macro-parentheses)

static Error *run_cumulative(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    const Tensor *output = call->outputs[0];
    Lines lines;
    TRY(find_lines(&input->shape, tensor_int(call->inputs[1], 0), &lines));
    bool is_reversed = node_int(call->node, "reverse") != 0;
    int64_t step = is_reversed ? -lines.inner : lines.inner;
    int64_t lag = node_int(call->node, "exclusive") ? step : 0;
    size_t size = dtype_size(input->dtype);
    bool is_product = node_is(call->node, "CumProd");
    uint64_t neutral = 0;
    convert_elements(&neutral, input->dtype, &is_product, RABBET_BOOL, 1);
    for (int64_t outer = 0; outer < lines.outer; outer++) {
        int64_t first = (outer * lines.length + (is_reversed ? lines.length - 1 : 0)) * lines.inner;
        uint8_t *first_row = (uint8_t *)output->data + first * size;
        if (lag != 0)
            fill_elements(first_row, &neutral, size, lines.inner);
        else
            memcpy(first_row, (const uint8_t *)input->data + first * size, lines.inner * size);
        if (input->dtype == RABBET_FLOAT32) {
            ACCUMULATE_AS(float)
        } else if (input->dtype == RABBET_FLOAT64) {
            ACCUMULATE_AS(double)
        } else {
            ACCUMULATE_AS(uint64_t)
        }
    }
    return NULL;
}

static Error *infer_reverse_sequence(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    int64_t batch_axis = node_int(call->node, "batch_axis");
    REQUIRE((batch_axis == 0 || batch_axis == 1) && node_int(call->node, "time_axis") == 1 - batch_axis,
            "batch_axis and time_axis must be 0 and 1, in either order");
    TRY(shape_check_least_rank(input->rank, 2));
    call->outputs[0]->shape = *input;
    return op_check_list(call, 1, shape_dim(input, (int)batch_axis));
}

static Error *run_reverse_sequence(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    const int64_t *lengths = op_read_as(call, 1, RABBET_INT64);
    int batch_axis = (int)node_int(call->node, "batch_axis");
    int64_t steps = input->shape.dims[1 - batch_axis];
    size_t block = dtype_bytes(input->dtype, shape_product(&input->shape, 2, input->shape.rank));
    size_t pitches[] = {input->shape.dims[1] * block, block};
    for (int64_t sample = 0; sample < input->shape.dims[batch_axis]; sample++) {
        int64_t length = lengths[sample];
        REQUIRE(length >= 0 && length <= steps,
                "a sequence of %" PRId64 " steps cannot have the length %" PRId64, steps, length);
        uint8_t *to = (uint8_t *)call->outputs[0]->data + sample * pitches[batch_axis];
        const uint8_t *from = (const uint8_t *)input->data + sample * pitches[batch_axis];
        for (int64_t step = 0; step < steps; step++) {
            int64_t source = step < length ? length - 1 - step : step;
            memcpy(to + step * pitches[1 - batch_axis], from + source * pitches[1 - batch_axis], block);
        }
    }
    return NULL;
}

#define ACCUMULATES                                                                                        \
    2, 2, .attributes = RULES(INT_RULE("exclusive", 0), INT_RULE("reverse", 0)), .accepts = DTYPES_NUMBER, \
          .computes = DTYPES_WORKING, .infer = infer_cumulative, .run = run_cumulative

#define FINDS_EXTREME                                                                                        \
    1, 1,                                                                                                    \
        .attributes = RULES(INT_RULE("axis", 0), INT_RULE("keepdims", 1), INT_RULE("select_last_index", 0)), \
        .accepts = DTYPES_NUMBER, .computes = DTYPES_WORKING, .infer = infer_extreme, .run = run_extreme

static const Op ops[] = {
    {"ArgMax", FINDS_EXTREME},
    {"ArgMin", FINDS_EXTREME},
    {"CumSum", ACCUMULATES},
    {"CumProd", ACCUMULATES},
    {"ReverseSequence", 2, 2, .attributes = RULES(INT_RULE("batch_axis", 1), INT_RULE("time_axis", 0)),
     .traits = OP_MOVES_DATA, MOVES_ANY_DTYPE, .infer = infer_reverse_sequence, .run = run_reverse_sequence},
};

const OpFamily along_axis_ops = {ops, COUNT_OF(ops)};
