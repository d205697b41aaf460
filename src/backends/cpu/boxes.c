#include "backends/cpu/boxes.h"

#include "ops/walk.h"

enum { FROM, TO, WORD = 4 };

typedef enum Method { BY_ROWS, BY_BYTES, BY_FILLING, BY_TRANSPOSING, BY_COLOURS, BY_ELEMENTS } Method;

// Two of its axes make a plane, which one call copies. Strides and offsets count elements.
typedef struct Box {
    const char *from;
    char *to;
    int64_t offsets[2];
    int64_t size; // of an element
    Method method;
    Axis rows;
    Axis columns;
    Axes planes;
    bool is_cut_by_columns;
} Box;

BoxSide box_side(const Planner *planner, const Value *value) {
    BoxSide side = {value};
    shape_strides(plan_shape(planner, value), side.strides);
    return side;
}

Boxes *boxes_create(Planner *planner) {
    Boxes *boxes = ARENA_NEW(planner->arena, Boxes);
    boxes->kernels = planner->kernels;
    return boxes;
}

static Axes merge_sides(const Shape *shape, const BoxSide *from, const BoxSide *to) {
    int64_t strides[2][MAX_RANK];
    memcpy(strides[FROM], from->strides, sizeof strides[FROM]);
    memcpy(strides[TO], to->strides, sizeof strides[TO]);
    return axes_merge(shape, 2, strides);
}

static bool is_adjacent(const Axis *axis) {
    return axis->strides[FROM] == 1 && axis->strides[TO] == 1;
}

// The columns are adjacent in the source if any axis is.
static void choose_plane(Box *box) {
    Axis inner = axes_take(&box->planes, 0);
    bool may_transpose = inner.strides[TO] == 1 && inner.strides[FROM] > 1;
    for (int i = 0; may_transpose && i < box->planes.count; i++) {
        const Axis *axis = &box->planes.items[i];
        bool makes_pixels = box->size == 1 && inner.extent == COLOURS && axis->strides[TO] == COLOURS;
        if (axis->strides[FROM] == 1 && (box->size == WORD || makes_pixels)) {
            box->method = makes_pixels ? BY_COLOURS : BY_TRANSPOSING;
            box->rows = inner;
            box->columns = axes_take(&box->planes, i);
            box->is_cut_by_columns = makes_pixels || box->columns.extent > box->rows.extent;
            return;
        }
    }
    box->method = is_adjacent(&inner) && box->size % WORD == 0 ? BY_ROWS : BY_ELEMENTS;
    if (box->method == BY_ELEMENTS && is_adjacent(&inner) && inner.extent >= WORD)
        box->method = BY_BYTES;
    if (box->size == WORD && inner.strides[FROM] == 0 && inner.strides[TO] == 1)
        box->method = BY_FILLING;
    box->columns = inner;
    box->rows = axes_take(&box->planes, 0);
    box->is_cut_by_columns = box->rows.extent == 1;
}

void boxes_add(Planner *planner, Boxes *boxes, const Shape *shape, const BoxSide *from, const BoxSide *to) {
    static const uint64_t zero = 0;
    if (shape_count(shape) == 0)
        return;
    Box *box = ARENA_NEW(planner->arena, Box);
    *box =
        (Box){(const char *)&zero, .offsets = {from->offset, to->offset},
              .size = (int64_t)dtype_size(to->value->tensor.dtype), .planes = merge_sides(shape, from, to)};
    choose_plane(box);
    if (from->value)
        plan_read_unaligned(planner, &box->from, from->value);
    plan_write(planner, &box->to, to->value);
    VECTOR_PUSH(planner->arena, &boxes->boxes, box);
    boxes->bytes += shape_count(shape) * box->size;
    boxes->cycles += (double)(shape_count(shape) * box->size) / (box->method == BY_ROWS ? 12 : 6);
}

void boxes_add_or_view(Planner *planner, Boxes *boxes, const BoxSide *from, const Value *result) {
    const Shape *shape = plan_shape(planner, result);
    if (shape_count(shape) == 0)
        return;
    BoxSide to = box_side(planner, result);
    Axes axes = merge_sides(shape, from, &to);
    // A reader of a view of an unaligned constant would have the whole constant copied.
    bool is_aligned =
        (uintptr_t)plan_tensor(planner, from->value)->data % dtype_size(result->tensor.dtype) == 0;
    if (is_aligned && (axes.count == 0 || (axes.count == 1 && is_adjacent(&axes.items[0]))))
        plan_view(planner, result, from->value, dtype_bytes(result->tensor.dtype, from->offset));
    else
        boxes_add(planner, boxes, shape, from, &to);
}

static void copy_block(const CopyKernels *kernels, const Box *box, int64_t plane, Block block) {
    const Axis *rows = &box->rows;
    const Axis *columns = &box->columns;
    int64_t at[2] = {0};
    axes_locate(&box->planes, plane, at);
    for (int side = FROM; side <= TO; side++)
        at[side] +=
            box->offsets[side] + block.row * rows->strides[side] + block.column * columns->strides[side];
    const char *from = box->from + at[FROM] * box->size;
    char *to = box->to + at[TO] * box->size;
    int64_t words = box->size / WORD;
    if (box->method == BY_ROWS || box->method == BY_FILLING) {
        WordCopy copy = {from,       rows->strides[FROM] * words, to, rows->strides[TO] * words,
                         block.rows, block.columns * words};
        (box->method == BY_ROWS ? kernels->rows : kernels->fill)(&copy);
    } else if (box->method == BY_BYTES) {
        for (int64_t row = 0; row < block.rows; row++)
            memcpy(to + row * rows->strides[TO] * box->size, from + row * rows->strides[FROM] * box->size,
                   block.columns * box->size);
    } else if (box->method == BY_TRANSPOSING) {
        kernels->transpose(
            &(WordCopy){from, rows->strides[FROM], to, columns->strides[TO], block.rows, block.columns});
    } else if (box->method == BY_COLOURS) {
        kernels->interleave_colours((const uint8_t *)from, rows->strides[FROM], (uint8_t *)to, block.columns);
    } else {
        copy_strided(to, (int64_t[]){rows->strides[TO], columns->strides[TO]}, from,
                     (int64_t[]){rows->strides[FROM], columns->strides[FROM]},
                     &SHAPE(block.rows, block.columns), box->size);
    }
}

// A task takes its share of every box, so that it writes whole rows of a Concat.
static void run(void *context, int64_t task, int worker) {
    (void)worker;
    const Boxes *boxes = context;
    for (int i = 0; i < boxes->boxes.count; i++) {
        const Box *box = boxes->boxes.items[i];
        if (boxes->tasks == 1 && box->planes.count == 0) {
            copy_block(boxes->kernels->copy, box, 0, (Block){0, box->rows.extent, 0, box->columns.extent});
            continue;
        }
        int64_t length = box->is_cut_by_columns ? box->columns.extent : box->rows.extent;
        int64_t unit = box->is_cut_by_columns || box->method == BY_TRANSPOSING ? LINE_FLOATS : 1;
        Range all = split_range(axes_positions(&box->planes) * length, unit, boxes->tasks, task);
        for (Range range; split_next_run(&all, length, &range);) {
            int64_t first = range.begin % length;
            int64_t count = range.end - range.begin;
            Block block = box->is_cut_by_columns ? (Block){0, box->rows.extent, first, count}
                                                 : (Block){first, count, 0, box->columns.extent};
            copy_block(boxes->kernels->copy, box, range.begin / length, block);
        }
    }
}

void boxes_plan(Planner *planner, Boxes *boxes, const char *name) {
    boxes->tasks = split_tasks(boxes->cycles, INT64_MAX, planner->threads);
    // Boxes that interleave share cache lines, which must last from the first of them to the last.
    enum { CACHED_BYTES = 64 << 10, LEAST_BOX_BYTES = 2 << 10 };
    int64_t slices = boxes->bytes / MAX(CACHED_BYTES, (int64_t)boxes->boxes.count * LEAST_BOX_BYTES);
    if (boxes->boxes.count > 1 && slices > boxes->tasks)
        boxes->tasks = round_up(slices, planner->threads);
    if (boxes->boxes.count > 0)
        plan_tasks(planner, name, boxes->tasks, run, boxes);
}
