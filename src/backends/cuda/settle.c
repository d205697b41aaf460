// When terms are fused, and how they reach memory.
#include "planner.h"

Term *literal(Planner *planner, float number) {
    return term_literal(planner->arena, number);
}

Term *leaf(Planner *planner, Tensor tensor) {
    return term_of(planner->arena, tensor);
}

Term *reading_head(Planner *planner, Term *source, Shape shape,
                   void (*finish)(Planner *planner, Term *tail, Tensor destination), void *work) {
    return term_head(planner->arena, (Term){.dtype = source->dtype,
                                            .shape = shape,
                                            .node = planner->node,
                                            .is_narrow = source->is_narrow,
                                            .finish = finish,
                                            .work = work,
                                            .source = source});
}

DType working_type(const Planner *planner, DType dtype) {
    return dtype == RABBET_FLOAT32 ? planner->context->working_type : dtype;
}

Term *apply_formula(Planner *planner, Term formula) {
    formula.node = planner->node;
    Shape shape = term_formula(planner->arena, formula)->shape;
    bool has_head = false;
    int size = 0;
    // From the last, so that of two heads the later is kept, whose input is the likelier to be cached.
    for (int i = MOST_OPERANDS - 1; i >= 0; i--) {
        Term *operand = formula.operands[i];
        if (!operand)
            continue;
        bool is_repeated = shape_count(&operand->shape) != shape_count(&shape);
        bool is_crowded = operand->size > 1 && size + operand->size > LARGEST_TERM;
        if (is_crowded || (operand->head && (has_head || is_repeated)))
            operand = formula.operands[i] = leaf(planner, settle(planner, operand));
        has_head |= operand->head != NULL;
        size += operand->size;
    }
    return term_formula(planner->arena, formula);
}

Launch *elementwise_launch(Planner *planner, const Term *term, const Tensor *destination) {
    int64_t count = shape_count(&destination->shape);
    int lanes = writer_lanes(term, destination, count);
    Source source = source_begin(planner);
    source_writer(&source, term, destination, lanes);
    return source_finish_flat(&source, "elementwise.cu", count, lanes);
}

static void add_packing(Planner *planner, Buffer *packed, Launch *launch) {
    VECTOR_PUSH(planner->plan->arena, &packed->packing, launch);
    for (int i = 0; i < launch->bindings.count; i++) {
        const Buffer *source = launch->bindings.items[i].buffer;
        packed->generation = MAX(packed->generation, source->generation + (source != packed));
    }
}

void assign(Planner *planner, Tensor destination, Term *term) {
    if (shape_count(&destination.shape) == 0)
        return;
    if (term->head) {
        term->head->finish(planner, term, destination);
        return;
    }
    Launch *launch = elementwise_launch(planner, term, &destination);
    if (destination.buffer->kind == BUFFER_PACKED)
        add_packing(planner, destination.buffer, launch);
    else
        add_kernel_step(planner, term, term->kind == TERM_TENSOR ? "copy" : "elementwise", launch);
}

static Tensor compute(Planner *planner, Term *term, DType storage) {
    Tensor tensor = fresh_tensor(planner, term->dtype, storage, term->shape, term->is_constant);
    assign(planner, tensor, term);
    return tensor;
}

Tensor settle(Planner *planner, Term *term) {
    if (term->kind == TERM_TENSOR)
        return term->tensor;
    return compute(planner, term, term->is_narrow ? working_type(planner, term->dtype) : term->dtype);
}

Tensor settle_plain(Planner *planner, Term *term, DType storage) {
    if (term->kind == TERM_TENSOR && tensor_is_plain(&term->tensor, storage))
        return term->tensor;
    if (!term->plain || term->plain->tensor.storage != storage)
        term->plain = leaf(planner, compute(planner, term, storage));
    return term->plain->tensor;
}

Tensor settle_reshaped(Planner *planner, Term *term, Shape shape) {
    Tensor tensor = settle(planner, term);
    if (!tensor_reshape(&tensor, shape)) {
        tensor = settle_plain(planner, term, tensor.storage);
        tensor_reshape(&tensor, shape);
    }
    return tensor;
}

Term *without_head(Planner *planner, Term *term) {
    return term->head ? leaf(planner, settle(planner, term)) : term;
}
