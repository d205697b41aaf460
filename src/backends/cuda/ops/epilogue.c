#include "ops/epilogue.h"

static Term *addend_in(const Term *formula, const Term *part) {
    if (!text_equal(formula->op, "Add"))
        return NULL;
    Term *other = formula->operands[formula->operands[0] == part];
    return other->kind == TERM_TENSOR ? other : NULL;
}

Term *bias_in(const Term *formula, const Term *part, int64_t length) {
    Term *addend = addend_in(formula, part);
    if (!addend || !addend->is_constant || addend->shape.rank == 0 || part->shape.rank == 0)
        return NULL;
    bool is_along_last_axis = addend->shape.dims[addend->shape.rank - 1] == length &&
                              part->shape.dims[part->shape.rank - 1] == length;
    return is_along_last_axis && shape_count(&addend->shape) == length ? addend : NULL;
}

static Activation activation_in(const Term *formula, const Problem *problem) {
    if (text_equal(formula->op, "Relu"))
        return ACTIVATION_RELU;
    // The two forms differ by less than 0.0005, which only the narrow types lose in rounding.
    bool is_gelu = text_equal(formula->op, "Gelu by tanh") || text_equal(formula->op, "Gelu");
    return is_gelu && dtype_is_narrow(problem->dtype) ? ACTIVATION_GELU_BY_TANH : ACTIVATION_NONE;
}

static bool absorb(Planner *planner, LibraryCall *call, Tensor *operands, const Term *formula,
                   const Term *part) {
    Problem *problem = &call->problem;
    if (call->bias_length == 0 || problem->activation != ACTIVATION_NONE)
        return false;
    Term *bias = bias_in(formula, part, call->bias_length);
    if (bias && !problem->has_bias) {
        operands[OPERAND_BIAS] = settle_plain(planner, bias, problem->dtype);
        problem->has_bias = true;
        return true;
    }
    const Term *residual = addend_in(formula, part);
    if (residual && !problem->has_residual && shape_count(&residual->shape) == shape_count(&part->shape) &&
        tensor_is_plain(&residual->tensor, problem->dtype)) {
        operands[OPERAND_RESIDUAL] = residual->tensor;
        problem->has_residual = true;
        return true;
    }
    problem->activation = activation_in(formula, problem);
    return problem->activation != ACTIVATION_NONE;
}

void add_library_methods(Planner *planner, Methods *methods, LibraryCall call, Term *tail,
                         Tensor destination) {
    DType storage = call.problem.dtype = call.left.storage;
    Tensor operands[OPERAND_WORKSPACE] = {call.left, call.right, [OPERAND_RESULT] = destination};
    Term *done = tail->head;
    while (done != tail && absorb(planner, &call, operands, term_reader(tail, done), done))
        done = term_reader(tail, done);
    Launch *rest = NULL;
    if (done != tail || !tensor_is_plain(&destination, storage)) {
        operands[OPERAND_RESULT] = scratch_tensor(planner, done->dtype, storage, done->shape);
        Term *remainder = term_replace(planner->arena, tail, done, leaf(planner, operands[OPERAND_RESULT]));
        rest = elementwise_launch(planner, remainder, &destination);
    }
    Launch *launch = library_launch(planner, call.problem, operands);
    for (int variant = 0; variant < call.variants; variant++)
        add_method(planner, methods, (Method){call.name, {launch, rest}, variant});
}
