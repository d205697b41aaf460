#include "ops/one_hot.h"

#include <inttypes.h>

#include "ops/families.h"
#include "ops/walk.h"

static Error *infer_one_hot(const OpCall *call) {
    const Shape *indices = &call->inputs[HOT_INDICES]->shape;
    const Tensor *depth = call->inputs[HOT_DEPTH];
    Tensor *output = call->outputs[0];
    TRY(op_check_dtype(call, HOT_DEPTH, DTYPES_NUMBER));
    TRY(op_check_scalar(call, HOT_DEPTH));
    TRY(op_check_dtype(call, HOT_VALUES, DTYPES_WHOLE_BYTES));
    TRY(op_check_shape(call, HOT_VALUES, &SHAPE(2)));
    output->dtype = call->inputs[HOT_VALUES]->dtype;
    if (indices->rank == RANK_UNKNOWN)
        return NULL;
    int axis = 0;
    TRY(shape_check_rank(indices->rank + 1));
    TRY(op_axis(call, "axis", indices->rank + 1, &axis));
    output->shape.rank = indices->rank + 1;
    for (int i = 0; i < indices->rank; i++)
        output->shape.dims[i + (i >= axis)] = indices->dims[i];
    Dim classes = depth->data ? tensor_int(depth, 0) : tensor_element(depth, 0);
    REQUIRE(!depth->data || classes >= 0, "the depth cannot be %" PRId64, classes);
    output->shape.dims[axis] = classes;
    return NULL;
}

static inline void switch_on(uint8_t *plane, Lines lines, const int64_t *indices, const void *on,
                             size_t size) {
    for (int64_t outer = 0; outer < lines.outer; outer++, plane += lines.length * lines.inner * size) {
        for (int64_t inner = 0; inner < lines.inner; inner++) {
            int64_t index = *indices++;
            index += index < 0 ? lines.length : 0;
            if (index >= 0 && index < lines.length)
                memcpy(plane + (index * lines.inner + inner) * size, on, size);
        }
    }
}

void one_hot_fill(void *output, Lines lines, const int64_t *indices, const void *values, size_t size) {
    static const uint64_t zero = 0;
    const void *on = (const uint8_t *)values + size;
    fill_elements(output, memcmp(values, &zero, size) == 0 ? NULL : values, size,
                  lines.outer * lines.length * lines.inner);
    if (size == sizeof(float))
        switch_on(output, lines, indices, on, sizeof(float));
    else
        switch_on(output, lines, indices, on, size);
}

static Error *run_one_hot(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    Lines lines;
    TRY(find_lines(&output->shape, node_int(call->node, "axis"), &lines));
    one_hot_fill(output->data, lines, op_read_as(call, HOT_INDICES, RABBET_INT64),
                 call->inputs[HOT_VALUES]->data, dtype_size(output->dtype));
    return NULL;
}

static const Op ops[] = {
    {"OneHot", 3, 3, .attributes = RULES(INT_RULE("axis", -1)), .shape_inputs = INPUT_BIT(HOT_DEPTH),
     .accepts = DTYPES_NUMBER, .infer = infer_one_hot, .run = run_one_hot},
};

const OpFamily one_hot_ops = {ops, COUNT_OF(ops)};
