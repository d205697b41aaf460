// Ops that keep some elements where they are and replace the others.
#include "ops/contents.h"
#include "ops/families.h"
#include "ops/walk.h"

static Dim choose_element(const OpCall *call, const Dim *operands) {
    (void)call;
    if (dim_is_known(operands[0]))
        return operands[0] ? operands[1] : operands[2];
    return operands[1] == operands[2] ? operands[1] : DIM_UNKNOWN;
}

static Error *infer_where(const OpCall *call) {
    Tensor *output = call->outputs[0];
    TRY(op_check_dtype(call, 0, DTYPE(BOOL)));
    TRY(op_check_same_dtype(call, 2, 1));
    output->dtype = call->inputs[1]->dtype;
    if (!dtype_in(output->dtype, DTYPES_WHOLE_BYTES))
        return error_unsupported("Where does not take %s", dtype_name(output->dtype));
    TRY(shape_broadcast(&call->inputs[1]->shape, &call->inputs[2]->shape, &output->shape));
    TRY(shape_broadcast(&call->inputs[0]->shape, &output->shape, &output->shape));
    op_derive_contents(call, choose_element);
    return NULL;
}

// Inlined with a constant size. It chooses by masking, since a branch on the condition is hard to predict.
static inline void choose_row(const OpCall *call, const Walk *walk, int64_t size) {
    const uint8_t *conditions = (const uint8_t *)call->inputs[0]->data + walk->offsets[0];
    const uint8_t *if_true = (const uint8_t *)call->inputs[1]->data + walk->offsets[1] * size;
    const uint8_t *if_false = (const uint8_t *)call->inputs[2]->data + walk->offsets[2] * size;
    uint8_t *out = (uint8_t *)call->outputs[0]->data + walk->offsets[3] * size;
    int64_t steps[] = {walk->steps[0], walk->steps[1] * size, walk->steps[2] * size};
    for (int64_t i = 0, length = walk->length; i < length; i++) {
        uint64_t a = 0;
        uint64_t b = 0;
        memcpy(&a, if_true + i * steps[1], size);
        memcpy(&b, if_false + i * steps[2], size);
        uint64_t chosen = b ^ ((a ^ b) & -(uint64_t)(conditions[i * steps[0]] != 0));
        memcpy(out + i * size, &chosen, size);
    }
}

static Error *run_where(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    const Shape *shapes[] = {&call->inputs[0]->shape, &call->inputs[1]->shape, &call->inputs[2]->shape,
                             &output->shape};
    size_t size = dtype_size(output->dtype);
    for (Walk walk = walk_broadcast(&output->shape, 4, shapes); walk.rows_left > 0; walk_next(&walk)) {
        if (size == 1)
            choose_row(call, &walk, 1);
        else if (size == 2)
            choose_row(call, &walk, 2);
        else if (size == 4)
            choose_row(call, &walk, 4);
        else
            choose_row(call, &walk, 8);
    }
    return NULL;
}

static Error *infer_trilu(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    TRY(op_check_dtype(call, 1, DTYPES_INDEX));
    TRY(op_check_scalar(call, 1));
    REQUIRE(input->rank == RANK_UNKNOWN || input->rank >= 2, "the input must hold matrices, but is %s",
            shape_text(input).text);
    call->outputs[0]->shape = *input;
    return NULL;
}

static Error *run_trilu(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    int64_t rows = shape_dim(&input->shape, -2);
    int64_t columns = shape_dim(&input->shape, -1);
    int64_t diagonal = op_input(call, 1) ? tensor_int(call->inputs[1], 0) : 0;
    diagonal = CLAMP(diagonal, -rows, columns);
    bool is_upper = node_int(call->node, "upper") != 0;
    size_t size = dtype_size(input->dtype);
    memset(call->outputs[0]->data, 0, tensor_bytes(input));
    for (int64_t row = 0, row_count = tensor_count(input) / columns; row < row_count; row++) {
        int64_t edge = CLAMP(row % rows + diagonal + !is_upper, 0, columns);
        size_t offset = (row * columns + (is_upper ? edge : 0)) * size;
        memcpy((uint8_t *)call->outputs[0]->data + offset, (const uint8_t *)input->data + offset,
               (is_upper ? columns - edge : edge) * size);
    }
    return NULL;
}

static const Op ops[] = {
    {"Where", 3, 3, .traits = OP_ELEMENTWISE, .infer = infer_where, .run = run_where},
    {"Trilu", 1, 2, .attributes = RULES(INT_RULE("upper", 1)), .accepts = DTYPES_NUMBER | DTYPE(BOOL),
     .infer = infer_trilu, .run = run_trilu},
};

const OpFamily select_ops = {ops, COUNT_OF(ops)};
