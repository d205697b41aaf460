// Ops on the diagonals of matrices. Their first versions know only the main diagonal, and lack the inputs
// for the rest.
#include "formats/formulas/diagonals.h"

#include <inttypes.h>

#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

// The default is the rule's detail.
static Error *take_alignment(Lowering *lowering, Band *band) {
    static const char *const names[] = {"LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"};
    const char *name = lowering_take_string(lowering, "align", tensorflow_rule_detail(lowering));
    for (int i = 0; i < COUNT_OF(names); i++) {
        band->upper_ends_right = i / 2;
        band->lower_ends_right = i % 2;
        if (text_equal(name, names[i]))
            return NULL;
    }
    return error_invalid("there is no alignment '%s'", name);
}

// A pair of offsets must be constant, since whether they are equal decides the rank of the diagonals.
static Error *take_band(Lowering *lowering, int slot, Band *out_band) {
    Builder *builder = lowering->builder;
    *out_band = main_diagonal(builder);
    if (!tensorflow_rule_detail(lowering))
        return NULL;
    Value *offsets = list_input(lowering, slot);
    Dim count = tensor_count(&offsets->tensor);
    if (count != 1 && !value_is_constant(offsets))
        return error_unsupported("k must be one offset, or a constant");
    REQUIRE(count == 1 || count == 2, "k must be one offset or two, but has %" PRId64, count);
    out_band->lowest = build_member(builder, offsets, 0);
    if (count == 1)
        return NULL;
    int64_t lowest = tensor_int(&offsets->tensor, 0);
    int64_t highest = tensor_int(&offsets->tensor, 1);
    REQUIRE(lowest <= highest, "k must ascend, but is [%" PRId64 ", %" PRId64 "]", lowest, highest);
    out_band->highest = lowest < highest ? build_size(builder, highest) : NULL;
    return take_alignment(lowering, out_band);
}

static Value *zero_like_first(Lowering *lowering) {
    return build_scalar(lowering->builder, lowering_input(lowering, 0)->tensor.dtype, 0);
}

static Value *fill_input(Lowering *lowering, int slot) {
    Value *fill = lowering_optional_input(lowering, slot);
    return fill ? fill : zero_like_first(lowering);
}

static Error *lower_matrices(Lowering *lowering) {
    Band band;
    TRY(take_band(lowering, 1, &band));
    return lower_to(lowering,
                    build_band_matrices(lowering->builder, band, lowering_input(lowering, 0),
                                        lowering_optional_input(lowering, 2),
                                        lowering_optional_input(lowering, 3), fill_input(lowering, 4)));
}

static Error *lower_part(Lowering *lowering) {
    Band band;
    TRY(take_band(lowering, 1, &band));
    return lower_to(lowering, build_band_part(lowering->builder, lowering_input(lowering, 0), band,
                                              fill_input(lowering, 2)));
}

static Error *lower_set(Lowering *lowering) {
    Band band;
    TRY(take_band(lowering, 2, &band));
    return lower_to(lowering, build_band_set(lowering->builder, lowering_input(lowering, 0), band,
                                             lowering_input(lowering, 1)));
}

static Error *lower_band_kept(Lowering *lowering) {
    return lower_to(lowering, build_band_kept(lowering->builder, lowering_input(lowering, 0),
                                              lowering_input(lowering, 1), lowering_input(lowering, 2)));
}

// ---- Diag and DiagPart, for which each half of the axes is one side of a matrix ----

static Error *lower_tensor_diagonal(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *shape = build(builder, "Shape", x);
    Value *list = build(builder, "Reshape", x, build_size(builder, -1));
    Band band = main_diagonal(builder);
    Value *matrix = build_band_matrices(builder, band, list, NULL, NULL, zero_like_first(lowering));
    return lower_to(lowering, build_reshaped(builder, matrix, VALUES(shape, shape)));
}

static Error *lower_tensor_diagonal_part(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *x = lowering_input(lowering, 0);
    Value *shape = build(builder, "Shape", x);
    shape = build_stretch(builder, shape, 0, NULL,
                          build_with_number(builder, "Div", build(builder, "Shape", shape), 2));
    Value *side = build(builder, "ReduceProd", shape);
    Value *matrix = build_reshaped(builder, x, VALUES(side, side));
    Band band = main_diagonal(builder);
    Value *list = build_band_part(builder, matrix, band, zero_like_first(lowering));
    return lower_to(lowering, build_reshaped(builder, list, VALUES(shape)));
}

static const TensorflowRule rules[] = {
    {"Diag", lower_tensor_diagonal},
    {"DiagPart", lower_tensor_diagonal_part},
    {"MatrixBandPart", lower_band_kept},
    {"MatrixDiag", lower_matrices},
    {"MatrixDiagPart", lower_part},
    {"MatrixDiagPartV2", lower_part, .detail = "LEFT_LEFT"},
    {"MatrixDiagPartV3", lower_part, .detail = "RIGHT_LEFT"},
    {"MatrixDiagV2", lower_matrices, .detail = "LEFT_LEFT"},
    {"MatrixDiagV3", lower_matrices, .detail = "RIGHT_LEFT"},
    {"MatrixSetDiag", lower_set},
    {"MatrixSetDiagV2", lower_set, .detail = "LEFT_LEFT"},
    {"MatrixSetDiagV3", lower_set, .detail = "RIGHT_LEFT"},
};

const TensorflowFamily tensorflow_diagonal_lowerings = {rules, COUNT_OF(rules)};
