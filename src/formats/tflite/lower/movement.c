// Ops that give a tensor another shape, or cut, join, reorder, surround or repeat it.
#include "formats/formulas/arranging.h"
#include "formats/formulas/blocks.h"
#include "formats/formulas/slicing.h"
#include "formats/lowering/regions.h"
#include "formats/tflite/lower/families.h"
#include "formats/tflite/lower/pairs.h"

static Value *list_input(Lowering *lowering, int slot) {
    return build_index_list(lowering->builder, lowering_input(lowering, slot));
}

// ---- Shapes ----

// A shape input that is no list is a leftover of old converters, which also wrote a scalar's shape as [0].
static Value *find_new_shape(Lowering *lowering) {
    const Value *given = lowering_optional_input(lowering, 1);
    if (given && dtype_in(given->tensor.dtype, DTYPES_INDEX) &&
        (value_rank(given) == 1 || !lowering_has(lowering, "new_shape")))
        return list_input(lowering, 1);
    Ints sizes = node_ints(lowering->node, "new_shape");
    return build_ints(lowering->builder, sizes.count == 1 && sizes.items[0] == 0 ? (Ints){0} : sizes);
}

static Error *lower_reshape(Lowering *lowering) {
    Value *shape = pairs_extend(lowering, 0, find_new_shape(lowering), 2);
    return lower_to(lowering, build_reshaped(lowering->builder, lowering_input(lowering, 0), VALUES(shape)));
}

static Error *lower_squeeze(Lowering *lowering) {
    return lower_to(lowering,
                    build_squeezed(lowering->builder, lowering_input(lowering, 0),
                                   node_ints(lowering->node, "squeeze_dims"), holds_pairs(lowering, 0)));
}

static Error *lower_expand_dims(Lowering *lowering) {
    Value *axes = pairs_axes(lowering, 0, list_input(lowering, 1));
    return lower_to(lowering, build(lowering->builder, "Unsqueeze", lowering_input(lowering, 0), axes));
}

static Value *build_own_shape(Lowering *lowering) {
    return build_dims(lowering->builder, lowering_input(lowering, 0), 0,
                      holds_pairs(lowering, 0) ? -1 : MAX_RANK);
}

static Error *lower_shape(Lowering *lowering) {
    DType dtype = tflite_output_dtype(lowering, 0) == RABBET_INT64 ? RABBET_INT64 : RABBET_INT32;
    return lower_to(lowering, build_cast(lowering->builder, build_own_shape(lowering), dtype));
}

static Error *lower_rank(Lowering *lowering) {
    Builder *builder = lowering->builder;
    return lower_to(lowering,
                    build_cast(builder, build(builder, "Size", build_own_shape(lowering)), RABBET_INT32));
}

static Error *lower_broadcast_args(Lowering *lowering) {
    return lower_to(lowering, build_common_shape(lowering->builder, lowering_input(lowering, 0),
                                                 lowering_input(lowering, 1)));
}

// ---- Joining and cutting ----

static Error *lower_concatenation(Lowering *lowering) {
    int64_t axis = pairs_axis(lowering, 0, node_int(lowering->node, "axis"));
    return lower_to(lowering, build_joined(lowering->builder, axis, lowering_operands(lowering)));
}

static Error *lower_pack(Lowering *lowering) {
    for (int slot = 0; slot < lowering->inputs.count; slot++)
        REQUIRE(lowering->inputs.items[slot], "input %d is omitted", slot);
    int64_t axis = pairs_axis(lowering, 0, node_int(lowering->node, "axis"));
    return lower_to(lowering, build_pack(lowering->builder, lowering_operands(lowering), axis));
}

static Error *lower_unpack(Lowering *lowering) {
    build_unpack(lowering->builder, lowering_input(lowering, 0),
                 pairs_axis(lowering, 0, node_int(lowering->node, "axis")), lowering->node->output_count,
                 lowering->outputs);
    return NULL;
}

static Error *lower_split(Lowering *lowering) {
    build_split(lowering->builder, lowering_input(lowering, 1),
                pairs_axes(lowering, 1, list_input(lowering, 0)), NULL, lowering->node->output_count,
                lowering->outputs);
    return NULL;
}

static Error *lower_split_by_sizes(Lowering *lowering) {
    build_split(lowering->builder, lowering_input(lowering, 0),
                pairs_axes(lowering, 0, list_input(lowering, 2)), lowering_input(lowering, 1),
                lowering->node->output_count, lowering->outputs);
    return NULL;
}

static Error *lower_slice(Lowering *lowering) {
    return lower_to(lowering, build_sized_slice(lowering->builder, lowering_input(lowering, 0),
                                                lowering_input(lowering, 1), lowering_input(lowering, 2)));
}

static Error *lower_strided_slice(Lowering *lowering) {
    const Node *node = lowering->node;
    StridedSlice slice = {
        .begin = lowering_input(lowering, 1),
        .end = lowering_input(lowering, 2),
        .strides = lowering_input(lowering, 3),
        .begin_mask = node_int(node, "begin_mask"),
        .end_mask = node_int(node, "end_mask"),
        .ellipsis_mask = node_int(node, "ellipsis_mask"),
        .new_axis_mask = node_int(node, "new_axis_mask"),
        .shrink_axis_mask = node_int(node, "shrink_axis_mask"),
        .masks_shrunk_axes = true,
        .ends_are_offsets = node_int(node, "offset") != 0,
        .inner_rank = holds_pairs(lowering, 0),
    };
    return lower_to(lowering, build_strided_slice(lowering->builder, lowering_input(lowering, 0), &slice));
}

// ---- Reordering ----

static Error *lower_transpose(Lowering *lowering) {
    Value *order = pairs_extend(lowering, 0, pairs_axes(lowering, 0, list_input(lowering, 1)), -1);
    return lower_to(lowering, build_reordered(lowering->builder, lowering_input(lowering, 0), order));
}

static Error *lower_reverse(Lowering *lowering) {
    Value *axes = pairs_axes(lowering, 0, list_input(lowering, 1));
    return lower_to(lowering, build_reversed(lowering->builder, lowering_input(lowering, 0), axes));
}

static Error *lower_reverse_sequence(Lowering *lowering) {
    return lower_to(lowering,
                    build_reversed_sequences(lowering->builder, lowering_input(lowering, 0),
                                             lowering_input(lowering, 1), node_int(lowering->node, "seq_dim"),
                                             node_int(lowering->node, "batch_dim")));
}

static Error *lower_depth_blocks(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    int64_t side = node_int(lowering->node, "block_size");
    TRY(require_rank(x, 4, "the input"));
    return lower_to(lowering, node_is(lowering->node, "SPACE_TO_DEPTH")
                                  ? build_space_to_depth(lowering->builder, x, side)
                                  : build_depth_to_space(lowering->builder, x, side));
}

static Error *lower_batch_blocks(Lowering *lowering) {
    Value *x = lowering_input(lowering, 0);
    Value *block = lowering_input(lowering, 1);
    Value *margins = lowering_input(lowering, 2);
    return lower_to(lowering, node_is(lowering->node, "SPACE_TO_BATCH_ND")
                                  ? build_space_to_batch(lowering->builder, x, block, margins)
                                  : build_batch_to_space(lowering->builder, x, block, margins));
}

// ---- Surrounding and repeating ----

static Error *lower_pad(Lowering *lowering) {
    return lower_to(lowering,
                    build_constant_border(lowering->builder, lowering_input(lowering, 0),
                                          lowering_input(lowering, 1), lowering_optional_input(lowering, 2)));
}

static Error *lower_mirror_pad(Lowering *lowering) {
    enum { REFLECT, SYMMETRIC };
    return lower_to(lowering, build_mirror_border(lowering->builder, lowering_input(lowering, 0),
                                                  lowering_input(lowering, 1),
                                                  node_int(lowering->node, "mode") == SYMMETRIC));
}

static Error *lower_dilate(Lowering *lowering) {
    return lower_to(lowering, build_spread(lowering->builder, lowering_input(lowering, 0),
                                           lowering_input(lowering, 1), lowering_input(lowering, 2)));
}

// Tile or Expand, for both of which 1 leaves an axis as it is.
static Error *lower_repeat(Lowering *lowering) {
    Value *sizes = pairs_extend(lowering, 0, list_input(lowering, 1), 1);
    return lower_to(lowering,
                    build(lowering->builder, tflite_core_op(lowering), lowering_input(lowering, 0), sizes));
}

static Error *lower_fill(Lowering *lowering) {
    Value *shape = pairs_extend(lowering, 1, list_input(lowering, 0), 2);
    return lower_to(lowering, build(lowering->builder, "Expand", lowering_input(lowering, 1), shape));
}

// The reader has made the weights dense.
static Error *lower_densify(Lowering *lowering) {
    return lower_to(lowering, lowering_input(lowering, 0));
}

static const TfliteRule rules[] = {
    {"BATCH_TO_SPACE_ND", lower_batch_blocks, .operands = ON_COPIES},
    {"BROADCAST_ARGS", lower_broadcast_args, .operands = AS_STORED},
    {"BROADCAST_TO", lower_repeat, "Expand", ON_COPIES, .takes_complex = true},
    {"CONCATENATION", lower_concatenation, .operands = ON_REALS, .takes_complex = true},
    {"DENSIFY", lower_densify, .operands = AS_STORED},
    {"DEPTH_TO_SPACE", lower_depth_blocks, .operands = ON_COPIES},
    {"DILATE", lower_dilate, .operands = ON_COPIES},
    {"EXPAND_DIMS", lower_expand_dims, .operands = ON_COPIES, .takes_complex = true},
    {"FILL", lower_fill, .operands = AS_STORED, .takes_complex = true},
    {"MIRROR_PAD", lower_mirror_pad, .operands = ON_COPIES},
    {"PACK", lower_pack, .operands = ON_COPIES, .takes_complex = true},
    {"PAD", lower_pad, .operands = ON_COPIES},
    {"PADV2", lower_pad, .operands = ON_COPIES},
    {"RANGE", NULL, "Range", AS_STORED},
    {"RANK", lower_rank, .operands = AS_STORED, .takes_complex = true},
    {"RESHAPE", lower_reshape, .operands = ON_COPIES, .takes_complex = true},
    {"REVERSE_SEQUENCE", lower_reverse_sequence, .operands = ON_COPIES},
    {"REVERSE_V2", lower_reverse, .operands = ON_COPIES, .takes_complex = true},
    {"SHAPE", lower_shape, .operands = AS_STORED, .takes_complex = true},
    {"SLICE", lower_slice, .operands = ON_COPIES, .takes_complex = true},
    {"SPACE_TO_BATCH_ND", lower_batch_blocks, .operands = ON_COPIES},
    {"SPACE_TO_DEPTH", lower_depth_blocks, .operands = ON_COPIES},
    {"SPLIT", lower_split, .operands = ON_COPIES, .takes_complex = true},
    {"SPLIT_V", lower_split_by_sizes, .operands = ON_COPIES, .takes_complex = true},
    {"SQUEEZE", lower_squeeze, .operands = ON_COPIES, .takes_complex = true},
    {"STRIDED_SLICE", lower_strided_slice, .operands = ON_COPIES, .takes_complex = true},
    {"TILE", lower_repeat, "Tile", ON_COPIES, .takes_complex = true},
    {"TRANSPOSE", lower_transpose, .operands = ON_COPIES, .takes_complex = true},
    {"UNPACK", lower_unpack, .operands = ON_COPIES, .takes_complex = true},
};

const TfliteFamily tflite_movement_lowerings = {"", rules, COUNT_OF(rules)};
