// The work that is left to cuBLASLt and cuDNN. Sizes and steps count elements, and operands are aligned to
// 16 bytes. Sums are in float32, and float32 is never rounded to TF32.
#pragma once

#include "device/device.h"

typedef enum ProblemKind { PROBLEM_PRODUCT, PROBLEM_CONVOLUTION, PROBLEM_ATTENTION } ProblemKind;
typedef enum Activation { ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_GELU_BY_TANH } Activation;

// Where each operand's address is among the arguments. Attention's query and key come first.
enum {
    OPERAND_LEFT,
    OPERAND_RIGHT,
    OPERAND_VALUE,
    OPERAND_BIAS,
    OPERAND_RESIDUAL,
    OPERAND_RESULT,
    OPERAND_WORKSPACE,
    OPERAND_COUNT
};

typedef struct Matrices {
    int64_t is_transposed;
    int64_t pitch; // from a row to the next, or if it is transposed from a column
    int64_t batch_step;
} Matrices;

typedef struct Product {
    int64_t batch;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Matrices left;
    Matrices right;
} Product;

typedef struct WindowAxis {
    int64_t input;
    int64_t output;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    int64_t pad_after;
} WindowAxis;

// Over dense channels-last images. A sequence is an image one pixel high.
typedef struct Window {
    int64_t images;
    int64_t channels;
    WindowAxis y;
    WindowAxis x;
} Window;

// The weights have their channels last too.
typedef struct Convolution {
    Window window;
    int64_t filters;
    int64_t groups;
} Convolution;

// Steps are those of the batch, the head and the token.
typedef struct Attention {
    int64_t batch;
    int64_t heads;
    int64_t key_heads;
    int64_t queries;
    int64_t keys;
    int64_t width;
    int64_t query_steps[3];
    int64_t key_steps[3];
    int64_t value_steps[3];
    int64_t result_steps[3];
    double scale;
} Attention;

// Every field has eight bytes, so that problems can be compared as memory. All operands have one type.
// A product or a convolution gives activation(sums + residual + bias), densely.
typedef struct Problem {
    int64_t kind;
    int64_t dtype;
    int64_t has_bias;
    int64_t has_residual;
    int64_t activation;
    int64_t workspace_bytes;
    Product product;
    Convolution convolution;
    Attention attention;
} Problem;

// The ways in which a library offers to solve a problem, the likeliest first. There may be none.
typedef struct Offer Offer;

Error *library_ask(Queue *queue, Arena *arena, const Problem *problem, Offer **out_offer);
// Makes one of them ready. This and library_run give RABBET_UNSUPPORTED for one that cannot be used.
Error *library_prepare(Offer *offer, int variant);
Error *library_run(Offer *offer, int variant, void *const operands[OPERAND_COUNT]);

// Drops the error if it is only a refusal.
static inline Error *library_forgive(Error *error) {
    if (error && error->status != RABBET_UNSUPPORTED)
        return error;
    error_free(error);
    return NULL;
}
