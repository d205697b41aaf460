#include "formats/onnx/lower/rotary.h"

#include <inttypes.h>

#include "formats/lowering/shaping.h"
#include "formats/onnx/lower/families.h"

Value *build_heads(Builder *builder, Value *x, Value *head_count) {
    Value *leading = build_dims(builder, x, 0, 2);
    Value *width = build(builder, "Div", build_dim(builder, x, 2), head_count);
    return build_reshaped(builder, x, VALUES(leading, head_count, width));
}

static Value *build_every_other(Builder *builder, Value *x, int64_t start, Value *end) {
    return build(builder, "Slice", x, build_size(builder, start), end, build_size(builder, -1),
                 build_size(builder, 2));
}

Value *build_rotation(Builder *builder, Value *x, Value *cosines, Value *sines, int64_t width,
                      bool is_interleaved) {
    Dim length = shape_dim(value_shape(x), -1);
    bool is_whole = width == 0 || width == length;
    Dim turned = is_whole ? length : width;
    if (width < 0 || (dim_is_known(turned) && turned % 2 != 0) || (dim_is_known(length) && width > length))
        return builder_fail(builder,
                            error_invalid("%" PRId64 " elements of the heads in %s cannot be turned in pairs",
                                          turned, shape_text(value_shape(x)).text));
    Value *end = is_whole ? build_dim(builder, x, -1) : build_size(builder, width);
    Value *half = build(builder, "Div", end, build_size(builder, 2));
    Value *first =
        is_interleaved ? build_every_other(builder, x, 0, end) : build_stretch(builder, x, -1, NULL, half);
    Value *second =
        is_interleaved ? build_every_other(builder, x, 1, end) : build_stretch(builder, x, -1, half, end);
    Value *real = build(builder, "Mul", first, cosines);
    real = build(builder, "Sub", real, build(builder, "Mul", second, sines));
    Value *imaginary = build(builder, "Mul", first, sines);
    imaginary = build(builder, "Add", imaginary, build(builder, "Mul", second, cosines));
    if (is_interleaved) {
        real = build_unsqueezed(builder, real, -1);
        imaginary = build_unsqueezed(builder, imaginary, -1);
    }
    Value *front = build_joined(builder, -1, VALUES(real, imaginary));
    if (is_interleaved) {
        Value *leading = build_dims(builder, x, 0, -1);
        front = build_reshaped(builder, front, VALUES(leading, end));
    }
    return is_whole ? front
                    : build_joined(builder, -1, VALUES(front, build_stretch(builder, x, -1, end, NULL)));
}

// The input is [batch, heads, sequence, head size], or [batch, sequence, all the heads].
static Error *lower_rotary_embedding(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *positions = lowering_optional_input(lowering, 3);
    int64_t head_count = lowering_take_int(lowering, "num_heads", 0);
    bool is_packed = value_rank(x) == RANK_UNKNOWN ? head_count > 0 : value_rank(x) == 3;
    Value *heads = x;
    if (is_packed) {
        REQUIRE(head_count > 0, "an input of 3 axes needs the attribute num_heads");
        heads = build_heads(builder, x, build_size(builder, head_count));
    }
    TRY(require_rank(heads, 4, "the input"));
    Value *tables[2];
    for (int i = 0; i < 2; i++) {
        Value *table = lowering_input(lowering, 1 + i);
        TRY(require_rank(table, positions ? 2 : 3, "each cache"));
        table = positions ? build(builder, "Gather", table, positions) : table;
        tables[i] = build_unsqueezed(builder, table, is_packed ? -2 : -3);
    }
    int64_t width = lowering_take_int(lowering, "rotary_embedding_dim", 0);
    bool is_interleaved = lowering_take_int(lowering, "interleaved", 0);
    Value *y = build_rotation(builder, heads, tables[0], tables[1], width, is_interleaved);
    return lower_to(lowering, is_packed ? build_reshaped(builder, y, VALUES(build(builder, "Shape", x))) : y);
}

static const LoweringRule rules[] = {{"RotaryEmbedding", 1, NEWEST, lower_rotary_embedding}};

const LoweringFamily rotary_lowerings = {"", rules, COUNT_OF(rules)};
