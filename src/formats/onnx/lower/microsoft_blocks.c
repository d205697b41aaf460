// ONNX Runtime's ops on weights that are quantized in blocks, several to a byte.
#include <inttypes.h>

#include "formats/onnx/lower/families.h"
#include "formats/onnx/lower/microsoft.h"
#include "formats/onnx/lower/quantized.h"
#include "graph/constant.h"

typedef struct Blocks {
    int bits;
    int64_t size;
} Blocks;

static Error *take_blocks(Lowering *lowering, int64_t default_size, Blocks *out_blocks) {
    int64_t bits = lowering_take_int(lowering, "bits", 4);
    int64_t size = lowering_take_int(lowering, "block_size", default_size);
    if (bits != 2 && bits != 4 && bits != 8)
        return error_unsupported("weights of %" PRId64 " bits are not supported, only of 2, 4 and 8", bits);
    REQUIRE(size >= 8 && size <= INT32_MAX && (size & (size - 1)) == 0,
            "the attribute block_size must be a power of 2 from 8 up, but is %" PRId64, size);
    *out_blocks = (Blocks){(int)bits, size};
    return NULL;
}

// The same bytes as another type, of which the last axis has `length`.
static Value *reinterpret(Builder *builder, const Value *constant, DType dtype, Dim length) {
    Shape shape = *value_shape(constant);
    shape.dims[shape.rank - 1] = length;
    Value *view = constant_view(builder->graph, constant, shape);
    view->tensor.dtype = dtype;
    return view;
}

// Gives each field of some bytes a byte of its own, along the last axis. The low bits come first.
static Value *build_unpacked(Builder *builder, Value *bytes, int bits) {
    if (bits == 8)
        return bytes;
    Value *shifts =
        build_cast(builder, build_ints(builder, bits == 4 ? INTS(0, 4) : INTS(0, 2, 4, 6)), RABBET_UINT8);
    Value *column = build_unsqueezed(builder, bytes, -1);
    Value *shifted =
        build_with(builder, "BitShift", ATTRIBUTES(string_attribute("direction", "RIGHT")), column, shifts);
    Value *fields =
        build(builder, "BitwiseAnd", shifted, build_scalar(builder, RABBET_UINT8, (1 << bits) - 1));
    Value *length = build(builder, "Mul", build_dim(builder, bytes, -1), build_size(builder, 8 / bits));
    return build_with_last_dim(builder, fields, bytes, length);
}

// One for each scale. Packed rows end on whole bytes, and without any they are the middle of the range.
static Value *build_zero_points(Builder *builder, Value *packed, Value *scales, int bits) {
    if (!packed)
        return build_filled(builder, RABBET_UINT8, 1 << (bits - 1), build(builder, "Shape", scales));
    return build_stretch(builder, build_unpacked(builder, packed, bits), -1, NULL,
                         build_dim(builder, scales, -1));
}

static Value *build_from_blocks(Builder *builder, Quantized quantized, int64_t block_size) {
    Value *zero_point = quantized.zero_point;
    if (zero_point)
        zero_point = build_cast(builder, zero_point, quantized.integers->tensor.dtype);
    AttributeList attributes =
        ATTRIBUTES(int_attribute("axis", quantized.axis), int_attribute("block_size", block_size));
    return build_with(builder, "DequantizeLinear", attributes, quantized.integers, quantized.scale,
                      zero_point);
}

// For zero points that are floats, and for columns that name their own blocks.
static Value *build_from_groups(Builder *builder, Quantized weights, Value *groups) {
    weights.scale = build_taken(builder, weights.scale, 1, groups);
    weights.zero_point = build_taken(builder, weights.zero_point, 1, groups);
    return build_dequantized(builder, weights);
}

// As [columns, depth], where the depth is whole blocks.
static Value *build_block_weights(Lowering *lowering, Blocks blocks, int64_t columns, int64_t depth) {
    Builder *builder = lowering->builder;
    DType packed_dtype = blocks.bits == 8 ? RABBET_UINT8 : blocks.bits == 4 ? RABBET_UINT4 : RABBET_UINT2;
    Value *rows = build_ints(builder, INTS(columns, -1));
    Value *bytes = build(builder, "Reshape", lowering_input(lowering, 1),
                         build_ints(builder, INTS(columns, depth * blocks.bits / 8)));
    Value *scales = build(builder, "Reshape", lowering_input(lowering, 2),
                          build_ints(builder, INTS(columns, depth / blocks.size)));
    Value *zero_points = lowering_optional_input(lowering, 3);
    Value *groups = lowering_optional_input(lowering, 4);
    bool has_float_zeros = zero_points && dtype_is_float(zero_points->tensor.dtype);
    zero_points = zero_points ? build(builder, "Reshape", zero_points, rows) : NULL;
    Quantized weights = {
        value_is_constant(bytes) ? reinterpret(builder, bytes, packed_dtype, depth)
                                 : build_unpacked(builder, bytes, blocks.bits),
        build_cast(builder, scales, RABBET_FLOAT32),
        has_float_zeros ? zero_points : build_zero_points(builder, zero_points, scales, blocks.bits),
        .axis = 1,
    };
    if (!groups && !has_float_zeros)
        return build_from_blocks(builder, weights, blocks.size);
    Value *length = build_size(builder, depth);
    if (!groups)
        groups = build(builder, "Div", build_counting(builder, length), build_int(builder, blocks.size));
    return build_from_groups(builder, weights, build_padded_to(builder, groups, length));
}

// The input is padded to whole blocks, so that the weights go straight into the product.
static Error *lower_block_product(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Blocks blocks = {0};
    TRY(take_blocks(lowering, 0, &blocks));
    int64_t depth = lowering_take_int(lowering, "K", 0);
    int64_t columns = lowering_take_int(lowering, "N", 0);
    REQUIRE(depth > 0 && depth <= INT32_MAX && columns > 0, "K and N cannot be %" PRId64 " and %" PRId64,
            depth, columns);
    DType stored = lowering_input(lowering, 1)->tensor.dtype;
    REQUIRE(stored == RABBET_UINT8, "the weights must be uint8, but are %s", dtype_name(stored));
    Value *x = lowering_input(lowering, 0);
    REQUIRE(!dim_differs(shape_dim(value_shape(x), -1), depth),
            "K is %" PRId64 ", but the input has the shape %s", depth, shape_text(value_shape(x)).text);
    int64_t whole_depth = round_up(depth, blocks.size);
    Value *weights = build_block_weights(lowering, blocks, columns, whole_depth);
    Value *rows = build(builder, "Reshape", build_cast(builder, x, RABBET_FLOAT32),
                        build_ints(builder, INTS(-1, depth)));
    if (whole_depth != depth)
        rows = build_padded_to(builder, rows, build_size(builder, whole_depth));
    Value *bias = lowering_optional_input(lowering, 5);
    Value *product = build_with(builder, "Gemm", ATTRIBUTES(int_attribute("transB", 1)), rows, weights,
                                bias ? build_cast(builder, bias, RABBET_FLOAT32) : NULL);
    Value *result = build_with_last_dim(builder, product, x, build_size(builder, columns));
    return lower_to(lowering, build_cast(builder, result, x->tensor.dtype));
}

// Gather would spread out a whole table of 4-bit numbers to pick from it, so it is given the table's bytes.
static Value *build_gathered(Builder *builder, Value *table, Value *indices, int axis) {
    DType dtype = table->tensor.dtype;
    Dim length = shape_dim(value_shape(table), -1);
    if (dtype_bits(dtype) != 4 || !value_is_constant(table) || axis >= value_rank(table) - 1 ||
        length % 2 != 0)
        return build_taken(builder, table, axis, indices);
    Value *bytes = build_taken(builder, reinterpret(builder, table, RABBET_UINT8, length / 2), axis, indices);
    return build_cast(builder, build_unpacked(builder, bytes, 4), dtype);
}

static Value *build_block_indices(Builder *builder, Value *indices, Value *length, int64_t block_size) {
    Value *from_front =
        build(builder, "Mod", build_cast(builder, indices, RABBET_INT64), build(builder, "Squeeze", length));
    return build(builder, "Div", from_front, build_int(builder, block_size));
}

// Only what is picked is dequantized.
static Error *lower_block_gather(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *table = lowering_input(lowering, 0);
    Value *indices = lowering_input(lowering, 1);
    Value *zero_points = lowering_optional_input(lowering, 3);
    int rank = value_rank(table);
    int gather_axis = 0;
    int block_axis = 0;
    Blocks blocks = {0};
    TRY(take_blocks(lowering, 128, &blocks));
    if (rank == RANK_UNKNOWN)
        return error_unsupported("the table needs a known rank");
    TRY(shape_axis(lowering_take_int(lowering, "gather_axis", 0), rank, &gather_axis));
    TRY(shape_axis(lowering_take_int(lowering, "quantize_axis", 1), rank, &block_axis));
    bool is_bytes = table->tensor.dtype == RABBET_UINT8;
    REQUIRE(!is_bytes || blocks.bits == 8 || gather_axis < rank - 1,
            "packed bytes cannot be gathered along their last axis");

    Quantized picked = {build_gathered(builder, table, indices, gather_axis),
                        .axis = block_axis > gather_axis ? block_axis - rank : block_axis};
    if (gather_axis == block_axis) {
        // Each element that is picked then has a scale of its own.
        indices = build_block_indices(builder, indices, build_dim(builder, table, block_axis), blocks.size);
        picked.axis = 0;
        blocks.size = 1;
    }
    picked.scale = build_gathered(builder, lowering_input(lowering, 2), indices, gather_axis);
    picked.zero_point = zero_points ? build_gathered(builder, zero_points, indices, gather_axis) : NULL;
    if (is_bytes) {
        picked.integers = build_unpacked(builder, picked.integers, blocks.bits);
        picked.zero_point = build_zero_points(builder, picked.zero_point, picked.scale, blocks.bits);
    }
    return lower_to(lowering, build_from_blocks(builder, picked, blocks.size));
}

static const LoweringRule rules[] = {
    {"MatMulNBits", 0, 1, lower_block_product},
    {"GatherBlockQuantized", 0, 1, lower_block_gather},
};

const LoweringFamily microsoft_block_lowerings = {MICROSOFT_DOMAIN, rules, COUNT_OF(rules)};
