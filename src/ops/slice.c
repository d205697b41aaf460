// Ops that move a tensor's edges: Slice inwards, and Pad either way.
#include "ops/slice.h"

#include <inttypes.h>

#include "ops/families.h"
#include "ops/walk.h"

// Reads a list of axes, counted from the front, which by default is the first `count`. Its rank is unknown
// unless every axis is known.
static Error *read_axes(const OpCall *call, int slot, Dim count, Shape *out_axes) {
    int rank = call->inputs[0]->shape.rank;
    REQUIRE(count <= rank, "%" PRId64 " axes are too many for rank %d", count, rank);
    if (op_input(call, slot)) {
        TRY(op_int_list(call, slot, out_axes));
    } else {
        out_axes->rank = dim_is_known(count) ? (int)count : RANK_UNKNOWN;
        for (int i = 0; i < out_axes->rank; i++)
            out_axes->dims[i] = i;
    }
    if (!shape_is_static(out_axes))
        *out_axes = SHAPE_UNKNOWN;
    unsigned mask = 0;
    TRY(op_axis_mask(out_axes, rank, &mask));
    for (int i = 0; i < out_axes->rank; i++)
        out_axes->dims[i] += out_axes->dims[i] < 0 ? rank : 0;
    return NULL;
}

// ---- Slice ----

enum { SLICE_STARTS = 1, SLICE_ENDS, SLICE_AXES, SLICE_STEPS };

// Exporters write "to the end" as the limit of int32 or of int64.
static bool takes_whole_axis(Dim size, Dim start, Dim end, Dim step) {
    if (step == 1)
        return start == 0 && (end >= INT32_MAX || dim_same(end, size));
    return step == -1 && (start == -1 || start >= INT32_MAX) && dim_is_known(end) && end <= -INT32_MAX;
}

static Span find_span(Dim size, Dim start, Dim end, Dim step) {
    if (size == 0)
        return (Span){0};
    // They write the upper limit when going backwards too, where ONNX Runtime reads it as "to the front".
    if (dim_is_known(step) && step < 0 && (end == INT32_MAX || end == INT64_MAX))
        end = INT64_MIN;
    if (!shape_is_static(&SHAPE(size, start, end, step)))
        return (Span){.count = takes_whole_axis(size, start, end, step) ? size : DIM_UNKNOWN};
    start += start < 0 ? size : 0;
    end += end < 0 ? size : 0;
    // Any longer step takes one element too, and could overflow a stride.
    step = CLAMP(step, -size, size);
    if (step > 0) {
        start = CLAMP(start, 0, size);
        return (Span){start, step, divide_up(CLAMP(end, start, size) - start, step)};
    }
    start = CLAMP(start, 0, size - 1);
    return (Span){start, step, divide_up(start - CLAMP(end, -1, start), -step)};
}

// Checks that the four lists are of one length, which may be unknown.
static Error *count_sliced_axes(const OpCall *call, Dim *out_count) {
    *out_count = DIM_UNKNOWN;
    for (int slot = SLICE_STARTS; slot < call->input_count; slot++) {
        TRY(op_check_list(call, slot, *out_count));
        if (call->inputs[slot])
            *out_count = dim_merge(*out_count, tensor_count(call->inputs[slot]));
    }
    return NULL;
}

Error *slice_resolve(const OpCall *call, Span out_spans[MAX_RANK]) {
    const Shape *input = &call->inputs[0]->shape;
    Dim count = 0;
    TRY(count_sliced_axes(call, &count));
    if (input->rank == RANK_UNKNOWN)
        return NULL;
    Shape axes;
    TRY(read_axes(call, SLICE_AXES, count, &axes));
    for (int axis = 0; axis < input->rank; axis++)
        out_spans[axis] = (Span){0, 1, axes.rank == RANK_UNKNOWN ? DIM_UNKNOWN : input->dims[axis]};
    for (int i = 0; i < axes.rank; i++) {
        int64_t axis = axes.dims[i];
        Dim step = op_input(call, SLICE_STEPS) ? tensor_element(call->inputs[SLICE_STEPS], i) : 1;
        REQUIRE(step != 0, "the step along axis %" PRId64 " is 0", axis);
        out_spans[axis] = find_span(input->dims[axis], tensor_element(call->inputs[SLICE_STARTS], i),
                                    tensor_element(call->inputs[SLICE_ENDS], i), step);
    }
    return NULL;
}

static Error *infer_slice(const OpCall *call) {
    Shape *output = &call->outputs[0]->shape;
    Span spans[MAX_RANK] = {{0}};
    TRY(slice_resolve(call, spans));
    output->rank = call->inputs[0]->shape.rank;
    for (int axis = 0; axis < output->rank; axis++)
        output->dims[axis] = spans[axis].count;
    return NULL;
}

static Error *run_slice(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    const Tensor *output = call->outputs[0];
    Span spans[MAX_RANK] = {{0}};
    TRY(slice_resolve(call, spans));
    int64_t from_strides[MAX_RANK];
    int64_t to_strides[MAX_RANK];
    shape_strides(&input->shape, from_strides);
    shape_strides(&output->shape, to_strides);
    size_t size = dtype_size(input->dtype);
    const uint8_t *from = input->data;
    for (int axis = 0; axis < input->shape.rank; axis++) {
        from += spans[axis].first * from_strides[axis] * size;
        from_strides[axis] *= spans[axis].step;
    }
    copy_strided(output->data, to_strides, from, from_strides, &output->shape, size);
    return NULL;
}

// ---- Pad. Negative pads crop first, and the borders are made from what is left. ----

Error *pad_resolve(const OpCall *call, Padding *out_padding) {
    *out_padding = (Padding){0};
    TRY(op_choice(call, "mode", (const char *[]){"constant", "edge", "reflect", "wrap", NULL},
                  &out_padding->mode));
    int rank = call->inputs[0]->shape.rank;
    if (rank == RANK_UNKNOWN)
        return NULL;
    Shape axes;
    TRY(read_axes(call, PAD_AXES, rank, &axes));
    TRY(op_check_list(call, PAD_PADS, axes.rank == RANK_UNKNOWN ? DIM_UNKNOWN : 2 * axes.rank));
    for (int axis = 0; axis < rank && axes.rank == RANK_UNKNOWN; axis++)
        out_padding->before[axis] = DIM_UNKNOWN;
    for (int i = 0; i < 2 * axes.rank; i++) {
        Dim pad = tensor_element(call->inputs[PAD_PADS], i);
        REQUIRE(!dim_is_known(pad) || (pad >= -MAX_ELEMENTS && pad <= MAX_ELEMENTS),
                "the pad %" PRId64 " is too large", pad);
        (i < axes.rank ? out_padding->before : out_padding->after)[axes.dims[i % axes.rank]] = pad;
    }
    return NULL;
}

static Error *infer_pad(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    Shape *output = &call->outputs[0]->shape;
    TRY(op_check_same_dtype(call, PAD_VALUE, 0));
    // Some exporters write "no value" as an empty tensor.
    if (op_input(call, PAD_VALUE) && tensor_count(call->inputs[PAD_VALUE]) != 0)
        TRY(op_check_scalar(call, PAD_VALUE));
    Padding padding;
    TRY(pad_resolve(call, &padding));
    output->rank = input->rank;
    for (int axis = 0; axis < input->rank; axis++)
        output->dims[axis] = dim_add(input->dims[axis], dim_add(padding.before[axis], padding.after[axis]));
    return NULL;
}

// The index inside [0, size) whose element an index outside repeats.
static int64_t border_source(PadMode mode, int64_t index, int64_t size) {
    if (mode == PAD_EDGE || size == 1)
        return CLAMP(index, 0, size - 1);
    int64_t period = mode == PAD_WRAP ? size : 2 * (size - 1);
    int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase;
}

// `corner` is where the box `filled` begins in the output. The box grows by one axis at a time.
static void fill_borders(const Tensor *output, const Padding *padding, uint8_t *corner, Shape filled) {
    int64_t size = (int64_t)dtype_size(output->dtype);
    int64_t strides[MAX_RANK];
    shape_strides(&output->shape, strides);
    for (int axis = filled.rank - 1; axis >= 0; axis--) {
        int64_t kept = filled.dims[axis];
        int64_t before = MAX(padding->before[axis], 0);
        int64_t pitch = strides[axis] * size;
        filled.dims[axis] = 1;
        for (int64_t i = 0; i < output->shape.dims[axis] - kept; i++) {
            int64_t index = i < before ? i - before : kept + i - before;
            const uint8_t *source = corner + border_source(padding->mode, index, kept) * pitch;
            copy_strided(corner + index * pitch, strides, source, strides, &filled, size);
        }
        filled.dims[axis] = output->shape.dims[axis];
        corner -= before * pitch;
    }
}

// NULL for zero.
static const void *pad_value(const OpCall *call) {
    const Tensor *value = op_input(call, PAD_VALUE);
    return value && tensor_count(value) > 0 ? value->data : NULL;
}

Error *pad_empty_axis_error(int axis) {
    return error_invalid("axis %d has no elements to make a border from", axis);
}

static Error *run_pad(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    const Tensor *output = call->outputs[0];
    size_t size = dtype_size(input->dtype);
    Padding padding;
    TRY(pad_resolve(call, &padding));
    if (padding.mode == PAD_CONSTANT)
        fill_elements(output->data, pad_value(call), size, tensor_count(output));

    Shape kept = input->shape;
    for (int axis = 0; axis < kept.rank; axis++) {
        kept.dims[axis] += MIN(padding.before[axis], 0) + MIN(padding.after[axis], 0);
        if (kept.dims[axis] <= 0) {
            return padding.mode == PAD_CONSTANT ? NULL : pad_empty_axis_error(axis);
        }
    }
    int64_t from_strides[MAX_RANK];
    int64_t to_strides[MAX_RANK];
    shape_strides(&input->shape, from_strides);
    shape_strides(&output->shape, to_strides);
    const uint8_t *from = input->data;
    uint8_t *corner = output->data;
    for (int axis = 0; axis < kept.rank; axis++) {
        from += MAX(-padding.before[axis], 0) * from_strides[axis] * size;
        corner += MAX(padding.before[axis], 0) * to_strides[axis] * size;
    }
    copy_strided(corner, to_strides, from, from_strides, &kept, size);
    if (padding.mode != PAD_CONSTANT)
        fill_borders(output, &padding, corner, kept);
    return NULL;
}

static const Op ops[] = {
    {"Slice", 3, 5, .traits = OP_MOVES_DATA,
     .shape_inputs =
         INPUT_BIT(SLICE_STARTS) | INPUT_BIT(SLICE_ENDS) | INPUT_BIT(SLICE_AXES) | INPUT_BIT(SLICE_STEPS),
     MOVES_ANY_DTYPE, .infer = infer_slice, .run = run_slice},
    {"Pad", 2, 4, .attributes = RULES(STRING_RULE("mode", "constant")),
     .shape_inputs = INPUT_BIT(PAD_PADS) | INPUT_BIT(PAD_AXES), MOVES_ANY_DTYPE, .infer = infer_pad,
     .run = run_pad},
};

const OpFamily slice_ops = {ops, COUNT_OF(ops)};
