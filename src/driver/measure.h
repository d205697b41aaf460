// Tensors as the numbers that they stand for, whatever their type, scale and layout, and the distance between
// two of them.
#pragma once

#include "base/vector.h"
#include "graph/tally.h"
#include "graph/tensor.h"

// An integer stands for (integer - zero_point) * scale. A scale of 0 means that it stands for itself.
typedef struct Coding {
    double scale;
    double zero_point;
    double least; // of the integers
    double most;
} Coding;

typedef struct Numbers {
    Shape shape;
    double *items;
} Numbers;

typedef enum ChannelMove { CHANNELS_STAY, CHANNELS_TO_LAST, CHANNELS_TO_FIRST } ChannelMove;

typedef VECTOR(rabbet_difference) Differences;

Numbers numbers_load(Arena *arena, const Tensor *tensor, Coding coding);
// Rounds and saturates if there is a coding, and otherwise casts.
Tensor numbers_store(Arena *arena, const Numbers *numbers, DType dtype, Coding coding);
Numbers numbers_move_channels(Arena *arena, const Numbers *numbers, ChannelMove move);
// The share that lies beyond the coding's ends, or NaN if there is no coding.
double numbers_saturated(const Numbers *numbers, Coding coding);

ChannelMove channel_move_reverse(ChannelMove move);
// At rank 3 the two moves are the same, and only CHANNELS_TO_LAST counts.
bool channel_move_fits(const Shape *from, const Shape *to, ChannelMove move);
// The move that makes `from` fit `to`, which may be open. CHANNELS_STAY if neither does, or both do.
ChannelMove channel_move_between(const Shape *from, const Shape *to);

// They have the same number of elements.
void tally_add(Tally *tally, const Numbers *reference, const Numbers *other);
// Without its names.
rabbet_difference tally_describe(Arena *arena, const Tally *tally);
// For what cannot be measured.
rabbet_difference difference_of_problem(const char *problem);

// With the reference's channels moved first.
Tally tally_moved(Arena *arena, const Numbers *reference, const Numbers *other, ChannelMove move);
// By the shapes, and where those are equal, by the numbers. They have the same number of elements.
ChannelMove channel_move_find(Arena *arena, const Numbers *reference, const Numbers *other);
