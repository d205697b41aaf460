// Writes a kernel's source and its launch together; kernels/common.cuh says what the text holds.
//
// Sizes are arguments, so that new shapes seldom need new kernels. Nothing that a model names gets in.
#pragma once

#include "plan.h"
#include "term.h"

typedef VECTOR(char) Text;

typedef struct Source {
    Arena *arena;
    Context *context;
    Launch *launch;
    Text constants;
    Text fields;
    Text functions;
    Arena *plan_arena;
    int64_t largest; // of all sizes and offsets, which decides the width of an index
} Source;

enum { WARP = 32, FLAT_THREADS = 128 };

Source source_begin(Planner *planner);
void source_constant(Source *source, const char *name, int64_t value);
void source_define(Source *source, const char *name, const char *text);
const char *float_text(Arena *arena, float number);

// Each adds a field to the kernel's arguments.
void source_size(Source *source, const char *name, int64_t value);
void source_sizes(Source *source, const char *name, const int64_t *values, int count);
void source_pointer(Source *source, const char *name, const Tensor *tensor);

// The most lanes that a reader of the term can have, and that divide `length`. The same for a writer.
int reader_lanes(const Term *term, int64_t length);
int writer_lanes(const Term *tail, const Tensor *destination, int64_t length);
// Defines `name(given, index, values)`, which computes a term that has no head.
void source_reader(Source *source, const char *name, const Term *term, int lanes);
// Defines LANES and `write_result(given, index, values)`, which takes the values for the term's head.
void source_writer(Source *source, const Term *tail, const Tensor *destination, int lanes);

Launch *source_finish(Source *source, const char *file, Grid grid);
// For a kernel with a thread for every `lanes` of `count` elements, which it calls given.count.
Launch *source_finish_flat(Source *source, const char *file, int64_t count, int lanes);

void launch_bind(Arena *arena, Launch *launch, const Tensor *tensor);
