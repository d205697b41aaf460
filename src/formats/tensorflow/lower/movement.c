// Ops that cut, join, reorder, surround or repeat a tensor.
#include <inttypes.h>

#include "formats/formulas/arranging.h"
#include "formats/formulas/blocks.h"
#include "formats/formulas/slicing.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/operands.h"

// ---- Joining and cutting ----

static ValueList inputs_between(Lowering *lowering, int begin, int end) {
    int count = MAX(end - begin, 1);
    Value **inputs = ARENA_ARRAY(lowering->scratch, Value *, count);
    for (int i = 0; i < count; i++)
        inputs[i] = lowering_input(lowering, begin + i);
    return (ValueList){inputs, count};
}

// The axis comes first in Concat, and last in ConcatV2.
static Error *lower_concat(Lowering *lowering) {
    int first = node_is(lowering->node, "Concat");
    ValueList parts = inputs_between(lowering, first, lowering->inputs.count - 1 + first);
    return lower_to(lowering, build_joined_along(lowering->builder, parts,
                                                 axes_input(lowering, first ? 0 : parts.count)));
}

static Error *lower_pack(Lowering *lowering) {
    ValueList parts = inputs_between(lowering, 0, lowering->inputs.count);
    return lower_to(lowering, build_pack(lowering->builder, parts, axis_attribute(lowering)));
}

// A node has only the outputs that are read, so an attribute tells how many parts there are.
static Error *take_part_count(Lowering *lowering, const char *attribute, int *out_count) {
    enum { MOST_PARTS = 1 << 16 };
    int64_t count = lowering_take_int(lowering, attribute, 0);
    REQUIRE(count > 0, "%s must be positive, but is %" PRId64, attribute, count);
    if (count > MOST_PARTS)
        return error_unsupported("%s can be at most %d, but is %" PRId64, attribute, MOST_PARTS, count);
    *out_count = (int)count;
    return NULL;
}

static Error *lower_unpack(Lowering *lowering) {
    int count = 0;
    TRY(take_part_count(lowering, "num", &count));
    Value **parts = ARENA_ARRAY(lowering->scratch, Value *, count);
    build_unpack(lowering->builder, lowering_input(lowering, 0), axis_attribute(lowering), count, parts);
    lowering_set_outputs(lowering, (ValueList){parts, count});
    return NULL;
}

static Error *lower_split(Lowering *lowering) {
    int count = 0;
    TRY(take_part_count(lowering, "num_split", &count));
    bool has_sizes = node_is(lowering->node, "SplitV");
    Value *axis = axes_input(lowering, has_sizes ? 2 : 0);
    Value **parts = ARENA_ARRAY(lowering->scratch, Value *, count);
    build_split(lowering->builder, lowering_input(lowering, has_sizes ? 0 : 1), axis,
                has_sizes ? lowering_input(lowering, 1) : NULL, count, parts);
    lowering_set_outputs(lowering, (ValueList){parts, count});
    return NULL;
}

// A list with an entry for each axis of the first input, whose rank tells the length where that is open.
static Value *fitted_to_rank(Lowering *lowering, Value *list) {
    int rank = value_rank(lowering_input(lowering, 0)) - tensorflow_is_complex(lowering);
    if (rank < 0 || dim_is_known(tensor_count(&list->tensor)))
        return list;
    return build_reshaped(lowering->builder, list, VALUES(build_size(lowering->builder, rank)));
}

static Error *lower_slice(Lowering *lowering) {
    Value *begin = list_input(lowering, 1);
    Value *sizes = fitted_to_rank(lowering, list_input(lowering, 2));
    return lower_to(lowering,
                    build_sized_slice(lowering->builder, lowering_input(lowering, 0), begin, sizes));
}

static Error *lower_strided_slice(Lowering *lowering) {
    StridedSlice slice = {.inner_rank = tensorflow_is_complex(lowering)};
    slice.begin = lowering_input(lowering, 1);
    slice.end = lowering_input(lowering, 2);
    slice.strides = lowering_input(lowering, 3);
    slice.begin_mask = lowering_take_int(lowering, "begin_mask", 0);
    slice.end_mask = lowering_take_int(lowering, "end_mask", 0);
    slice.ellipsis_mask = lowering_take_int(lowering, "ellipsis_mask", 0);
    slice.new_axis_mask = lowering_take_int(lowering, "new_axis_mask", 0);
    slice.shrink_axis_mask = lowering_take_int(lowering, "shrink_axis_mask", 0);
    return lower_to(lowering, build_strided_slice(lowering->builder, lowering_input(lowering, 0), &slice));
}

// ---- Reordering ----

static Error *lower_transpose(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    if (node_is(lowering->node, "ConjugateTranspose") && tensorflow_is_complex(lowering))
        x = build_conjugate(lowering->builder, x);
    Value *order = fitted_to_rank(lowering, axes_input(lowering, 1));
    return lower_to(lowering, build_reordered(lowering->builder, x, with_pairs_entry(lowering, order, -1)));
}

static Error *lower_reverse(Lowering *lowering) {
    return lower_to(lowering,
                    build_reversed(lowering->builder, lowering_input(lowering, 0), axes_input(lowering, 1)));
}

// The first version has a flag for each axis.
static Error *lower_flagged_reverse(Lowering *lowering) {
    Value *axes = build(lowering->builder, "NonZero", lowering_input(lowering, 1));
    return lower_to(lowering, build_reversed(lowering->builder, lowering_input(lowering, 0), axes));
}

static Error *lower_reverse_sequence(Lowering *lowering) {
    REQUIRE(lowering_has(lowering, "seq_dim"), "it lacks the attribute seq_dim");
    int64_t time_axis = lowering_take_int(lowering, "seq_dim", 0);
    int64_t batch_axis = lowering_take_int(lowering, "batch_dim", 0);
    Value *x = lowering_input(lowering, 0);
    return lower_to(lowering, build_reversed_sequences(lowering->builder, x, lowering_input(lowering, 1),
                                                       time_axis, batch_axis));
}

static Error *lower_roll(Lowering *lowering) {
    Value *shifts = list_input(lowering, 1);
    return lower_to(lowering, build_rolled(lowering->builder, lowering_input(lowering, 0), shifts,
                                           axes_input(lowering, 2)));
}

static Error *lower_depth_blocks(Lowering *lowering) {
    Builder *builder = lowering->builder;
    const char *layout = lowering_take_string(lowering, "data_format", "NHWC");
    bool channels_first = text_equal(layout, "NCHW");
    if (!channels_first && !text_equal(layout, "NHWC"))
        return error_unsupported("the layout must be NHWC or NCHW, but is '%s'", layout);
    Value *x = lowering_input(lowering, 0);
    TRY(require_rank(x, 4, "the input"));
    int64_t side = lowering_take_int(lowering, "block_size", 0);
    x = channels_first ? build_permuted(builder, x, INTS(0, 2, 3, 1)) : x;
    x = node_is(lowering->node, "SpaceToDepth") ? build_space_to_depth(builder, x, side)
                                                : build_depth_to_space(builder, x, side);
    return lower_to(lowering, channels_first ? build_permuted(builder, x, INTS(0, 3, 1, 2)) : x);
}

// The first versions have square blocks, whose side is an attribute.
static Error *lower_batch_blocks(Lowering *lowering,
                                 Value *(*formula)(Builder *, Value *, Value *, Value *)) {
    bool is_square = lowering_has(lowering, "block_size");
    int64_t side = lowering_take_int(lowering, "block_size", 0);
    Value *block = is_square ? build_ints(lowering->builder, INTS(side, side)) : lowering_input(lowering, 1);
    Value *margins = lowering_input(lowering, is_square ? 1 : 2);
    return lower_to(lowering, formula(lowering->builder, lowering_input(lowering, 0), block, margins));
}

static Error *lower_space_to_batch(Lowering *lowering) {
    return lower_batch_blocks(lowering, build_space_to_batch);
}

static Error *lower_batch_to_space(Lowering *lowering) {
    return lower_batch_blocks(lowering, build_batch_to_space);
}

// ---- Surrounding and repeating ----

static Value *paddings_input(Lowering *lowering) {
    Builder *builder = lowering->builder;
    Value *rows = lowering_input(lowering, 1);
    return tensorflow_is_complex(lowering)
               ? build(builder, "Pad", rows, build_ints(builder, INTS(0, 0, 1, 0)))
               : rows;
}

static Error *lower_pad(Lowering *lowering) {
    return lower_to(lowering,
                    build_constant_border(lowering->builder, lowering_input(lowering, 0),
                                          paddings_input(lowering), lowering_optional_input(lowering, 2)));
}

static Error *lower_mirror_pad(Lowering *lowering) {
    const char *mode = lowering_take_string(lowering, "mode", "");
    bool repeats_edge = text_equal(mode, "SYMMETRIC");
    REQUIRE(repeats_edge || text_equal(mode, "REFLECT"), "the mode must be REFLECT or SYMMETRIC, but is '%s'",
            mode);
    return lower_to(lowering, build_mirror_border(lowering->builder, lowering_input(lowering, 0),
                                                  paddings_input(lowering), repeats_edge));
}

// Tile or Expand, for both of which 1 leaves an axis as it is.
static Error *lower_repeat(Lowering *lowering) {
    Value *sizes = with_pairs_entry(lowering, list_input(lowering, 1), 1);
    return lower_to(
        lowering, build(lowering->builder, tensorflow_core_op(lowering), lowering_input(lowering, 0), sizes));
}

static const TensorflowRule rules[] = {
    {"BatchToSpace", lower_batch_to_space},
    {"BatchToSpaceND", lower_batch_to_space},
    {"BroadcastTo", lower_repeat, "Expand", .takes_complex = true},
    {"Concat", lower_concat, .takes_complex = true},
    {"ConcatV2", lower_concat, .takes_complex = true},
    {"ConjugateTranspose", lower_transpose, .takes_complex = true},
    {"DepthToSpace", lower_depth_blocks},
    {"MirrorPad", lower_mirror_pad, .takes_complex = true},
    {"Pack", lower_pack, .takes_complex = true},
    {"Pad", lower_pad, .takes_complex = true},
    {"PadV2", lower_pad},
    {"Reverse", lower_flagged_reverse, .takes_complex = true},
    {"ReverseSequence", lower_reverse_sequence, .takes_complex = true},
    {"ReverseV2", lower_reverse, .takes_complex = true},
    {"Roll", lower_roll, .takes_complex = true},
    {"Slice", lower_slice, .takes_complex = true},
    {"SpaceToBatch", lower_space_to_batch},
    {"SpaceToBatchND", lower_space_to_batch},
    {"SpaceToDepth", lower_depth_blocks},
    {"Split", lower_split, .takes_complex = true},
    {"SplitV", lower_split, .takes_complex = true},
    {"StridedSlice", lower_strided_slice, .takes_complex = true},
    {"Tile", lower_repeat, "Tile", .takes_complex = true},
    {"Transpose", lower_transpose, .takes_complex = true},
    {"Unpack", lower_unpack, .takes_complex = true},
};

const TensorflowFamily tensorflow_movement_lowerings = {rules, COUNT_OF(rules)};
