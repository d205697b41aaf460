// Matrix products: MatMul, whose batches broadcast, and Gemm.
#include <math.h>

#include "ops/families.h"
#include "ops/matrix.h"
#include "ops/reals.h"
#include "ops/walk.h"

#define PRODUCT_DTYPES (DTYPES_FLOAT | DTYPES_INDEX | DTYPE(UINT32) | DTYPE(UINT64))

static Error *check_depths(const OpCall *call, Dim left, Dim right) {
    REQUIRE(!dim_differs(left, right), "%s and %s cannot be multiplied",
            shape_text(&call->inputs[0]->shape).text, shape_text(&call->inputs[1]->shape).text);
    return NULL;
}

static Shape batch_of(const Shape *operand) {
    Shape batch = *operand;
    batch.rank = MAX(operand->rank - 2, 0);
    return batch;
}

static Error *broadcast_batches(const Shape *left, const Shape *right, Shape *out_batch) {
    Shape left_batch = batch_of(left);
    Shape right_batch = batch_of(right);
    return error_context(shape_broadcast(&left_batch, &right_batch, out_batch), "the batch axes");
}

static Error *infer_matmul(const OpCall *call) {
    const Shape *left = &call->inputs[0]->shape;
    const Shape *right = &call->inputs[1]->shape;
    Shape *output = &call->outputs[0]->shape;
    TRY(op_check_same_dtype(call, 1, 0));
    REQUIRE(left->rank != 0 && right->rank != 0, "a scalar cannot be multiplied as a matrix");
    if (!op_ranks_known(call))
        return NULL;
    TRY(check_depths(call, shape_dim(left, -1), shape_dim(right, right->rank > 1 ? -2 : -1)));
    TRY(broadcast_batches(left, right, output));
    if (left->rank > 1)
        output->dims[output->rank++] = shape_dim(left, -2);
    if (right->rank > 1)
        output->dims[output->rank++] = shape_dim(right, -1);
    return NULL;
}

static Error *run_matmul(const OpCall *call) {
    const Tensor *left = call->inputs[0];
    const Tensor *right = call->inputs[1];
    Shape batches[] = {SHAPE_SCALAR, batch_of(&left->shape), batch_of(&right->shape)};
    int64_t rows = left->shape.rank > 1 ? shape_dim(&left->shape, -2) : 1;
    int64_t columns = right->shape.rank > 1 ? shape_dim(&right->shape, -1) : 1;
    int64_t depth = shape_dim(&left->shape, -1);
    // Against a single matrix, the whole batch is one tall product.
    if (shape_count(&batches[2]) == 1) {
        rows *= shape_count(&batches[1]);
        batches[1] = batches[2] = SHAPE_SCALAR;
    }
    TRY(shape_broadcast(&batches[1], &batches[2], &batches[0]));

    MatrixProduct product = {left->dtype, rows, columns, depth};
    const Shape *shapes[] = {&batches[0], &batches[1], &batches[2]};
    for (Walk walk = walk_broadcast(&batches[0], 3, shapes); walk.rows_left > 0; walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            product.result = matrix_at(call->outputs[0], (walk.offsets[0] + i) * rows * columns, columns, 1);
            product.left = matrix_at(left, (walk.offsets[1] + i * walk.steps[1]) * rows * depth, depth, 1);
            product.right =
                matrix_at(right, (walk.offsets[2] + i * walk.steps[2]) * depth * columns, columns, 1);
            matrix_multiply(&product, call->pool);
        }
    }
    return NULL;
}

static Dim left_depth(const OpCall *call) {
    return shape_dim(&call->inputs[0]->shape, node_int(call->node, "transA") ? 0 : -1);
}

static double product_flops(const OpCall *call) {
    Dim count = tensor_count(call->outputs[0]);
    Dim depth = left_depth(call);
    return dim_is_known(count) && dim_is_known(depth) ? 2 * (double)count * (double)depth : 0;
}

static Error *infer_gemm(const OpCall *call) {
    for (int slot = 0; slot < 2; slot++) {
        const Shape *shape = &call->inputs[slot]->shape;
        REQUIRE(shape->rank == 2 || shape->rank == RANK_UNKNOWN,
                "input %d must be a matrix, but has the shape %s", slot, shape_text(shape).text);
        TRY(op_check_same_dtype(call, slot + 1, 0));
    }
    const Shape *right = &call->inputs[1]->shape;
    bool flips_left = node_int(call->node, "transA");
    bool flips_right = node_int(call->node, "transB");
    TRY(check_depths(call, left_depth(call), shape_dim(right, flips_right)));
    call->outputs[0]->shape =
        SHAPE(shape_dim(&call->inputs[0]->shape, flips_left), shape_dim(right, !flips_right));
    return op_check_broadcasts_to(call, 2, &call->outputs[0]->shape);
}

static Matrix gemm_operand(const Tensor *tensor, bool is_transposed) {
    int64_t width = tensor->shape.dims[1];
    return is_transposed ? matrix_at(tensor, 0, 1, width) : matrix_at(tensor, 0, width, 1);
}

static bool is_whole(double factor) {
    return factor == trunc(factor) && fabs(factor) < 0x1p63;
}

// Whole factors keep integers exact.
static void scale_and_add_integers(int64_t *y, int64_t addend, double alpha, double beta) {
    if (is_whole(alpha) && is_whole(beta)) {
        *y = (int64_t)((uint64_t)*y * (uint64_t)(int64_t)alpha + (uint64_t)addend * (uint64_t)(int64_t)beta);
        return;
    }
    double sum = alpha * (double)*y + beta * (double)addend;
    reals_store(&(Tensor){RABBET_INT64, .data = y}, 0, &sum, 1);
}

static void scale_and_add(const Tensor *output, const Tensor *addend, double alpha, double beta) {
    const Shape *shapes[] = {&output->shape, &addend->shape};
    for (Walk walk = walk_broadcast(&output->shape, 2, shapes); walk.rows_left > 0; walk_next(&walk)) {
        for (int64_t i = 0; i < walk.length; i++) {
            int64_t to = walk.offsets[0] + i;
            int64_t from = walk.offsets[1] + i * walk.steps[1];
            if (output->dtype == RABBET_INT64)
                scale_and_add_integers((int64_t *)output->data + to, ((int64_t *)addend->data)[from], alpha,
                                       beta);
            else
                real_put(output, to, alpha * real_at(output, to) + beta * real_at(addend, from));
        }
    }
}

static Error *run_gemm(const OpCall *call) {
    const Tensor *output = call->outputs[0];
    MatrixProduct product = {output->dtype,
                             output->shape.dims[0],
                             output->shape.dims[1],
                             left_depth(call),
                             gemm_operand(call->inputs[0], node_int(call->node, "transA")),
                             gemm_operand(call->inputs[1], node_int(call->node, "transB")),
                             gemm_operand(output, false)};
    matrix_multiply(&product, call->pool);

    // As in BLAS, a beta of 0 hides even a NaN in the addend.
    double beta = node_float(call->node, "beta");
    Tensor zero = {output->dtype, .shape = SHAPE_SCALAR,
                   .data = arena_allocate(call->scratch, 1, sizeof(double))};
    const Tensor *addend = op_input(call, 2);
    bool adds = addend && beta != 0;
    scale_and_add(output, adds ? addend : &zero, node_float(call->node, "alpha"), adds ? beta : 0);
    return NULL;
}

static const Op ops[] = {
    {"MatMul", 2, 2, .accepts = PRODUCT_DTYPES, .computes = MATRIX_DTYPES, .infer = infer_matmul,
     .run = run_matmul, .flops = product_flops},
    {"Gemm", 2, 3,
     .attributes =
         RULES(FLOAT_RULE("alpha", 1), FLOAT_RULE("beta", 1), INT_RULE("transA", 0), INT_RULE("transB", 0)),
     .accepts = PRODUCT_DTYPES, .computes = MATRIX_DTYPES, .infer = infer_gemm, .run = run_gemm,
     .flops = product_flops},
};

const OpFamily matmul_ops = {ops, COUNT_OF(ops)};
