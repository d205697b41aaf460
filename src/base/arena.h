// Arenas own the library's memory. They form trees, and destroying one frees everything under it.
//
// Allocation never returns NULL. When memory runs out, control returns to the arena_protect that guards
// the tree, which gives an error. Nothing leaks on the way, provided that every other resource (a mapping,
// an engine) has been handed to arena_defer. So only entry points deal with exhaustion.
//
// A tree belongs to one thread at a time; a pool's tasks do not allocate.
#pragma once

#include "base/error.h"

typedef struct Arena Arena;

enum { BUFFER_ALIGNMENT = 64 };

// A root, or NULL without memory.
Arena *arena_create(void);
// For memory that should go sooner than the parent's.
Arena *arena_child(Arena *parent);
void arena_destroy(Arena *arena);
// Like destroying and creating it, but its memory is kept for the next allocations.
void arena_reset(Arena *arena);
// Frees the memory that was kept.
void arena_trim(Arena *arena);

// Every allocation in a tree happens inside such a call.
Error *arena_protect(Arena *arena, Error *(*body)(void *context), void *context);
// The same, for filling a root just created: a NULL one is out of memory, and a failure destroys it.
Error *arena_initialize(Arena *root, Error *(*body)(void *context), void *context);

// Caps the bytes that the arena's whole tree holds; 0 lifts the cap. Passing it is like running out of
// memory, but for the message.
void arena_set_limit(Arena *arena, size_t bytes);
// How many more the cap allows.
size_t arena_room(const Arena *arena);
// Whether the cap is what ended the latest arena_protect.
bool arena_met_limit(const Arena *arena);

// Zeroed.
void *arena_allocate(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define ARENA_ARRAY(arena, Type, count) ((Type *)arena_allocate(arena, count, sizeof(Type)))
#define ARENA_NEW(arena, Type) ARENA_ARRAY(arena, Type, 1)

// For tensors: not zeroed, and aligned to BUFFER_ALIGNMENT.
void *arena_buffer(Arena *arena, size_t bytes) __attribute__((returns_nonnull));

void *arena_copy(Arena *arena, const void *data, size_t bytes) __attribute__((returns_nonnull));
// Adds the terminator.
char *arena_text(Arena *arena, const void *text, size_t length);
char *arena_string(Arena *arena, const char *string);
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

// Calls `cleanup` when the arena is destroyed or reset: after its children's, and the latest first.
void arena_defer(Arena *arena, void (*cleanup)(void *resource), void *resource);
