// Constants, and the ops that pass their inputs on or do nothing.
#include "formats/tensorflow/lower/families.h"

static Error *lower_constant(Lowering *lowering) {
    const Tensor *tensor = node_tensor(lowering->node, "value");
    REQUIRE(tensor, "it has no value");
    Value constant = {lowering->node->name, .tensor = *tensor};
    TRY(lowering_core_type(lowering->scope->dialect, &constant, &constant.tensor));
    REQUIRE(constant.tensor.data, "it has no value");
    return lower_to(lowering, build_view(lowering->builder, &constant));
}

static Error *lower_identity(Lowering *lowering) {
    for (int port = 0; port < lowering->output_count; port++)
        lowering->outputs[port] = lowering_input(lowering, port);
    return NULL;
}

static const TensorflowRule rules[] = {
    {"CheckNumerics", lower_identity},
    {"Const", lower_constant, .takes_complex = true},
    {"DeepCopy", lower_identity, .takes_complex = true},
    {"EnsureShape", lower_identity, .takes_complex = true},
    {"GuaranteeConst", lower_identity, .takes_complex = true},
    {"Identity", lower_identity, .takes_complex = true},
    {"IdentityN", lower_identity, .takes_complex = true},
    {"NoOp", lower_identity},
    {"PlaceholderWithDefault", lower_identity, .takes_complex = true},
    {"PreventGradient", lower_identity, .takes_complex = true},
    {"Snapshot", lower_identity, .takes_complex = true},
    {"StopGradient", lower_identity, .takes_complex = true},
};

const TensorflowFamily tensorflow_basic_lowerings = {rules, COUNT_OF(rules)};
