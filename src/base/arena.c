#include "base/arena.h"

#include <assert.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <sanitizer/asan_interface.h>

#include "base/machine.h"

enum {
    SHARED_BLOCK_BYTES = 32 << 10,
    LARGEST_SHARED_BYTES = 8 << 10, // anything larger has a block to itself
    LEAST_MAPPED_BYTES = 128 << 10,
    WEIGHING_STEP_BYTES = 16 << 20, // the machine's memory takes a moment to find
    OBJECT_ALIGNMENT = 16,
    HUGE_PAGE_BYTES = 2 << 20,
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
    GUARD_BYTES = 16,
#else
    GUARD_BYTES = 0,
#endif
};

#define LARGEST_ALLOCATION ((size_t)1 << 47)

typedef struct Block {
    struct Block *next;
    size_t capacity;
    bool is_mapped;
    _Alignas(BUFFER_ALIGNMENT) uint8_t data[];
} Block;

typedef struct Cleanup {
    struct Cleanup *next;
    void (*function)(void *resource);
    void *resource;
} Cleanup;

struct Arena {
    Arena *root;
    Arena *first_child;
    Arena *next_sibling;
    Arena **link; // the pointer that leads to this arena from its parent or sibling
    Block *blocks;
    Block *spare_blocks;
    Block *shared_block;
    size_t shared_used;
    Cleanup *cleanups;

    // Of a root:
    jmp_buf *recovery;
    size_t limit;
    size_t held_bytes;
    size_t wanted_bytes; // by the latest request for a block, if that failed
    bool has_met_limit;
};

static _Noreturn void give_up(Arena *arena) {
    assert(arena->root->recovery && "allocation outside arena_protect");
    longjmp(*arena->root->recovery, 1);
}

void arena_set_limit(Arena *arena, size_t bytes) {
    arena->root->limit = bytes;
}

size_t arena_room(const Arena *arena) {
    const Arena *root = arena->root;
    return root->limit == 0 ? SIZE_MAX : root->limit - MIN(root->held_bytes, root->limit);
}

bool arena_met_limit(const Arena *arena) {
    return arena->root->has_met_limit;
}

// The kernel would grant more than the machine has, and kill the process once that was used.
static bool may_take(Arena *arena, size_t bytes) {
    Arena *root = arena->root;
    root->wanted_bytes = bytes;
    root->has_met_limit = bytes > arena_room(arena);
    if (root->has_met_limit || bytes > LARGEST_ALLOCATION)
        return false;
    bool is_new_step = root->held_bytes % WEIGHING_STEP_BYTES + bytes >= WEIGHING_STEP_BYTES;
    return !is_new_step || root->held_bytes + bytes <= memory_available();
}

static void note_taken(Arena *arena, size_t bytes) {
    arena->root->wanted_bytes = 0;
    arena->root->held_bytes += bytes;
}

static Error *explain_exhaustion(const Arena *root) {
    if (root->wanted_bytes == 0)
        return error_out_of_memory();
    if (!root->has_met_limit)
        return error_create(RABBET_OUT_OF_MEMORY,
                            "out of memory: %zu bytes are in use, and %zu more are needed", root->held_bytes,
                            root->wanted_bytes);
    return error_create(RABBET_OUT_OF_MEMORY,
                        "the memory limit is %zu bytes, but %zu are in use and at least %zu more are needed",
                        root->limit, root->held_bytes, root->wanted_bytes);
}

Error *arena_protect(Arena *arena, Error *(*body)(void *context), void *context) {
    Arena *root = arena->root;
    jmp_buf *outer = root->recovery;
    jmp_buf recovery;
    if (setjmp(recovery)) {
        root->recovery = outer;
        return explain_exhaustion(root);
    }
    root->recovery = &recovery;
    root->wanted_bytes = 0;
    root->has_met_limit = false;
    Error *error = body(context);
    root->recovery = outer;
    return error;
}

Error *arena_initialize(Arena *root, Error *(*body)(void *context), void *context) {
    Error *error = root ? arena_protect(root, body, context) : error_out_of_memory();
    if (error)
        arena_destroy(root);
    return error;
}

Arena *arena_create(void) {
    Arena *arena = calloc(1, sizeof *arena);
    if (arena)
        arena->root = arena;
    return arena;
}

Arena *arena_child(Arena *parent) {
    Arena *child = arena_create();
    if (!child)
        give_up(parent);
    child->root = parent->root;
    child->next_sibling = parent->first_child;
    if (child->next_sibling)
        child->next_sibling->link = &child->next_sibling;
    child->link = &parent->first_child;
    parent->first_child = child;
    return child;
}

void arena_reset(Arena *arena) {
    while (arena->first_child)
        arena_destroy(arena->first_child);
    for (Cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->function(cleanup->resource);
    arena->cleanups = NULL;
    arena->shared_block = NULL;
    while (arena->blocks) {
        Block *block = arena->blocks;
        arena->blocks = block->next;
        block->next = arena->spare_blocks;
        arena->spare_blocks = block;
        ASAN_POISON_MEMORY_REGION(block->data, block->capacity);
    }
}

static void free_block(Arena *arena, Block *block) {
    arena->root->held_bytes -= block->capacity;
    if (!block->is_mapped) {
        free(block);
        return;
    }
    ASAN_UNPOISON_MEMORY_REGION(block->data, block->capacity);
    munmap(block, sizeof(Block) + block->capacity);
}

void arena_trim(Arena *arena) {
    while (arena->spare_blocks) {
        Block *block = arena->spare_blocks;
        arena->spare_blocks = block->next;
        free_block(arena, block);
    }
}

void arena_destroy(Arena *arena) {
    if (!arena)
        return;
    arena_reset(arena);
    arena_trim(arena);
    if (arena->link)
        *arena->link = arena->next_sibling;
    if (arena->next_sibling)
        arena->next_sibling->link = arena->link;
    free(arena);
}

// Weights and activations are streamed through, so huge pages spare them many faults and TLB misses.
static Block *create_block(Arena *arena, size_t capacity) {
    if (!may_take(arena, capacity))
        return NULL;
    size_t bytes = sizeof(Block) + capacity;
    bool is_huge = bytes >= HUGE_PAGE_BYTES;
    void *memory = NULL;
    if (posix_memalign(&memory, is_huge ? HUGE_PAGE_BYTES : BUFFER_ALIGNMENT, bytes) != 0)
        return NULL;
    if (is_huge)
        madvise(memory, bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    Block *block = memory;
    block->capacity = capacity;
    block->is_mapped = false;
    note_taken(arena, capacity);
    ASAN_POISON_MEMORY_REGION(block->data, capacity);
    return block;
}

// The tightest spare block. If all are too small one is freed, so that growing needs do not pile them up.
static Block *take_spare_block(Arena *arena, size_t capacity) {
    if (!arena->spare_blocks)
        return NULL;
    Block **best = &arena->spare_blocks;
    for (Block **link = best; *link; link = &(*link)->next) {
        bool fits = (*link)->capacity >= capacity;
        bool best_fits = (*best)->capacity >= capacity;
        if (fits && (!best_fits || (*link)->capacity < (*best)->capacity))
            best = link;
    }
    Block *block = *best;
    *best = block->next;
    if (block->capacity >= capacity)
        return block;
    free_block(arena, block);
    return NULL;
}

static Block *add_block(Arena *arena, size_t capacity) {
    Block *block = take_spare_block(arena, capacity);
    if (!block)
        block = create_block(arena, capacity);
    if (block) {
        block->next = arena->blocks;
        arena->blocks = block;
    }
    return block;
}

static void *take_shared(Arena *arena, size_t bytes, size_t alignment) {
    size_t offset = (arena->shared_used + alignment - 1) & ~(alignment - 1);
    if (!arena->shared_block || offset + bytes >= SHARED_BLOCK_BYTES) {
        arena->shared_block = add_block(arena, SHARED_BLOCK_BYTES);
        offset = 0;
    }
    arena->shared_used = offset + bytes + GUARD_BYTES;
    return arena->shared_block ? arena->shared_block->data + offset : NULL;
}

static void *take(Arena *arena, size_t bytes, size_t alignment) {
    void *memory = NULL;
    if (bytes <= LARGEST_SHARED_BYTES) {
        memory = take_shared(arena, bytes, alignment);
    } else {
        Block *block = add_block(arena, bytes);
        memory = block ? block->data : NULL;
    }
    if (memory)
        ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

static void *take_or_give_up(Arena *arena, size_t bytes, size_t alignment) {
    void *memory = take(arena, bytes, alignment);
    if (!memory)
        give_up(arena);
    return memory;
}

// Fresh pages are zero already, and cost nothing until they are touched. So a table with an entry for every
// node of a huge graph is cheap for code that visits only a few.
static void *map_zeros(Arena *arena, size_t bytes) {
    if (!may_take(arena, bytes))
        give_up(arena);
    Block *block =
        mmap(NULL, sizeof(Block) + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        give_up(arena);
    *block = (Block){arena->blocks, bytes, .is_mapped = true};
    note_taken(arena, bytes);
    arena->blocks = block;
    return block->data;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes))
        give_up(arena);
    if (bytes >= LEAST_MAPPED_BYTES && !arena->spare_blocks)
        return map_zeros(arena, bytes);
    return memset(take_or_give_up(arena, bytes, OBJECT_ALIGNMENT), 0, bytes);
}

void *arena_buffer(Arena *arena, size_t bytes) {
    return take_or_give_up(arena, bytes, BUFFER_ALIGNMENT);
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
    void *copy = take_or_give_up(arena, bytes, OBJECT_ALIGNMENT);
    return bytes > 0 ? memcpy(copy, data, bytes) : copy;
}

char *arena_text(Arena *arena, const void *text, size_t length) {
    char *copy = arena_allocate(arena, length + 1, 1);
    return length > 0 ? memcpy(copy, text, length) : copy;
}

char *arena_string(Arena *arena, const char *string) {
    return arena_text(arena, string, strlen(string));
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        give_up(arena);
    char *text = arena_allocate(arena, (size_t)length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void arena_defer(Arena *arena, void (*cleanup)(void *resource), void *resource) {
    Cleanup *record = take(arena, sizeof *record, OBJECT_ALIGNMENT);
    if (!record) {
        cleanup(resource);
        give_up(arena);
    }
    *record = (Cleanup){arena->cleanups, cleanup, resource};
    arena->cleanups = record;
}
