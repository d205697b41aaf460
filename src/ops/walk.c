#include "ops/walk.h"

static bool continues_last_axis(const Walk *walk, int operand_count, const int64_t *const *strides,
                                int axis) {
    int last = walk->outer_rank - 1;
    for (int operand = 0; operand < operand_count && last >= 0; operand++) {
        if (strides[operand][axis] != walk->strides[last][operand] * walk->extents[last])
            return false;
    }
    return last >= 0;
}

// Makes the innermost axis the row.
static void take_row(Walk *walk) {
    walk->length = walk->extents[0];
    memcpy(walk->steps, walk->strides[0], sizeof walk->steps);
    walk->outer_rank--;
    memmove(walk->extents, walk->extents + 1, walk->outer_rank * sizeof walk->extents[0]);
    memmove(walk->strides, walk->strides + 1, walk->outer_rank * sizeof walk->strides[0]);
}

Walk walk_strided(const Shape *shape, int operand_count, const int64_t *const *strides) {
    Walk walk = {.length = 1};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        if (continues_last_axis(&walk, operand_count, strides, axis)) {
            walk.extents[walk.outer_rank - 1] *= shape->dims[axis];
            continue;
        }
        walk.extents[walk.outer_rank] = shape->dims[axis];
        for (int operand = 0; operand < operand_count; operand++)
            walk.strides[walk.outer_rank][operand] = strides[operand][axis];
        walk.outer_rank++;
    }
    if (walk.outer_rank > 0)
        take_row(&walk);
    walk.rows_left = walk.length > 0 ? shape_count(shape) / walk.length : 0;
    return walk;
}

void broadcast_strides(const Shape *shape, int rank, int64_t out_strides[MAX_RANK]) {
    int64_t stride = 1;
    for (int back = 1; back <= rank; back++) {
        int64_t extent = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
        out_strides[rank - back] = extent == 1 ? 0 : stride;
        stride *= extent;
    }
}

Walk walk_broadcast(const Shape *shape, int operand_count, const Shape *const *operands) {
    int64_t strides[WALK_MAX_OPERANDS][MAX_RANK] = {{0}};
    const int64_t *rows[WALK_MAX_OPERANDS] = {0};
    for (int operand = 0; operand < operand_count; operand++) {
        broadcast_strides(operands[operand], shape->rank, strides[operand]);
        rows[operand] = strides[operand];
    }
    return walk_strided(shape, operand_count, rows);
}

void walk_next(Walk *walk) {
    walk->rows_left--;
    for (int axis = 0; axis < walk->outer_rank; axis++) {
        bool wraps = ++walk->position[axis] == walk->extents[axis];
        int64_t moves = wraps ? 1 - walk->extents[axis] : 1;
        for (int operand = 0; operand < WALK_MAX_OPERANDS; operand++)
            walk->offsets[operand] += moves * walk->strides[axis][operand];
        if (!wraps)
            return;
        walk->position[axis] = 0;
    }
}

// Two axes of a copy, with their strides in bytes.
typedef struct Plane {
    int64_t rows;
    int64_t columns;
    int64_t to_row;
    int64_t to_column;
    int64_t from_row;
    int64_t from_column;
} Plane;

// A tile's cache lines, on both sides, stay in the first-level cache until they are used up.
enum { TILE_ROWS = 64, TILE_COLUMNS = 16 };

// These are inlined with a constant size, so each memcpy is one move.
static inline void copy_run(uint8_t *to, const uint8_t *from, const Plane *plane, int64_t count,
                            int64_t size) {
    enum { GROUP = 8 }; // unrolled, with constant offsets on the dense side
    int64_t i = 0;
    for (; plane->to_column == size && i + GROUP <= count; i += GROUP) {
#pragma GCC unroll 8
        for (int member = 0; member < GROUP; member++)
            memcpy(to + (i + member) * size, from + (i + member) * plane->from_column, size);
    }
    for (; i < count; i++)
        memcpy(to + i * plane->to_column, from + i * plane->from_column, size);
}

static inline void copy_plane(uint8_t *restrict to, const uint8_t *restrict from, Plane plane, int64_t size) {
    int64_t width = plane.rows > 1 ? TILE_COLUMNS : plane.columns;
    for (int64_t top = 0; top < plane.rows; top += TILE_ROWS) {
        int64_t bottom = MIN(top + TILE_ROWS, plane.rows);
        for (int64_t left = 0; left < plane.columns; left += width) {
            for (int64_t row = top; row < bottom; row++)
                copy_run(to + row * plane.to_row + left * plane.to_column,
                         from + row * plane.from_row + left * plane.from_column, &plane,
                         MIN(width, plane.columns - left), size);
        }
    }
}

// The walk's row is the plane's columns. If the source is adjacent along another axis instead, that axis
// leaves the walk to become the plane's rows.
static Plane take_plane(Walk *walk, int64_t size) {
    Plane plane = {1, walk->length, .to_column = walk->steps[0] * size, .from_column = walk->steps[1] * size};
    for (int axis = 0; axis < walk->outer_rank && walk->steps[1] > 1 && walk->rows_left > 0; axis++) {
        if (walk->strides[axis][1] == 1) {
            plane.rows = walk->extents[axis];
            plane.to_row = walk->strides[axis][0] * size;
            plane.from_row = size;
            walk->extents[axis] = 1;
            walk->rows_left /= plane.rows;
            break;
        }
    }
    return plane;
}

void copy_strided(void *to, const int64_t *to_strides, const void *from, const int64_t *from_strides,
                  const Shape *shape, size_t element_size) {
    enum { LONG_FILL = 128 }; // from here on, doubling with memcpy beats a loop
    int64_t size = (int64_t)element_size;
    Walk walk = walk_strided(shape, 2, (const int64_t *[]){to_strides, from_strides});
    for (Plane plane = take_plane(&walk, size); walk.rows_left > 0; walk_next(&walk)) {
        uint8_t *to_corner = (uint8_t *)to + walk.offsets[0] * size;
        const uint8_t *from_corner = (const uint8_t *)from + walk.offsets[1] * size;
        if (walk.steps[0] == 1 && walk.steps[1] == 1)
            memcpy(to_corner, from_corner, walk.length * size);
        else if (walk.steps[0] == 1 && walk.steps[1] == 0 && walk.length >= LONG_FILL)
            fill_elements(to_corner, from_corner, size, walk.length);
        else if (size == 1)
            copy_plane(to_corner, from_corner, plane, 1);
        else if (size == 2)
            copy_plane(to_corner, from_corner, plane, 2);
        else if (size == 4)
            copy_plane(to_corner, from_corner, plane, 4);
        else if (size == 8)
            copy_plane(to_corner, from_corner, plane, 8);
        else
            copy_plane(to_corner, from_corner, plane, size);
    }
}

void repeat_bytes(void *data, size_t filled, size_t wanted) {
    enum { CACHED_BYTES = 16 << 10 };
    // The source doubles while it fits the first-level cache.
    for (size_t source = filled; filled < wanted; source = source < CACHED_BYTES ? filled : source) {
        size_t bytes = MIN(source, wanted - filled);
        memcpy((uint8_t *)data + filled, data, bytes);
        filled += bytes;
    }
}

void fill_elements(void *to, const void *element, size_t element_size, int64_t count) {
    if (!element || count == 0) {
        memset(to, 0, count * element_size);
        return;
    }
    memcpy(to, element, element_size);
    repeat_bytes(to, element_size, count * element_size);
}
