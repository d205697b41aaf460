// Cast, whose arithmetic is in graph/convert.h, and BitCast.
#include <inttypes.h>

#include "graph/convert.h"
#include "ops/contents.h"
#include "ops/families.h"

static Error *read_rounding(const OpCall *call, Rounding *out_rounding) {
    static const char *const modes[] = {
        [POWER_NEAREST] = "nearest", [POWER_UP] = "up", [POWER_DOWN] = "down", NULL};
    int mode = 0;
    TRY(op_choice(call, "round_mode", modes, &mode));
    *out_rounding = (Rounding){.saturate = node_int(call->node, "saturate") != 0, .power = mode};
    return NULL;
}

static Dim cast_element(const OpCall *call, const Dim *operands) {
    if (call->outputs[0]->dtype != RABBET_BOOL)
        return operands[0];
    return dim_is_known(operands[0]) ? operands[0] != 0 : DIM_UNKNOWN;
}

static Error *infer_new_type(const OpCall *call) {
    int64_t to = node_int(call->node, "to");
    REQUIRE(to > RABBET_UNDEFINED && to <= RABBET_INT2, "%" PRId64 " is not the number of a type", to);
    if (!dtype_in((DType)to, DTYPES_ALL))
        return error_unsupported("%s cannot give %s", call->node->op_name, dtype_name((DType)to));
    *call->outputs[0] = (Tensor){.dtype = (DType)to, .shape = call->inputs[0]->shape};
    return NULL;
}

static Error *infer_cast(const OpCall *call) {
    Rounding rounding;
    TRY(infer_new_type(call));
    TRY(read_rounding(call, &rounding));
    op_derive_contents(call, cast_element);
    return NULL;
}

static Error *run_cast(const OpCall *call) {
    const Tensor *input = call->inputs[0];
    const Tensor *output = call->outputs[0];
    Rounding rounding;
    TRY(read_rounding(call, &rounding));
    if (output->data != input->data)
        convert_rounded(output->data, output->dtype, input->data, input->dtype, tensor_count(input),
                        rounding);
    return NULL;
}

static Error *infer_bit_cast(const OpCall *call) {
    TRY(infer_new_type(call));
    DType from = call->inputs[0]->dtype;
    DType to = call->outputs[0]->dtype;
    REQUIRE(dtype_bits(from) == dtype_bits(to), "%s and %s differ in size", dtype_name(from), dtype_name(to));
    return NULL;
}

// Other kernels count on a boolean being 0 or 1.
static Error *run_bit_cast(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    if (output->dtype == RABBET_BOOL)
        convert_elements(output->data, RABBET_BOOL, call->inputs[0]->data, RABBET_UINT8,
                         tensor_count(output));
    else
        memcpy(output->data, call->inputs[0]->data, tensor_bytes(output));
    return NULL;
}

static const Op ops[] = {
    {"Cast", 1, 1,
     .attributes = RULES(REQUIRED_RULE("to", INT), INT_RULE("saturate", 1), STRING_RULE("round_mode", "up")),
     .traits = OP_ELEMENTWISE, .accepts = DTYPES_ALL, .infer = infer_cast, .run = run_cast},
    {"BitCast", 1, 1, .attributes = RULES(REQUIRED_RULE("to", INT)), .accepts = DTYPES_ALL,
     .infer = infer_bit_cast, .run = run_bit_cast},
};

const OpFamily cast_ops = {ops, COUNT_OF(ops)};
