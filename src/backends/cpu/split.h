// Sharing work between threads. Steps cut their output into even parts, in order, and the pool gives each
// thread the same stretch of every job, so a thread mostly reads what it wrote in the step before.
#pragma once

#include "backends/cpu/cache_lines.h"

typedef struct Range {
    int64_t begin;
    int64_t end;
} Range;

// One of `parts` even parts of `count` items, cut at multiples of `unit`.
static inline Range split_range(int64_t count, int64_t unit, int64_t parts, int64_t part) {
    if (parts == 1) // the divisions would take longer than the smallest jobs
        return (Range){0, count};
    int64_t units = divide_up(count, unit);
    int64_t each = units / parts;
    int64_t extra = units % parts;
    int64_t begin = part * each + part * extra / parts;
    int64_t end = (part + 1) * each + (part + 1) * extra / parts;
    return (Range){MIN(begin * unit, count), MIN(end * unit, count)};
}

// How many tasks to make of work that takes about so many cycles, and can be cut in at most `most` parts.
static inline int64_t split_tasks(double cycles, int64_t most, int threads) {
    // Handing a task over, with its data, costs a few thousand cycles. A few tasks for each thread let
    // the others make up for one that is late. Estimates assume the peak rate, which the smallest jobs are
    // far from, so those are halved sooner.
    enum { LEAST_CYCLES = 8000, LEAST_HALVED_CYCLES = 4000, TASKS_FOR_THREAD = 4 };
    if (threads == 1)
        return 1;
    int64_t tasks = (int64_t)MIN(cycles / LEAST_CYCLES, (double)threads * TASKS_FOR_THREAD);
    tasks = MIN(MAX(tasks, cycles >= LEAST_HALVED_CYCLES ? 2 : 1), MAX(most, 1));
    return tasks > threads ? tasks - tasks % threads : tasks;
}

// Takes from the front of a range as much as lies in one row of `length` items. False once it is empty.
static inline bool split_next_run(Range *range, int64_t length, Range *out_run) {
    if (range->begin >= range->end)
        return false;
    *out_run = (Range){range->begin, MIN(range->end, (range->begin / length + 1) * length)};
    range->begin = out_run->end;
    return true;
}
