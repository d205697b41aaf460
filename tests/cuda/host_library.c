// library.h on the host: each problem by its definition, in one variant.
#include <math.h>

#include "graph/minifloat.h"
#include "host_device.h"

struct Offer {
    Queue *queue;
    const Problem *problem;
};

typedef struct Call {
    const Problem *problem;
    void *const *operands;
} Call;

static double element(const Call *call, int operand, int64_t index) {
    if (call->problem->dtype == RABBET_FLOAT32)
        return ((const float *)call->operands[operand])[index];
    return minifloat_decode(call->problem->dtype, ((const uint16_t *)call->operands[operand])[index]);
}

static void finish(const Call *call, int64_t index, int64_t column, double sum) {
    const Problem *problem = call->problem;
    sum += problem->has_residual ? element(call, OPERAND_RESIDUAL, index) : 0;
    sum += problem->has_bias ? element(call, OPERAND_BIAS, column) : 0;
    if (problem->activation == ACTIVATION_RELU)
        sum = fmax(sum, 0);
    else if (problem->activation == ACTIVATION_GELU_BY_TANH)
        sum *= (1 + tanh(sqrt(2 / M_PI) * (sum + 0.044715 * pow(sum, 3)))) / 2;
    if (problem->dtype == RABBET_FLOAT32)
        ((float *)call->operands[OPERAND_RESULT])[index] = (float)sum;
    else
        ((uint16_t *)call->operands[OPERAND_RESULT])[index] = minifloat_encode(problem->dtype, sum, false);
}

static int64_t matrix_index(Matrices matrices, int64_t batch, int64_t row, int64_t column) {
    return batch * matrices.batch_step +
           (matrices.is_transposed ? column * matrices.pitch + row : row * matrices.pitch + column);
}

static void multiply(const Call *call, const Product *product) {
    for (int64_t index = 0; index < product->batch * product->rows * product->columns; index++) {
        int64_t column = index % product->columns;
        int64_t row = index / product->columns % product->rows;
        int64_t batch = index / product->columns / product->rows;
        double sum = 0;
        for (int64_t k = 0; k < product->depth; k++)
            sum += element(call, OPERAND_LEFT, matrix_index(product->left, batch, row, k)) *
                   element(call, OPERAND_RIGHT, matrix_index(product->right, batch, k, column));
        finish(call, index, column, sum);
    }
}

// -1 on the padding.
static int64_t tap_place(const WindowAxis *axis, int64_t output, int64_t tap) {
    int64_t place = output % axis->output * axis->stride - axis->pad_before + tap * axis->dilation;
    return place >= 0 && place < axis->input ? place : -1;
}

static void convolve(const Call *call, const Convolution *convolution) {
    const Window *window = &convolution->window;
    int64_t members = window->channels / convolution->groups;
    int64_t depth = window->y.taps * window->x.taps * members;
    for (int64_t index = 0;
         index < window->images * window->y.output * window->x.output * convolution->filters; index++) {
        int64_t filter = index % convolution->filters;
        int64_t pixel = index / convolution->filters;
        int64_t image = pixel / window->x.output / window->y.output;
        int64_t first_channel = filter / (convolution->filters / convolution->groups) * members;
        double sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            int64_t y = tap_place(&window->y, pixel / window->x.output, k / members / window->x.taps);
            int64_t x = tap_place(&window->x, pixel, k / members % window->x.taps);
            int64_t origin = ((image * window->y.input + y) * window->x.input + x) * window->channels;
            if (y >= 0 && x >= 0)
                sum += element(call, OPERAND_LEFT, origin + first_channel + k % members) *
                       element(call, OPERAND_RIGHT, filter * depth + k);
        }
        finish(call, index, filter, sum);
    }
}

static int64_t token_index(const int64_t *steps, int64_t batch, int64_t head, int64_t token) {
    return batch * steps[0] + head * steps[1] + token * steps[2];
}

static void attend(const Call *call, const Attention *sizes) {
    for (int64_t index = 0; index < sizes->batch * sizes->heads * sizes->queries * sizes->width; index++) {
        int64_t feature = index % sizes->width;
        int64_t query = index / sizes->width % sizes->queries;
        int64_t head = index / sizes->width / sizes->queries % sizes->heads;
        int64_t batch = index / sizes->width / sizes->queries / sizes->heads;
        int64_t key_head = head / (sizes->heads / sizes->key_heads);
        double sum = 0;
        double total = 0;
        for (int64_t key = 0; key < sizes->keys; key++) {
            double score = 0;
            for (int64_t i = 0; i < sizes->width; i++)
                score +=
                    element(call, OPERAND_LEFT, token_index(sizes->query_steps, batch, head, query) + i) *
                    element(call, OPERAND_RIGHT, token_index(sizes->key_steps, batch, key_head, key) + i);
            double weight = exp(score * sizes->scale);
            total += weight;
            sum += weight * element(call, OPERAND_VALUE,
                                    token_index(sizes->value_steps, batch, key_head, key) + feature);
        }
        finish(call, token_index(sizes->result_steps, batch, head, query) + feature, 0, sum / total);
    }
}

static void solve(const void *subject, Grid grid, const void *operands) {
    (void)grid;
    Call call = {subject, operands};
    if (call.problem->kind == PROBLEM_PRODUCT)
        multiply(&call, &call.problem->product);
    else if (call.problem->kind == PROBLEM_CONVOLUTION)
        convolve(&call, &call.problem->convolution);
    else
        attend(&call, &call.problem->attention);
}

Error *library_ask(Queue *queue, Arena *arena, const Problem *problem, Offer **out_offer) {
    if (host_should_fail("library"))
        return error_unsupported("the library was asked to refuse");
    *out_offer = arena_copy(arena, &(Offer){queue, problem}, sizeof(Offer));
    return NULL;
}

Error *library_prepare(Offer *offer, int variant) {
    (void)offer;
    return variant == 0 ? NULL : error_unsupported("there is one variant");
}

Error *library_run(Offer *offer, int variant, void *const operands[OPERAND_COUNT]) {
    (void)variant;
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if ((uintptr_t)operands[i] % 16 != 0)
            return error_internal("operand %d is not aligned", i);
    }
    return host_submit(offer->queue, solve, offer->problem, (Grid){0}, operands,
                       OPERAND_COUNT * sizeof *operands);
}
