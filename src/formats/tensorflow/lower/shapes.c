// Ops that tell or change a shape, work on lists of sizes and axes, or make a tensor of some shape.
#include "formats/formulas/arranging.h"
#include "formats/formulas/elementwise.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

// ---- Telling and changing shapes ----

static Value *build_own_shape(Lowering *lowering, int slot) {
    return build_dims(lowering->builder, lowering_input(lowering, slot), 0,
                      tensorflow_is_complex(lowering) ? -1 : MAX_RANK);
}

static Error *lower_shapes(Lowering *lowering) {
    for (int port = 0; port < lowering->output_count; port++)
        lowering->outputs[port] = as_index_type(lowering, build_own_shape(lowering, port), "out_type");
    return NULL;
}

static Error *lower_size(Lowering *lowering) {
    Value *size = build(lowering->builder, "Size", lowering_input(lowering, 0));
    if (tensorflow_is_complex(lowering))
        size = build_with_number(lowering->builder, "Div", size, 2);
    return lower_to(lowering, as_index_type(lowering, size, "out_type"));
}

static Error *lower_rank(Lowering *lowering) {
    Value *rank = build(lowering->builder, "Size", build_own_shape(lowering, 0));
    return lower_to(lowering, build_cast(lowering->builder, rank, RABBET_INT32));
}

static Error *lower_reshape(Lowering *lowering) {
    return lower_to(lowering, build_reshaped(lowering->builder, lowering_input(lowering, 0),
                                             VALUES(shape_input(lowering, 1))));
}

static Error *lower_squeeze(Lowering *lowering) {
    Ints axes = node_ints(lowering->node, "squeeze_dims");
    return lower_to(lowering, build_squeezed(lowering->builder, lowering_input(lowering, 0), axes,
                                             tensorflow_is_complex(lowering)));
}

static Error *lower_expand_dims(Lowering *lowering) {
    return lower_to(lowering, build(lowering->builder, "Unsqueeze", lowering_input(lowering, 0),
                                    axes_input(lowering, 1)));
}

// ---- Lists of sizes and axes ----

static Error *lower_broadcast_args(Lowering *lowering) {
    Value *one = lowering_input(lowering, 0);
    return lower_to(lowering, build_common_shape(lowering->builder, one, lowering_input(lowering, 1)));
}

static Error *lower_concat_offsets(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *offsets = build_filled_like(builder, lowering_input(lowering, 1), 0);
    Value *axis = list_input(lowering, 0);
    for (int port = 0; port < lowering->output_count; port++) {
        lowering->outputs[port] = offsets;
        Value *size = build(builder, "Gather", lowering_input(lowering, port + 1), axis);
        offsets = build_with(builder, "ScatterElements", ATTRIBUTES(string_attribute("reduction", "add")),
                             offsets, axis, size);
    }
    return NULL;
}

static Error *lower_invert_permutation(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *order = lowering_input(lowering, 0);
    TRY(require_rank(order, 1, "the permutation"));
    Value *places =
        build_cast(builder, build_counting(builder, build_dim(builder, order, 0)), order->tensor.dtype);
    return lower_to(lowering, build(builder, "ScatterElements", order, order, places));
}

// Where each letter of one layout is in the other, leaving out those that are `skipped`.
static Value *build_letter_places(Builder *builder, const char *letters, const char *layout,
                                  const char *skipped) {
    int64_t places[MAX_RANK];
    int count = 0;
    for (const char *letter = letters; *letter; letter++) {
        if (strchr(skipped, *letter))
            continue;
        places[count] = 0;
        for (const char *other = layout; *other != *letter; other++)
            places[count] += !strchr(skipped, *other);
        count++;
    }
    return build_ints(builder, (Ints){places, count});
}

static Error *take_layouts(Lowering *lowering, const char **out_from, const char **out_to) {
    const char *from = *out_from = lowering_take_string(lowering, "src_format", "NHWC");
    const char *to = *out_to = lowering_take_string(lowering, "dst_format", "NCHW");
    size_t length = strlen(from);
    REQUIRE(length <= MAX_RANK && strlen(to) == length && strspn(from, to) == length &&
                strspn(to, from) == length,
            "the layouts must be orders of the same axes, but are '%s' and '%s'", from, to);
    return NULL;
}

static Error *lower_layout_axes(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const char *from = NULL;
    const char *to = NULL;
    TRY(take_layouts(lowering, &from, &to));
    Value *axes = lowering_input(lowering, 0);
    Value *table = build_cast(builder, build_letter_places(builder, from, to, ""), axes->tensor.dtype);
    return lower_to(lowering, build(builder, "Gather", table, axes));
}

// A shorter list is for the spatial axes alone.
static Error *lower_layout_list(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const char *from = NULL;
    const char *to = NULL;
    TRY(take_layouts(lowering, &from, &to));
    Value *list = lowering_input(lowering, 0);
    Value *whole = build_letter_places(builder, to, from, "");
    Value *orders = build_joined(builder, 0, VALUES(whole, build_letter_places(builder, to, from, "NC")));
    Value *rank = build(builder, "Shape", whole);
    Value *length = build_dim(builder, list, 0);
    Value *start = build(builder, "Where", build(builder, "Less", length, rank), rank, build_int(builder, 0));
    Value *order =
        build(builder, "Gather", orders, build(builder, "Add", build_counting(builder, length), start));
    return lower_to(lowering, build(builder, "Gather", list, order));
}

// ---- Making tensors ----

static Error *lower_fill(Lowering *lowering) {
    return lower_to(
        lowering, build(lowering->builder, "Expand", lowering_input(lowering, 1), shape_input(lowering, 0)));
}

static Error *lower_empty(Lowering *lowering) {
    Builder *builder = lowering->builder;
    DType dtype = tensorflow_type_attribute(lowering, "dtype", RABBET_UNDEFINED);
    Value *zero = build_complex_cast(builder, build_int(builder, 0), false, dtype);
    return lower_to(lowering, build(builder, "Expand", zero, shape_input(lowering, 0)));
}

static Error *lower_zeros_like(Lowering *lowering) {
    return lower_to(lowering, build_filled_like(lowering->builder, lowering_input(lowering, 0), 0));
}

static Error *lower_ones_like(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *like = lowering_input(lowering, 0);
    Value *one = tensorflow_is_complex(lowering) ? build_ints(builder, INTS(1, 0)) : build_int(builder, 1);
    one = build_cast(builder, one, like->tensor.dtype);
    return lower_to(lowering, build(builder, "Expand", one, build(builder, "Shape", like)));
}

static Error *lower_range(Lowering *lowering) {
    Builder *builder = lowering->builder;
    DType dtype = lowering_input(lowering, 0)->tensor.dtype;
    Value *bounds[3];
    for (int slot = 0; slot < COUNT_OF(bounds); slot++) {
        Value *bound = build_lone(builder, lowering_input(lowering, slot));
        bounds[slot] = dtype_in(dtype, DTYPES_UNSIGNED) ? build_cast(builder, bound, RABBET_INT64) : bound;
    }
    return lower_to(lowering,
                    build_cast(builder, build(builder, "Range", bounds[0], bounds[1], bounds[2]), dtype));
}

// The last number is exactly the stop, unless it is also the first.
static Error *lower_linspace(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *start = lowering_input(lowering, 0);
    Value *stop = lowering_input(lowering, 1);
    Value *count = list_input(lowering, 2);
    DType dtype = start->tensor.dtype;
    Value *gaps = build_with_number(builder, "Max", build_with_number(builder, "Sub", count, 1), 1);
    Value *span = build(builder, "Sub", stop, start);
    Value *step = build(builder, "Div", span, build_cast(builder, gaps, dtype));
    Value *places = build_counting(builder, count);
    Value *numbers =
        build(builder, "Add", start, build(builder, "Mul", step, build_cast(builder, places, dtype)));
    return lower_to(lowering, build(builder, "Where", build(builder, "Equal", places, gaps), stop, numbers));
}

static const TensorflowRule rules[] = {
    {"BroadcastArgs", lower_broadcast_args},
    {"ConcatOffset", lower_concat_offsets},
    {"DataFormatDimMap", lower_layout_axes},
    {"DataFormatVecPermute", lower_layout_list},
    {"Empty", lower_empty, .takes_complex = true},
    {"ExpandDims", lower_expand_dims, .takes_complex = true},
    {"Fill", lower_fill, .takes_complex = true},
    {"InvertPermutation", lower_invert_permutation},
    {"LinSpace", lower_linspace},
    {"OnesLike", lower_ones_like, .takes_complex = true},
    {"Range", lower_range},
    {"Rank", lower_rank, .takes_complex = true},
    {"Reshape", lower_reshape, .takes_complex = true},
    {"Shape", lower_shapes, .takes_complex = true},
    {"ShapeN", lower_shapes, .takes_complex = true},
    {"Size", lower_size, .takes_complex = true},
    {"Squeeze", lower_squeeze, .takes_complex = true},
    {"ZerosLike", lower_zeros_like, .takes_complex = true},
};

const TensorflowFamily tensorflow_shape_lowerings = {rules, COUNT_OF(rules)};
