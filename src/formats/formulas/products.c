#include "formats/formulas/products.h"

#include "formats/formulas/extents.h"
#include "formats/formulas/windows.h"

// Transpose needs a rank, so the leading axes are one meanwhile.
static Value *swap_at_any_rank(Builder *builder, Value *value) {
    Value *leading = build_dims(builder, value, 0, -2);
    Value *rows = build_dim(builder, value, -2);
    Value *columns = build_dim(builder, value, -1);
    Value *stack =
        build_reshaped(builder, value, VALUES(build(builder, "ReduceProd", leading), rows, columns));
    return build_reshaped(builder, build_permuted(builder, stack, INTS(0, 2, 1)),
                          VALUES(leading, columns, rows));
}

static Value *swap_last_axes(Builder *builder, Value *value) {
    int rank = value_rank(value);
    if (rank == RANK_UNKNOWN)
        return swap_at_any_rank(builder, value);
    if (rank < 2)
        return builder_fail(builder, error_invalid("an operand must have 2 axes or more, but has %d", rank));
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return build_permuted_weights(builder, value, (Ints){order, rank});
}

Value *build_batch_product(Builder *builder, Value *x, bool swaps_x, Value *y, bool swaps_y) {
    x = swaps_x ? swap_last_axes(builder, x) : x;
    y = swaps_y ? swap_last_axes(builder, y) : y;
    return build(builder, "MatMul", x, y);
}
