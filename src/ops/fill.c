// Ops that make a tensor from a few numbers.
#include <math.h>

#include "graph/convert.h"
#include "ops/families.h"
#include "ops/walk.h"

static Error *infer_constant_of_shape(const OpCall *call) {
    const Tensor *value = node_tensor(call->node, "value");
    REQUIRE(!value || (tensor_count(value) == 1 && value->data), "the value must be one element, but is %s",
            shape_text(&value->shape).text);
    if (value && !dtype_in(value->dtype, DTYPES_ALL))
        return error_unsupported("ConstantOfShape cannot give %s", dtype_name(value->dtype));
    call->outputs[0]->dtype = value ? value->dtype : RABBET_FLOAT32;
    return op_int_list(call, 0, &call->outputs[0]->shape);
}

// The bits after the last element are zero.
static void fill_packed(const Tensor *output, uint8_t code) {
    int bits = dtype_bits(output->dtype);
    int mask = (1 << bits) - 1;
    size_t bytes = tensor_bytes(output);
    memset(output->data, (code & mask) * (UINT8_MAX / mask), bytes);
    ((uint8_t *)output->data)[bytes - 1] >>= bytes * 8 - tensor_count(output) * bits;
}

static Error *run_constant_of_shape(const OpCall *call) {
    const Tensor *value = node_tensor(call->node, "value");
    const Tensor *output = call->outputs[0];
    if (value && dtype_in(value->dtype, DTYPES_PACKED))
        fill_packed(output, *(const uint8_t *)value->data);
    else
        fill_elements(output->data, value ? value->data : NULL, dtype_size(output->dtype),
                      tensor_count(output));
    return NULL;
}

enum { RANGE_START, RANGE_LIMIT, RANGE_DELTA };

static Error *count_integers(const OpCall *call, Dim *out_count) {
    Dim start = tensor_element(call->inputs[RANGE_START], 0);
    Dim limit = tensor_element(call->inputs[RANGE_LIMIT], 0);
    Dim delta = tensor_element(call->inputs[RANGE_DELTA], 0);
    REQUIRE(delta != 0, "the step of a range cannot be 0");
    if (!shape_is_static(&SHAPE(start, limit, delta))) {
        *out_count = start == 0 && delta == 1 ? limit : DIM_UNKNOWN;
    } else if (delta > 0 ? limit <= start : limit >= start) {
        *out_count = 0;
    } else {
        // Unsigned, since the distance may exceed int64.
        uint64_t distance = (uint64_t)MAX(start, limit) - (uint64_t)MIN(start, limit);
        uint64_t steps = (distance - 1) / (delta > 0 ? (uint64_t)delta : -(uint64_t)delta);
        REQUIRE(steps < MAX_ELEMENTS, "the range is too long");
        *out_count = (Dim)steps + 1;
    }
    return NULL;
}

static Error *count_floats(const OpCall *call, Dim *out_count) {
    for (int slot = 0; slot < call->input_count; slot++) {
        if (!call->inputs[slot]->data)
            return NULL;
    }
    double delta = tensor_float(call->inputs[RANGE_DELTA], 0);
    REQUIRE(delta != 0, "the step of a range cannot be 0");
    double distance = tensor_float(call->inputs[RANGE_LIMIT], 0) - tensor_float(call->inputs[RANGE_START], 0);
    // Rounded as ONNX Runtime rounds it, which decides whether a last element near the limit is in.
    double count = ceil((call->inputs[0]->dtype == RABBET_FLOAT32 ? (float)distance : distance) / delta);
    REQUIRE(count <= MAX_ELEMENTS, "a range cannot have %g elements", count);
    *out_count = count > 0 ? (Dim)count : 0;
    return NULL;
}

static Error *infer_range(const OpCall *call) {
    for (int slot = 0; slot < call->input_count; slot++) {
        TRY(op_check_same_dtype(call, slot, 0));
        TRY(op_check_scalar(call, slot));
    }
    call->outputs[0]->shape = shape_of_rank(1);
    Dim *count = &call->outputs[0]->shape.dims[0];
    return dtype_is_float(call->inputs[0]->dtype) ? count_floats(call, count) : count_integers(call, count);
}

static Error *run_range(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    int64_t count = tensor_count(output);
    DType wide = dtype_is_float(output->dtype) ? RABBET_FLOAT64 : RABBET_INT64;
    void *elements = arena_buffer(call->scratch, dtype_bytes(wide, count));
    if (wide == RABBET_FLOAT64) {
        double start = tensor_float(call->inputs[RANGE_START], 0);
        double delta = tensor_float(call->inputs[RANGE_DELTA], 0);
        for (int64_t i = 0; i < count; i++)
            ((double *)elements)[i] = start + (double)i * delta;
    } else {
        uint64_t start = tensor_int(call->inputs[RANGE_START], 0);
        uint64_t delta = tensor_int(call->inputs[RANGE_DELTA], 0);
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)elements)[i] = start + i * delta;
    }
    convert_elements(output->data, output->dtype, elements, wide, count);
    return NULL;
}

static const Op ops[] = {
    {"ConstantOfShape", 1, 1, .attributes = RULES(OPTIONAL_RULE("value", TENSOR)),
     .shape_inputs = INPUT_BIT(0), .infer = infer_constant_of_shape, .run = run_constant_of_shape},
    {"Range", 3, 3, .shape_inputs = INPUT_BIT(RANGE_START) | INPUT_BIT(RANGE_LIMIT) | INPUT_BIT(RANGE_DELTA),
     .accepts = DTYPES_FLOAT | DTYPES_SIGNED, .infer = infer_range, .run = run_range},
};

const OpFamily fill_ops = {ops, COUNT_OF(ops)};
