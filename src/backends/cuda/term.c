#include "term.h"

// Packing recurses through the buffers that it reads, so a long chain is computed in each run instead.
enum { LAST_GENERATION = 3 };

static Term *keep(Arena *arena, Term term) {
    return arena_copy(arena, &term, sizeof term);
}

Term *term_of(Arena *arena, Tensor tensor) {
    return keep(arena, (Term){TERM_TENSOR, tensor.dtype, tensor.shape, .size = 1,
                              .is_constant =
                                  tensor_is_constant(&tensor) && tensor.buffer->generation < LAST_GENERATION,
                              .is_narrow = tensor.storage != tensor.dtype, .tensor = tensor});
}

Term *term_literal(Arena *arena, float number) {
    return keep(arena,
                (Term){TERM_LITERAL, RABBET_FLOAT32, .size = 1, .is_constant = true, .literal = number});
}

Term *term_formula(Arena *arena, Term formula) {
    Term *term = keep(arena, (Term){TERM_FORMULA, formula.dtype, formula.shape, formula.node, .size = 1,
                                    .is_constant = true, .op = formula.op, .formula = formula.formula});
    for (int i = 0; i < MOST_OPERANDS && formula.operands[i]; i++) {
        Term *operand = term->operands[i] = formula.operands[i];
        term->shape = shape_broadcast(&term->shape, &operand->shape);
        term->size += operand->size;
        term->is_constant &= operand->is_constant;
        term->is_narrow |= operand->is_narrow && term->dtype == RABBET_FLOAT32;
        term->head = operand->head ? operand->head : term->head;
    }
    return term;
}

Term *term_head(Arena *arena, Term head) {
    Term *term = keep(arena, head);
    term->kind = TERM_HEAD;
    term->size = 1;
    term->head = term;
    return term;
}

Term *term_reader(Term *tree, const Term *part) {
    for (int i = 0; i < MOST_OPERANDS && tree->operands[i]; i++) {
        Term *operand = tree->operands[i];
        if (operand->head)
            return operand == part ? tree : term_reader(operand, part);
    }
    return NULL;
}

Term *term_replace(Arena *arena, Term *tree, const Term *part, Term *replacement) {
    if (tree == part)
        return replacement;
    if (!tree->head)
        return tree;
    Term copy = *tree;
    for (int i = 0; i < MOST_OPERANDS && copy.operands[i]; i++)
        copy.operands[i] = term_replace(arena, copy.operands[i], part, replacement);
    return term_formula(arena, copy);
}
