// Det, by Gaussian elimination with partial pivoting.
#include <math.h>

#include "ops/families.h"
#include "ops/reals.h"

static Error *infer_determinant(const OpCall *call) {
    const Shape *input = &call->inputs[0]->shape;
    if (input->rank == RANK_UNKNOWN)
        return NULL;
    REQUIRE(input->rank >= 2 && !dim_differs(shape_dim(input, -1), shape_dim(input, -2)),
            "the input must hold square matrices, but has the shape %s", shape_text(input).text);
    call->outputs[0]->shape = *input;
    call->outputs[0]->shape.rank -= 2;
    return NULL;
}

// Destroys the matrix.
static double eliminate(double **rows, int64_t size) {
    double product = 1;
    for (int64_t k = 0; k < size; k++) {
        int64_t best = k;
        for (int64_t i = k + 1; i < size; i++)
            best = fabs(rows[i][k]) > fabs(rows[best][k]) || isnan(rows[i][k]) ? i : best;
        double *pivot = rows[best];
        rows[best] = rows[k];
        rows[k] = pivot;
        product *= best == k ? pivot[k] : -pivot[k];
        for (int64_t i = k + 1; i < size && pivot[k] != 0; i++) {
            double factor = rows[i][k] / pivot[k];
            for (int64_t j = k + 1; j < size; j++)
                rows[i][j] -= factor * pivot[j];
        }
    }
    return product;
}

static Error *run_determinant(const OpCall *call) {
    int64_t size = shape_dim(&call->inputs[0]->shape, -1);
    double *matrix = ARENA_ARRAY(call->scratch, double, size *size);
    double **rows = ARENA_ARRAY(call->scratch, double *, size);
    int64_t count = tensor_count(call->outputs[0]);
    for (int64_t index = 0; index < count; index++) {
        reals_load(matrix, call->inputs[0], index * size * size, size * size);
        for (int64_t i = 0; i < size; i++)
            rows[i] = matrix + i * size;
        double determinant = eliminate(rows, size);
        reals_store(call->outputs[0], index, &determinant, 1);
    }
    return NULL;
}

static const Op ops[] = {
    {"Det", 1, 1, .accepts = DTYPES_FLOAT, .infer = infer_determinant, .run = run_determinant},
};

const OpFamily determinant_ops = {ops, COUNT_OF(ops)};
