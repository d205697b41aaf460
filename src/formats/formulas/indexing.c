#include "formats/formulas/indexing.h"

#include <inttypes.h>

#include "formats/formulas/arranging.h"

static Value *build_indices(Builder *builder, Value *indices) {
    DType dtype = indices->tensor.dtype;
    if (!dtype_in(dtype, DTYPES_INTEGER))
        return builder_fail(builder,
                            error_invalid("indices must be integers, but are %s", dtype_name(dtype)));
    return dtype_in(dtype, DTYPES_INDEX) ? indices : build_cast(builder, indices, RABBET_INT64);
}

// GatherND is specified for int64 alone.
static Value *build_tuples(Builder *builder, Value *indices) {
    return build_cast(builder, build_indices(builder, indices), RABBET_INT64);
}

Value *build_batched_gather(Builder *builder, Value *x, Value *indices, int64_t axis, int64_t batch_rank) {
    if (batch_rank < 0)
        batch_rank += known_rank(builder, indices);
    if (batch_rank == 0)
        return build_taken(builder, x, axis, build_indices(builder, indices));
    int from = known_axis(builder, axis, known_rank(builder, x));
    int index_rank = known_rank(builder, indices);
    if (batch_rank < 0 || batch_rank > MIN(from, index_rank))
        return builder_fail(builder, error_invalid("there cannot be %" PRId64 " batch axes with axis %d and "
                                                   "indices of %d axes",
                                                   batch_rank, from, index_rank));
    int batch = (int)batch_rank;
    Value *picked = build_with(builder, "GatherND", ATTRIBUTES(int_attribute("batch_dims", batch)),
                               build_axis_moved(builder, x, from, batch),
                               build_unsqueezed(builder, build_tuples(builder, indices), -1));
    // The axes that the gathered one passed go back in front of those of the indices.
    for (int passed = 0; passed < from - batch; passed++)
        picked = build_axis_moved(builder, picked, index_rank + passed, batch + passed);
    return picked;
}

// The axis becomes the middle one of three.
Value *build_gather_along(Builder *builder, Value *x, Value *indices, Value *axis) {
    Value *shape = build(builder, "Shape", x);
    Value *before = build_stretch(builder, shape, 0, NULL, axis);
    Value *after =
        build_stretch(builder, build_stretch(builder, shape, 0, axis, NULL), 0, build_size(builder, 1), NULL);
    Value *outer = build(builder, "ReduceProd", before);
    Value *inner = build(builder, "ReduceProd", after);
    Value *lines = build_reshaped(builder, x, VALUES(outer, build(builder, "Gather", shape, axis), inner));
    Value *picked =
        build_taken(builder, lines, 1, build_index_list(builder, build_indices(builder, indices)));
    return build_reshaped(builder, picked, VALUES(before, build(builder, "Shape", indices), after));
}

Value *build_gather_tuples(Builder *builder, Value *x, Value *tuples) {
    return build(builder, "GatherND", x, build_tuples(builder, tuples));
}

Value *build_scatter_tuples(Builder *builder, Value *x, Value *tuples, Value *updates,
                            const char *reduction) {
    return build_with(builder, "ScatterND", ATTRIBUTES(string_attribute("reduction", reduction)), x,
                      build_tuples(builder, tuples), updates);
}

Value *build_sparse_to_dense(Builder *builder, Value *indices, Value *shape, Value *values, Value *fill) {
    if (known_rank(builder, indices) < 2)
        indices = build_unsqueezed(builder, build_index_list(builder, indices), 1);
    Value *dense = build(builder, "Expand", build_lone(builder, fill), build_index_list(builder, shape));
    values = build(builder, "Expand", values, build_dim(builder, indices, 0));
    return build_scatter_tuples(builder, dense, indices, values, "none");
}

Value *build_one_hot(Builder *builder, Value *indices, Value *depth, Value *on, Value *off, int64_t axis) {
    indices = build_indices(builder, indices);
    depth = build_lone(builder, depth);
    // OneHot would count a negative index from the end.
    indices = build(builder, "Where", build_with_number(builder, "Less", indices, 0),
                    build_cast(builder, depth, indices->tensor.dtype), indices);
    Value *values = build_pack(builder, VALUES(build_lone(builder, off), build_lone(builder, on)), 0);
    return build_with(builder, "OneHot", ATTRIBUTES(int_attribute("axis", axis)), indices, depth, values);
}

Value *build_updated_block(Builder *builder, Value *x, Value *block, Value *starts) {
    int rank = known_rank(builder, x);
    if (known_rank(builder, block) != rank)
        return builder_fail(builder, error_invalid("the update %s does not fit %s",
                                                   shape_text(value_shape(block)).text,
                                                   shape_text(value_shape(x)).text));
    // The last axes, where the block is whole, need no indices.
    while (rank > 0 && dim_same(value_shape(x)->dims[rank - 1], value_shape(block)->dims[rank - 1]))
        rank--;
    if (rank == 0)
        return block;
    starts = build_index_list(builder, starts);
    Value *grid = build_dims(builder, block, 0, rank);
    Value *coordinates[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        Value *size = build_dim(builder, block, axis);
        Value *start = build(builder, "Min", build_member(builder, starts, axis),
                             build(builder, "Sub", build_dim(builder, x, axis), size));
        Value *line =
            build(builder, "Add", build_counting(builder, size), build_with_number(builder, "Max", start, 0));
        coordinates[axis] =
            build(builder, "Expand", build_with_trailing_axes(builder, line, rank - 1 - axis), grid);
    }
    return build_scatter_tuples(builder, x, build_pack(builder, (ValueList){coordinates, rank}, -1), block,
                                "none");
}
