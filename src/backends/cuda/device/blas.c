// Products by cuBLASLt. Its matrices are column-major, so it is asked for the transposed product, in which
// the right operand comes first.
#include "device/queue.h"

enum { MOST_ALGORITHMS = 8, OPERAND_ALIGNMENT = 16 };

typedef struct BlasOffer {
    Offer offer;
    Queue *queue;
    const Problem *problem;
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t preference;
    cublasLtMatrixLayout_t layouts[3]; // right, left and result
    cublasLtMatmulHeuristicResult_t algorithms[MOST_ALGORITHMS];
    int count;
} BlasOffer;

static Error *check(cublasStatus_t status, const char *call) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return NULL;
    bool is_refusal = status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE;
    rabbet_status kind = is_refusal                             ? RABBET_UNSUPPORTED
                         : status == CUBLAS_STATUS_ALLOC_FAILED ? RABBET_OUT_OF_MEMORY
                                                                : RABBET_DEVICE_FAILED;
    return error_create(kind, "%s failed: %s", call, cublasLtGetStatusString(status));
}

#define BLAS(function, ...) check(function(__VA_ARGS__), #function)
#define SET(Object, object, attribute, Type, value) \
    BLAS(cublasLt##Object##SetAttribute, object, attribute, &(Type){value}, sizeof(Type))

static void destroy_handle(void *handle) {
    error_free(BLAS(cublasLtDestroy, handle));
}

static void destroy_offer(void *resource) {
    BlasOffer *offer = resource;
    for (int i = 0; i < COUNT_OF(offer->layouts) && offer->layouts[i]; i++)
        error_free(BLAS(cublasLtMatrixLayoutDestroy, offer->layouts[i]));
    if (offer->preference)
        error_free(BLAS(cublasLtMatmulPreferenceDestroy, offer->preference));
    if (offer->operation)
        error_free(BLAS(cublasLtMatmulDescDestroy, offer->operation));
}

static Error *describe_matrices(const Problem *problem, Matrices matrices, int64_t rows, int64_t columns,
                                cublasLtMatrixLayout_t *out_layout) {
    cudaDataType type = problem->dtype == RABBET_FLOAT32   ? CUDA_R_32F
                        : problem->dtype == RABBET_FLOAT16 ? CUDA_R_16F
                                                           : CUDA_R_16BF;
    TRY(BLAS(cublasLtMatrixLayoutCreate, out_layout, type, matrices.is_transposed ? rows : columns,
             matrices.is_transposed ? columns : rows, matrices.pitch));
    if (problem->product.batch == 1)
        return NULL;
    TRY(SET(MatrixLayout, *out_layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, problem->product.batch));
    return SET(MatrixLayout, *out_layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
               matrices.batch_step);
}

static Error *describe_operation(BlasOffer *offer) {
    static const cublasLtEpilogue_t epilogues[][2] = {
        [ACTIVATION_NONE] = {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
        [ACTIVATION_RELU] = {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
        [ACTIVATION_GELU_BY_TANH] = {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS},
    };
    const Problem *problem = offer->problem;
    const Product *product = &problem->product;
    TRY(BLAS(cublasLtMatmulDescCreate, &offer->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    TRY(SET(MatmulDesc, offer->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
            product->right.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    TRY(SET(MatmulDesc, offer->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
            product->left.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    TRY(SET(MatmulDesc, offer->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
            epilogues[problem->activation][problem->has_bias]));
    Matrices result = {false, product->columns, product->rows * product->columns};
    TRY(describe_matrices(problem, product->right, product->depth, product->columns, &offer->layouts[0]));
    TRY(describe_matrices(problem, product->left, product->rows, product->depth, &offer->layouts[1]));
    return describe_matrices(problem, result, product->rows, product->columns, &offer->layouts[2]);
}

static Error *describe_preference(BlasOffer *offer) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    TRY(BLAS(cublasLtMatmulPreferenceCreate, &offer->preference));
    for (int i = 0; i < COUNT_OF(alignments); i++)
        TRY(SET(MatmulPreference, offer->preference, alignments[i], uint32_t, OPERAND_ALIGNMENT));
    // The other schemes add partial sums in the result's type.
    TRY(SET(MatmulPreference, offer->preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
            CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    return SET(MatmulPreference, offer->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
               offer->problem->workspace_bytes);
}

static Error *prepare(Offer *base, int variant) {
    const BlasOffer *offer = (const BlasOffer *)base;
    if (variant >= offer->count)
        return error_unsupported("cuBLASLt has only %d algorithms", offer->count);
    return check(offer->algorithms[variant].state, "cublasLtMatmulAlgoGetHeuristic");
}

static Error *run(Offer *base, int variant, void *const *operands) {
    const BlasOffer *offer = (const BlasOffer *)base;
    const Problem *problem = offer->problem;
    if (problem->has_bias)
        TRY(SET(MatmulDesc, offer->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *,
                operands[OPERAND_BIAS]));
    float alpha = 1;
    float beta = problem->has_residual ? 1 : 0;
    return BLAS(cublasLtMatmul, offer->queue->blas, offer->operation, &alpha, operands[OPERAND_RIGHT],
                offer->layouts[0], operands[OPERAND_LEFT], offer->layouts[1], &beta,
                operands[problem->has_residual ? OPERAND_RESIDUAL : OPERAND_RESULT], offer->layouts[2],
                operands[OPERAND_RESULT], offer->layouts[2], &offer->algorithms[variant].algo,
                operands[OPERAND_WORKSPACE], problem->workspace_bytes, offer->queue->stream);
}

Error *blas_ask(Queue *queue, Arena *arena, const Problem *problem, Offer **out_offer) {
    if (!queue->blas) {
        TRY(BLAS(cublasLtCreate, &queue->blas));
        arena_defer(queue->arena, destroy_handle, queue->blas);
    }
    BlasOffer *offer = ARENA_NEW(arena, BlasOffer);
    *offer = (BlasOffer){{prepare, run}, queue, problem};
    arena_defer(arena, destroy_offer, offer);
    TRY(describe_operation(offer));
    TRY(describe_preference(offer));
    *out_offer = &offer->offer;
    return BLAS(cublasLtMatmulAlgoGetHeuristic, queue->blas, offer->operation, offer->layouts[0],
                offer->layouts[1], offer->layouts[2], offer->layouts[2], offer->preference, MOST_ALGORITHMS,
                offer->algorithms, &offer->count);
}
