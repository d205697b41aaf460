// MatMul and Gemm. With a constant matrix they are layers; otherwise cuBLASLt reads both operands where
// they lie, if it can.
#include "ops/epilogue.h"
#include "ops/layer.h"
#include "ops/operators.h"

enum { BLAS_VARIANTS = 4 };

// Each has three axes, the batch first.
typedef struct Factors {
    Tensor left;
    Tensor right;
} Factors;

// False unless the rows or the columns are dense, and do not overlap.
static bool describe_matrices(const Tensor *tensor, Matrices *out_matrices) {
    const int64_t *dims = tensor->shape.dims;
    int64_t batch_step = dims[0] > 1 ? tensor->strides[0] : 0;
    for (int inner = 2; inner >= 1; inner--) {
        int outer = 3 - inner;
        int64_t pitch = dims[outer] > 1 ? tensor->strides[outer] : dims[inner];
        *out_matrices = (Matrices){inner == 1, pitch, batch_step};
        if ((dims[inner] == 1 || tensor->strides[inner] == 1) && pitch >= dims[inner])
            return batch_step >= 0 && tensor->offset * dtype_facts(tensor->storage).size % VECTOR_BYTES == 0;
    }
    return false;
}

static Launch *summing_launch(Planner *planner, const Factors *factors, const Term *tail,
                              const Tensor *destination) {
    const int64_t *dims = factors->left.shape.dims;
    int64_t columns = factors->right.shape.dims[2];
    Tensor left = factors->left;
    Tensor right = factors->right;
    tensor_reshape(&left, SHAPE(dims[0], dims[1], dims[2], 1));
    tensor_reshape(&right, SHAPE(dims[0], 1, dims[2], columns));
    Term *products = APPLY(planner, "Mul", leaf(planner, left), leaf(planner, right));
    return sum_launch(planner, products, dims[2], columns, tail, destination);
}

static void finish_product(Planner *planner, Term *tail, Tensor destination) {
    const Factors *factors = tail->head->work;
    const int64_t *dims = factors->left.shape.dims;
    Product product = {dims[0], dims[1], factors->right.shape.dims[2], dims[2]};
    Methods methods = {0};
    if (product.depth > 0 && product.batch <= INT32_MAX && describe_matrices(&factors->left, &product.left) &&
        describe_matrices(&factors->right, &product.right)) {
        LibraryCall call = {"cublas product", {PROBLEM_PRODUCT, .product = product},    factors->left,
                            factors->right,   product.batch == 1 ? product.columns : 0, BLAS_VARIANTS};
        add_library_methods(planner, &methods, call, tail, destination);
    }
    add_method(
        planner, &methods,
        (Method){"direct", {summing_launch(planner, factors, tail, &destination)}, .is_last_resort = true});
    add_step(planner, tail, methods);
}

static Shape batch_of(const Term *term) {
    Shape batch = term->shape;
    batch.rank -= 2;
    return batch;
}

static Tensor as_matrices(Planner *planner, Term *term, Shape batch) {
    DType storage = working_type(planner, term->dtype);
    int rank = term->shape.rank;
    Shape flat = SHAPE(shape_count(&batch), term->shape.dims[rank - 2], term->shape.dims[rank - 1]);
    batch.dims[batch.rank++] = flat.dims[1];
    batch.dims[batch.rank++] = flat.dims[2];
    bool is_at_hand = term->kind == TERM_TENSOR && term->tensor.storage == storage;
    Tensor tensor =
        tensor_broadcast(is_at_hand ? term->tensor : settle_plain(planner, term, storage), &batch);
    Tensor matrices = tensor;
    if (tensor_reshape(&matrices, flat) && describe_matrices(&matrices, &(Matrices){0}))
        return matrices;
    return settle_reshaped(planner, leaf(planner, settle_plain(planner, leaf(planner, tensor), storage)),
                           flat);
}

Term *multiply_matrices(Planner *planner, Term *left, Term *right, Shape shape) {
    Shape left_batch = batch_of(left);
    Shape right_batch = batch_of(right);
    if (right_batch.rank == 0 && right->is_constant) {
        int64_t rows = shape_product(&left->shape, 0, left->shape.rank - 1);
        Layer layer = {{window_pointwise(rows, right->shape.dims[0]), right->shape.dims[1], 1},
                       settle_plain(planner, left, working_type(planner, left->dtype)),
                       leaf(planner, tensor_swap(settle(planner, right), 0, 1))};
        return layer_head(planner, layer, shape);
    }
    Shape batch = shape_broadcast(&left_batch, &right_batch);
    Factors *factors = ARENA_NEW(planner->arena, Factors);
    factors->left = as_matrices(planner, left, batch);
    factors->right = as_matrices(planner, right, batch);
    return reading_head(planner, leaf(planner, factors->left), shape, finish_product, factors);
}

static void plan_matmul(Planner *planner) {
    Term *left = input_term(planner, 0);
    Term *right = input_term(planner, 1);
    if (left->shape.rank == 1)
        left = leaf(planner, settle_reshaped(planner, left, SHAPE(1, left->shape.dims[0])));
    if (right->shape.rank == 1)
        right = leaf(planner, settle_reshaped(planner, right, SHAPE(right->shape.dims[0], 1)));
    define_result(planner, 0, multiply_matrices(planner, left, right, result_shape(planner, 0)));
}

static Term *gemm_operand(Planner *planner, int slot, const char *transposition) {
    Term *term = input_term(planner, slot);
    return node_int(planner->node, transposition) ? leaf(planner, tensor_swap(settle(planner, term), 0, 1))
                                                  : term;
}

static Term *scaled(Planner *planner, Term *term, float factor) {
    return factor == 1 ? term : APPLY(planner, "Mul", term, literal(planner, factor));
}

static void plan_gemm(Planner *planner) {
    Term *left = gemm_operand(planner, 0, "transA");
    Term *right = gemm_operand(planner, 1, "transB");
    Term *term = scaled(planner, multiply_matrices(planner, left, right, result_shape(planner, 0)),
                        node_float(planner->node, "alpha", 1));
    float beta = node_float(planner->node, "beta", 1);
    if (input_term(planner, 2) && beta != 0)
        term = APPLY(planner, "Add", scaled(planner, input_term(planner, 2), beta), term);
    define_result(planner, 0, term);
}

static const char *refuse_product(const Node *node) {
    return dtype_is_float(node_input_dtype(node, 0)) ? NULL : "the GPU multiplies only matrices of floats";
}

const Operator product_operators[] = {
    {"Gemm", plan_gemm, refuse_product},
    {"MatMul", plan_matmul, refuse_product},
    {0},
};
