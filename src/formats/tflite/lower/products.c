// Matrix products.
#include <inttypes.h>

#include "formats/tflite/lower/families.h"
#include "formats/tflite/lower/layers.h"

enum { INPUT, WEIGHTS };
enum { PLAIN_WEIGHTS, SHUFFLED_WEIGHTS };

// What the DequantizeLinear of a quantized input reads, or else the input.
static Value *stored_input(Lowering *lowering, int slot) {
    Value *input = lowering_input(lowering, slot);
    bool is_dequantized = tflite_is_quantized(node_input(lowering->node, slot)) && input->producer;
    return is_dequantized ? input->producer->inputs[0] : input;
}

// Shuffled weights lie in blocks of 4 rows and 16 columns, with their sign bits flipped.
static Value *build_unshuffled(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const Quantization *quantization = tflite_quantization(node_input(lowering->node, WEIGHTS));
    if (!quantization)
        return builder_fail(builder, error_invalid("shuffled weights must be quantized"));
    Value *stored = stored_input(lowering, WEIGHTS);
    Value *bands = build_with_number(builder, "Div", build_dim(builder, stored, 0), 4);
    Value *blocks = build_reshaped(builder, stored, VALUES(bands, build_ints(builder, INTS(-1, 4, 16))));
    Value *rows = build_permuted(builder, blocks, INTS(0, 2, 1, 3));
    rows = build_reshaped(builder, rows, VALUES(build(builder, "Shape", stored)));
    return tflite_signed_weights(lowering, rows, quantization);
}

// The input as rows of the weights' width. Integers are reshaped, so that the quantized group stays whole.
static Value *build_rows(Lowering *lowering, Value *weights) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, INPUT);
    if (value_rank(x) == 2 && dim_same(shape_dim(value_shape(x), 1), shape_dim(value_shape(weights), 1)))
        return x;
    Value *stored = stored_input(lowering, INPUT);
    Value *rows =
        build_reshaped(builder, stored, VALUES(build_size(builder, -1), build_dim(builder, weights, 1)));
    return tflite_as_reals(builder, rows, node_input(lowering->node, INPUT));
}

// Gives the rows the input's leading axes, after the group has ended.
static Value *build_unflattened(Lowering *lowering, Value *rows, Value *weights) {
    Builder *builder = lowering->builder;
    const Value *output = lowering_declared_output(lowering, 0);
    int64_t activation = lowering_take_int(lowering, "fused_activation_function", FUSED_NONE);
    rows = tflite_as_stored(builder, tflite_activate(builder, rows, activation), output);
    Value *x = stored_input(lowering, INPUT);
    Value *leading = build_dims(builder, x, 0, -1);
    return build_reshaped(builder, rows, VALUES(leading, build_dim(builder, weights, 0)));
}

static Error *lower_fully_connected(Lowering *lowering) {
    Builder *builder = lowering->builder;
    int64_t format = lowering_take_int(lowering, "weights_format", PLAIN_WEIGHTS);
    REQUIRE(format == PLAIN_WEIGHTS || format == SHUFFLED_WEIGHTS, "there is no weights_format %" PRId64,
            format);
    if (dtype_in(tflite_output_dtype(lowering, 0), DTYPES_INDEX))
        return error_unsupported("its output cannot be %s", dtype_name(tflite_output_dtype(lowering, 0)));
    Value *x = lowering_input(lowering, INPUT);
    TRY(require_rank(lowering_input(lowering, WEIGHTS), 2, "the weights"));
    Value *weights =
        format == SHUFFLED_WEIGHTS ? build_unshuffled(lowering) : tflite_weights(lowering, INPUT);
    Value *bias = tflite_bias(lowering, INPUT);
    bool keeps_axes = lowering_take_int(lowering, "keep_num_dims", 0) && value_rank(x) != 2;
    if (keeps_axes && stored_input(lowering, INPUT) == x) {
        Value *product = build_batch_product(builder, x, false, weights, true);
        return lower_to(lowering, build_biased(builder, product, bias));
    }
    Value *rows = build_with(builder, "Gemm", ATTRIBUTES(int_attribute("transB", 1)),
                             build_rows(lowering, weights), weights, bias);
    return lower_to(lowering, keeps_axes ? build_unflattened(lowering, rows, weights) : rows);
}

// An int32 result is the bare sums of the integers' products.
static Error *lower_batch_matmul(Lowering *lowering) {
    Builder *builder = lowering->builder;
    bool is_bare = tflite_output_dtype(lowering, 0) == RABBET_INT32;
    Value *operands[2];
    for (int slot = 0; slot < 2; slot++)
        operands[slot] = is_bare ? build_cast(builder, stored_input(lowering, slot), RABBET_INT32)
                                 : lowering_input(lowering, slot);
    return lower_to(lowering,
                    build_batch_product(builder, operands[0], lowering_take_int(lowering, "adj_x", 0),
                                        operands[1], lowering_take_int(lowering, "adj_y", 0)));
}

static const TfliteRule rules[] = {
    {"BATCH_MATMUL", lower_batch_matmul},
    {"FULLY_CONNECTED", lower_fully_connected},
};

const TfliteFamily tflite_product_lowerings = {"", rules, COUNT_OF(rules)};
