#include "formats/tflite/sparse.h"

// A dimension of the tensor or of its blocks, in the order of storage.
typedef struct Level {
    int64_t size;
    int64_t stride;
    bool is_compressed;
    FlatArray segments;
    FlatArray indices;
} Level;

typedef struct Expansion {
    Level levels[2 * MAX_RANK];
    int level_count;
    size_t width;
    Bytes stored;
    char *dense;
} Expansion;

static FlatArray indices_of(FlatUnion member) {
    const TfliteIndices *table = member.table;
    return table && table->schema ? table->values : (FlatArray){0};
}

// `place` counts the entries of the level above.
static Error *expand(const Expansion *expansion, int depth, int64_t place, int64_t offset) {
    size_t width = expansion->width;
    if (depth == expansion->level_count) {
        REQUIRE((size_t)place < expansion->stored.size / width, "it stores fewer elements than it indexes");
        memcpy(expansion->dense + offset * width, expansion->stored.data + place * width, width);
        return NULL;
    }
    const Level *level = &expansion->levels[depth];
    if (!level->is_compressed) {
        for (int64_t i = 0; i < level->size; i++)
            TRY(expand(expansion, depth + 1, place * level->size + i, offset + i * level->stride));
        return NULL;
    }
    REQUIRE(place + 1 < level->segments.count, "it has too few segments");
    int64_t begin = flat_int(level->segments, place);
    int64_t end = flat_int(level->segments, place + 1);
    REQUIRE(begin >= 0 && begin <= end && end <= level->indices.count && end - begin <= level->size,
            "a segment lies outside its indices");
    for (int64_t i = begin; i < end; i++) {
        int64_t index = flat_int(level->indices, i);
        REQUIRE(index >= 0 && index < level->size, "an index lies outside its dimension");
        TRY(expand(expansion, depth + 1, i, offset + index * level->stride));
    }
    return NULL;
}

static Error *find_levels(const TfliteSparsity *sparsity, const Shape *shape, Expansion *expansion) {
    int rank = shape->rank;
    int count = expansion->level_count = sparsity->dim_metadata.count;
    REQUIRE(count == sparsity->traversal_order.count && count == rank + sparsity->block_map.count &&
                count <= 2 * rank,
            "it describes %d dimensions, which does not suit its rank and blocks", count);
    int64_t strides[MAX_RANK];
    shape_strides(shape, strides);
    Shape rest = *shape;
    unsigned seen = 0;
    // Blocks come first, since they divide the dimensions that they lie in.
    for (int depth = count - 1; depth >= 0; depth--) {
        int64_t which = flat_int(sparsity->traversal_order, depth);
        REQUIRE(which >= 0 && which < count && (which < rank) == (depth < rank) && !(seen >> which & 1),
                "its order of traversal is not valid");
        seen |= 1U << which;
        int64_t axis = which < rank ? which : flat_int(sparsity->block_map, which - rank);
        REQUIRE(axis >= 0 && axis < rank, "a block lies along no axis");
        const TfliteDimension *dimension = sparsity->dim_metadata.items[depth];
        int64_t size = which < rank ? rest.dims[axis] : dimension->dense_size;
        REQUIRE(size > 0 && rest.dims[axis] % size == 0, "its blocks do not divide its shape");
        expansion->levels[depth] =
            (Level){size, strides[axis], dimension->format != 0, indices_of(dimension->array_segments),
                    indices_of(dimension->array_indices)};
        rest.dims[axis] /= size;
        strides[axis] *= size;
    }
    return NULL;
}

Error *tflite_densify(const TfliteSparsity *sparsity, Bytes stored, const Tensor *dense) {
    if (!dtype_in(dense->dtype, DTYPES_WHOLE_BYTES))
        return error_unsupported("sparse %s is not supported", dtype_name(dense->dtype));
    if (tensor_count(dense) == 0)
        return NULL;
    Expansion expansion = {.width = dtype_size(dense->dtype), .stored = stored, .dense = dense->data};
    TRY(find_levels(sparsity, &dense->shape, &expansion));
    return expand(&expansion, 0, 0, 0);
}
