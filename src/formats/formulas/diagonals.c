#include "formats/formulas/diagonals.h"

// A band within matrices of some size.
typedef struct Layout {
    Band band; // its `highest` is never NULL
    Value *height;
    Value *width;
    Value *row_length;
} Layout;

// Where a diagonal begins: minus its first row, and its first column.
static Value *build_part_below(Builder *builder, Value *offsets) {
    return build_with_number(builder, "Min", offsets, 0);
}

static Value *build_part_above(Builder *builder, Value *offsets) {
    return build_with_number(builder, "Max", offsets, 0);
}

// The length of the longest diagonal between the two.
static Value *build_length(Builder *builder, const Layout *layout, Value *lowest, Value *highest) {
    Value *rows = build(builder, "Add", layout->height, build_part_below(builder, highest));
    return build(builder, "Min", rows,
                 build(builder, "Sub", layout->width, build_part_above(builder, lowest)));
}

static Layout lay_out(Builder *builder, Band band, Value *height, Value *width) {
    band.highest = band.highest ? band.highest : band.lowest;
    Layout layout = {band, height, width};
    layout.row_length = build_length(builder, &layout, band.lowest, band.highest);
    return layout;
}

static Layout lay_out_in(Builder *builder, Band band, Value *matrices) {
    Value *height = build_dim(builder, matrices, -2);
    return lay_out(builder, band, height, build_dim(builder, matrices, -1));
}

// How far into its row each diagonal begins.
static Value *build_indents(Builder *builder, const Layout *layout, Value *offsets) {
    Value *zero = build_int(builder, 0);
    if (!layout->band.upper_ends_right && !layout->band.lower_ends_right)
        return zero;
    Value *slack = build(builder, "Sub", layout->row_length, build_length(builder, layout, offsets, offsets));
    return build(builder, "Where", build(builder, "Greater", offsets, zero),
                 layout->band.upper_ends_right ? slack : zero, layout->band.lower_ends_right ? slack : zero);
}

static Value *build_is_within(Builder *builder, Value *x, Value *least, Value *most) {
    Value *is_enough = build(builder, "GreaterOrEqual", x, least);
    return build(builder, "And", is_enough, build(builder, "LessOrEqual", x, most));
}

static Value *build_column_of_counts(Builder *builder, Value *size) {
    return build_unsqueezed(builder, build_counting(builder, size), 1);
}

static Value *build_last_axes_joined(Builder *builder, Value *x) {
    Value *count = build(builder, "ReduceProd", build_dims(builder, x, -2, MAX_RANK));
    return build_reshaped(builder, x, VALUES(build_dims(builder, x, 0, -2), count));
}

// Elements of the last axis, at the places that are valid.
static Value *build_picked(Builder *builder, Value *lists, Value *places, Value *is_valid, Value *elsewhere) {
    places = build(builder, "Where", is_valid, places, build_int(builder, 0));
    return build(builder, "Where", is_valid, build_taken(builder, lists, -1, places), elsewhere);
}

Value *build_band_part(Builder *builder, Value *matrices, Band band, Value *fill) {
    Layout layout = lay_out_in(builder, band, matrices);
    Value *offsets = band.lowest;
    if (band.highest) {
        Value *count = build_with_number(builder, "Add", build(builder, "Sub", band.highest, band.lowest), 1);
        offsets = build(builder, "Sub", band.highest, build_column_of_counts(builder, count));
    }
    Value *steps = build_counting(builder, layout.row_length);
    steps = build(builder, "Sub", steps, build_indents(builder, &layout, offsets));
    Value *last = build_with_number(builder, "Sub", build_length(builder, &layout, offsets, offsets), 1);
    Value *is_valid = build_is_within(builder, steps, build_int(builder, 0), last);
    Value *rows = build(builder, "Sub", steps, build_part_below(builder, offsets));
    Value *columns = build(builder, "Add", steps, build_part_above(builder, offsets));
    Value *places = build(builder, "Add", build(builder, "Mul", rows, layout.width), columns);
    return build_picked(builder, build_last_axes_joined(builder, matrices), places, is_valid, fill);
}

static Value *place_band(Builder *builder, const Layout *layout, Value *lists, Value *elsewhere) {
    Value *rows = build_column_of_counts(builder, layout->height);
    Value *columns = build_counting(builder, layout->width);
    Value *offsets = build(builder, "Sub", columns, rows);
    Value *is_on = build_is_within(builder, offsets, layout->band.lowest, layout->band.highest);
    Value *starts =
        build(builder, "Mul", build(builder, "Sub", layout->band.highest, offsets), layout->row_length);
    starts = build(builder, "Add", starts, build_indents(builder, layout, offsets));
    Value *places = build(builder, "Add", starts, build(builder, "Min", rows, columns));
    return build_picked(builder, lists, places, is_on, elsewhere);
}

static Value *build_lists(Builder *builder, Band band, Value *diagonals) {
    return band.highest ? build_last_axes_joined(builder, diagonals) : diagonals;
}

Value *build_band_set(Builder *builder, Value *matrices, Band band, Value *diagonals) {
    Layout layout = lay_out_in(builder, band, matrices);
    return place_band(builder, &layout, build_lists(builder, band, diagonals), matrices);
}

static Value *build_size_or_open(Builder *builder, Value *size) {
    return size ? build_size_from(builder, size) : build_size(builder, -1);
}

Value *build_band_matrices(Builder *builder, Band band, Value *diagonals, Value *height, Value *width,
                           Value *fill) {
    Value *length = build_dim(builder, diagonals, -1);
    Value *least[2];
    least[0] =
        build(builder, "Sub", length, build_part_below(builder, band.highest ? band.highest : band.lowest));
    least[1] = build(builder, "Add", length, build_part_above(builder, band.lowest));
    Value *side = build(builder, "Max", least[0], least[1]);
    Value *sizes[2];
    sizes[0] = build_size_or_open(builder, height);
    sizes[1] = build_size_or_open(builder, width);
    Value *is_square = build_with_number(builder, "Less", build(builder, "Max", sizes[0], sizes[1]), 0);
    for (int i = 0; i < 2; i++)
        sizes[i] = build(builder, "Where", is_square, side, build(builder, "Max", sizes[i], least[i]));
    Layout layout = lay_out(builder, band, sizes[0], sizes[1]);
    return place_band(builder, &layout, build_lists(builder, band, diagonals), fill);
}

static Value *build_reach(Builder *builder, Value *count, Value *size) {
    count = build_size_from(builder, count);
    return build(builder, "Where", build_with_number(builder, "Less", count, 0), size, count);
}

Value *build_band_kept(Builder *builder, Value *matrices, Value *below, Value *above) {
    Value *height = build_dim(builder, matrices, -2);
    Value *width = build_dim(builder, matrices, -1);
    Value *columns = build_counting(builder, width);
    Value *offsets = build(builder, "Sub", columns, build_column_of_counts(builder, height));
    Value *lowest = build(builder, "Neg", build_reach(builder, below, height));
    Value *is_kept = build_is_within(builder, offsets, lowest, build_reach(builder, above, width));
    return build(builder, "Where", is_kept, matrices, build_scalar(builder, matrices->tensor.dtype, 0));
}
