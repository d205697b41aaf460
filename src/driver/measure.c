#include "driver/measure.h"

#include <inttypes.h>
#include <math.h>

#include "graph/convert.h"

// ---- Numbers ----

static Numbers create_numbers(Arena *arena, Shape shape) {
    return (Numbers){shape, arena_buffer(arena, dtype_bytes(RABBET_FLOAT64, shape_count(&shape)))};
}

Numbers numbers_load(Arena *arena, const Tensor *tensor, Coding coding) {
    Numbers numbers = create_numbers(arena, tensor->shape);
    int64_t count = tensor_count(tensor);
    if (count > 0)
        convert_elements(numbers.items, RABBET_FLOAT64, tensor->data, tensor->dtype, count);
    for (int64_t i = 0; i < count && coding.scale != 0; i++)
        numbers.items[i] = (numbers.items[i] - coding.zero_point) * coding.scale;
    return numbers;
}

// The quotient is a float32, as in QuantizeLinear, so that both round a near tie the same way.
static double nearest_step(double number, Coding coding) {
    return rintf((float)(number / coding.scale)) + coding.zero_point;
}

Tensor numbers_store(Arena *arena, const Numbers *numbers, DType dtype, Coding coding) {
    Tensor tensor = tensor_create(arena, dtype, numbers->shape);
    int64_t count = tensor_count(&tensor);
    Arena *scratch = arena_child(arena);
    Numbers stored = coding.scale != 0 ? create_numbers(scratch, numbers->shape) : *numbers;
    for (int64_t i = 0; i < count && coding.scale != 0; i++)
        stored.items[i] = fmin(fmax(nearest_step(numbers->items[i], coding), coding.least), coding.most);
    convert_elements(tensor.data, dtype, stored.items, RABBET_FLOAT64, count);
    arena_destroy(scratch);
    return tensor;
}

double numbers_saturated(const Numbers *numbers, Coding coding) {
    if (coding.scale == 0)
        return NAN;
    int64_t count = shape_count(&numbers->shape);
    int64_t saturated = 0;
    for (int64_t i = 0; i < count; i++) {
        double step = nearest_step(numbers->items[i], coding);
        saturated += step < coding.least || step > coding.most;
    }
    return (double)saturated / (double)MAX(count, 1);
}

// ---- Layouts ----

// The axis that comes second after the move.
static int leading_axis(const Shape *shape, ChannelMove move) {
    return move == CHANNELS_TO_LAST ? 2 : shape->rank - 1;
}

static Shape moved_shape(const Shape *shape, ChannelMove move) {
    Shape moved = *shape;
    for (int axis = 1; axis < shape->rank; axis++)
        moved.dims[axis] = shape->dims[1 + (axis + leading_axis(shape, move) - 2) % (shape->rank - 1)];
    return moved;
}

Numbers numbers_move_channels(Arena *arena, const Numbers *numbers, ChannelMove move) {
    if (move == CHANNELS_STAY)
        return *numbers;
    const Shape *shape = &numbers->shape;
    Numbers moved = create_numbers(arena, moved_shape(shape, move));
    int64_t rows = shape_product(shape, 1, leading_axis(shape, move));
    int64_t columns = shape_product(shape, leading_axis(shape, move), shape->rank);
    for (int64_t start = 0, count = shape_count(shape); start < count; start += rows * columns) {
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t column = 0; column < columns; column++)
                moved.items[start + column * rows + row] = numbers->items[start + row * columns + column];
        }
    }
    return moved;
}

ChannelMove channel_move_reverse(ChannelMove move) {
    if (move == CHANNELS_STAY)
        return move;
    return move == CHANNELS_TO_LAST ? CHANNELS_TO_FIRST : CHANNELS_TO_LAST;
}

bool channel_move_fits(const Shape *from, const Shape *to, ChannelMove move) {
    if (from->rank < (move == CHANNELS_TO_LAST ? 3 : 4))
        return false;
    Shape moved = moved_shape(from, move);
    return !shape_differs(&moved, to);
}

ChannelMove channel_move_between(const Shape *from, const Shape *to) {
    bool last_fits = channel_move_fits(from, to, CHANNELS_TO_LAST);
    if (last_fits == channel_move_fits(from, to, CHANNELS_TO_FIRST))
        return CHANNELS_STAY;
    return last_fits ? CHANNELS_TO_LAST : CHANNELS_TO_FIRST;
}

// ---- Tallies ----

void tally_add(Tally *tally, const Numbers *reference, const Numbers *other) {
    tally_add_pairs(tally, reference->items, other->items, shape_count(&reference->shape));
}

static double cosine_of(const Tally *tally) {
    if (tally->error_squares == 0)
        return 1;
    long double norms = sqrtl(tally->reference_squares) * sqrtl(tally->other_squares);
    return norms > 0 ? CLAMP((double)(tally->products / norms), -1.0, 1.0) : 0;
}

rabbet_difference difference_of_problem(const char *problem) {
    return (rabbet_difference){.problem = problem,
                               .max_abs_error = INFINITY,
                               .relative_error = INFINITY,
                               .cosine = NAN,
                               .saturated = NAN};
}

rabbet_difference tally_describe(Arena *arena, const Tally *tally) {
    if (tally->wild_count > 0)
        return difference_of_problem(arena_format(arena, "NaN or infinity makes %" PRId64 " value%s differ",
                                                  tally->wild_count, tally->wild_count == 1 ? "" : "s"));
    return (rabbet_difference){.max_abs_error = tally->max_abs_error,
                               .relative_error = tally_relative_error(tally),
                               .cosine = cosine_of(tally),
                               .saturated = NAN};
}

Tally tally_moved(Arena *arena, const Numbers *reference, const Numbers *other, ChannelMove move) {
    Numbers moved = numbers_move_channels(arena, reference, move);
    Tally tally = {0};
    tally_add(&tally, &moved, other);
    return tally;
}

static double error_after(Arena *arena, const Numbers *reference, const Numbers *other, ChannelMove move) {
    Tally tally = tally_moved(arena, reference, other, move);
    return tally_relative_error(&tally);
}

ChannelMove channel_move_find(Arena *arena, const Numbers *reference, const Numbers *other) {
    if (!shape_same(&reference->shape, &other->shape))
        return channel_move_between(&reference->shape, &other->shape);
    // Among wrong values, any order may be a little nearer by chance.
    for (ChannelMove move = CHANNELS_TO_LAST; move <= CHANNELS_TO_FIRST; move++) {
        if (channel_move_fits(&reference->shape, &other->shape, move) &&
            2 * error_after(arena, reference, other, move) <
                error_after(arena, reference, other, CHANNELS_STAY))
            return move;
    }
    return CHANNELS_STAY;
}
