#include "host_threads.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 128 << 10, POISON = 0xFF, GUARD_BYTES = 4096 };

typedef struct Barrier {
    int arrived;
    int generation;
    const void *shown[WARP];
} Barrier;

typedef struct Block {
    HostThread current;
    HostKernel kernel;
    const void *arguments;
    int threads;
    bool has_waited;
    Barrier whole;
    Barrier warps[MOST_THREADS / WARP];
    ucontext_t scheduler;
    ucontext_t fibers[MOST_THREADS];
    bool is_done[MOST_THREADS];
} Block;

static _Thread_local Block *running;

static void await(Block *block, Barrier *barrier, int members) {
    block->has_waited = true;
    int generation = barrier->generation;
    if (++barrier->arrived == members) {
        barrier->arrived = 0;
        barrier->generation++;
    }
    while (barrier->generation == generation)
        swapcontext(&block->fibers[block->current.thread], &block->scheduler);
}

static void await_block(HostThread *self) {
    Block *block = (Block *)self;
    await(block, &block->whole, block->threads);
}

static const void *const *meet_warp(HostThread *self, const void *shown) {
    Block *block = (Block *)self;
    Barrier *warp = &block->warps[self->thread / WARP];
    if (shown)
        warp->shown[self->thread % WARP] = shown;
    await(block, warp, WARP);
    return warp->shown;
}

static void run_fiber(void) {
    running->kernel(&running->current, running->arguments);
    running->is_done[running->current.thread] = true;
}

static void start_fiber(Block *block, int thread, uint8_t *stacks) {
    ucontext_t *fiber = &block->fibers[thread];
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stacks + (size_t)thread * STACK_BYTES, .ss_size = STACK_BYTES};
    fiber->uc_link = &block->scheduler;
    makecontext(fiber, run_fiber, 0);
    block->is_done[thread] = false;
}

// Returns whether it has ended.
static bool resume(Block *block, int thread) {
    block->current.thread = thread;
    if (!block->is_done[thread])
        swapcontext(&block->scheduler, &block->fibers[thread]);
    return block->is_done[thread];
}

// If the first thread waits for nobody, neither do the others, and they need no fibers.
static void run_block(Block *block, uint8_t *stacks) {
    start_fiber(block, 0, stacks);
    resume(block, 0);
    for (int thread = 1; thread < block->threads; thread++) {
        block->current.thread = thread;
        if (block->has_waited)
            start_fiber(block, thread, stacks);
        else
            block->kernel(&block->current, block->arguments);
    }
    for (int ended = 0; block->has_waited && ended < block->threads;) {
        ended = 0;
        for (int thread = block->threads - 1; thread >= 0; thread--)
            ended += resume(block, thread);
    }
}

void host_run_grid(HostKernel kernel, Grid grid, const void *arguments) {
    // Shared memory ends at a page that cannot be touched.
    size_t bytes = grid.threads * STACK_BYTES + round_up(grid.shared_bytes, GUARD_BYTES);
    uint8_t *stacks =
        mmap(NULL, bytes + GUARD_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Block *block = running = calloc(1, sizeof *block);
    if (stacks == MAP_FAILED || !block || mprotect(stacks + bytes, GUARD_BYTES, PROT_NONE) != 0)
        abort();
    block->kernel = kernel;
    block->arguments = arguments;
    block->threads = (int)grid.threads;
    for (int index = 0; index < grid.blocks; index++) {
        void *shared = memset(stacks + bytes - round_up(grid.shared_bytes, 16), POISON, grid.shared_bytes);
        block->current = (HostThread){0, index, shared, await_block, meet_warp};
        run_block(block, stacks);
    }
    free(block);
    munmap(stacks, bytes + GUARD_BYTES);
}
