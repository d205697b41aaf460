// Cast, whose arithmetic is in graph/convert.h.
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

static Error *infer_cast(const OpCall *call) {
    int64_t to = node_int(call->node, "to");
    REQUIRE(to > RABBET_UNDEFINED && to <= RABBET_INT2, "%" PRId64 " is not the number of a type", to);
    if (!dtype_in((DType)to, DTYPES_ALL))
        return error_unsupported("Cast cannot give %s", dtype_name((DType)to));
    Rounding rounding;
    TRY(read_rounding(call, &rounding));
    *call->outputs[0] = (Tensor){.dtype = (DType)to, .shape = call->inputs[0]->shape};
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

static const Op ops[] = {
    {"Cast", 1, 1,
     .attributes = RULES(REQUIRED_RULE("to", INT), INT_RULE("saturate", 1), STRING_RULE("round_mode", "up")),
     .traits = OP_ELEMENTWISE, .accepts = DTYPES_ALL, .infer = infer_cast, .run = run_cast},
};

const OpFamily cast_ops = {ops, COUNT_OF(ops)};
