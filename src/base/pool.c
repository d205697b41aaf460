#include "base/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/machine.h"

// The gate is one word: the number of workers inside the job, whether more may enter, and the job's number.
enum {
    GATE_INSIDE = 0x7FF,
    GATE_OPEN = 0x800,
    GATE_NEXT_JOB = 0x1000,
};

enum { CACHE_LINE = 64, SPINS_BETWEEN_CHECKS = 256 };

// Long enough to span the serial steps of a model, short enough not to be seen in an idle service.
static const double SPIN_SECONDS = 1e-3;

typedef struct Worker {
    _Alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
    Pool *pool;
    pthread_t thread;
} Worker;

struct rabbet_pool {
    _Alignas(CACHE_LINE) atomic_uint gate;
    PoolTask task;
    void *context;
    int threads;
    atomic_bool stopping;

    _Alignas(CACHE_LINE) atomic_bool busy;
    atomic_int sleepers;
    atomic_int references;
    _Atomic pid_t process;
    int started;      // threads that run, the caller among them; 0 before the first job
    Worker workers[]; // the first is the caller
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void work(Pool *pool, int self) {
    for (int step = 0; step < pool->threads; step++) {
        Worker *owner = &pool->workers[(self + step) % pool->threads];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            int64_t index = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (index < owner->end)
                pool->task(pool->context, index, self);
        }
    }
}

static void wait_for_change(Pool *pool, unsigned gate) {
    double deadline = 0;
    for (unsigned spins = 1; atomic_load(&pool->gate) == gate; spins++) {
        relax();
        if (spins % SPINS_BETWEEN_CHECKS != 0)
            continue;
        if (deadline == 0) {
            deadline = clock_seconds() + SPIN_SECONDS;
        } else if (clock_seconds() > deadline) {
            atomic_fetch_add(&pool->sleepers, 1);
            syscall(SYS_futex, &pool->gate, FUTEX_WAIT_PRIVATE, gate, NULL, NULL, 0);
            atomic_fetch_sub(&pool->sleepers, 1);
        }
    }
}

static void *serve(void *argument) {
    Worker *worker = argument;
    Pool *pool = worker->pool;
    unsigned last_job = UINT_MAX;
    for (;;) {
        unsigned gate = atomic_load(&pool->gate);
        if (atomic_load(&pool->stopping))
            return NULL;
        if (!(gate & GATE_OPEN) || gate / GATE_NEXT_JOB == last_job) {
            wait_for_change(pool, gate);
        } else if (atomic_compare_exchange_weak(&pool->gate, &gate, gate + 1)) {
            last_job = gate / GATE_NEXT_JOB;
            work(pool, (int)(worker - pool->workers));
            atomic_fetch_sub(&pool->gate, 1);
        }
    }
}

// Signals are the host program's business, so workers block them all. If some cannot be started, the
// others steal their share.
static void start_workers(Pool *pool) {
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    for (pool->started = 1; pool->started < pool->threads; pool->started++) {
        Worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        if (pthread_create(&worker->thread, NULL, serve, worker) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void advance_gate(Pool *pool, unsigned amount) {
    atomic_fetch_add(&pool->gate, amount);
    if (atomic_load(&pool->sleepers) > 0)
        syscall(SYS_futex, &pool->gate, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void close_gate(Pool *pool) {
    atomic_fetch_sub(&pool->gate, GATE_OPEN);
    for (unsigned spins = 1; atomic_load(&pool->gate) & GATE_INSIDE; spins++) {
        // The worker that we wait for may need this very processor.
        if (spins % SPINS_BETWEEN_CHECKS == 0)
            sched_yield();
        relax();
    }
}

void pool_run(Pool *pool, int64_t count, PoolTask task, void *context) {
    if (count <= 1 || pool_threads(pool) == 1 || atomic_exchange(&pool->busy, true)) {
        for (int64_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    if (pool->started == 0)
        start_workers(pool);
    pool->task = task;
    pool->context = context;
    for (int i = 0; i < pool->threads; i++) {
        int64_t begin = divide_up(count * i, pool->threads);
        atomic_store_explicit(&pool->workers[i].next, begin, memory_order_relaxed);
        pool->workers[i].end = divide_up(count * (i + 1), pool->threads);
    }
    advance_gate(pool, GATE_NEXT_JOB + GATE_OPEN);
    work(pool, 0);
    close_gate(pool);
    atomic_store_explicit(&pool->busy, false, memory_order_release);
}

void pool_revive(Pool *pool) {
    if (pool_threads(pool) == 1)
        return;
    pid_t process = getpid();
    if (atomic_load(&pool->process) == process)
        return;
    // One of the child's threads resets the pool, and the others wait for it.
    static const pid_t RESETTING = -1;
    pid_t previous = atomic_load(&pool->process);
    if (previous != RESETTING && previous != process &&
        atomic_compare_exchange_strong(&pool->process, &previous, RESETTING)) {
        pool->started = 0;
        atomic_store(&pool->gate, 0);
        atomic_store(&pool->sleepers, 0);
        atomic_store(&pool->busy, false);
        atomic_store(&pool->process, process);
    }
    while (atomic_load(&pool->process) != process)
        sched_yield();
}

Error *pool_create(int threads, Pool **out_pool) {
    REQUIRE(threads >= 0 && threads <= POOL_MAX_THREADS, "%d threads were asked for; the limit is %d",
            threads, POOL_MAX_THREADS);
    if (threads == 0)
        threads = MIN(processors_available(), POOL_MAX_THREADS);
    size_t bytes = sizeof(Pool) + threads * sizeof(Worker);
    Pool *pool = aligned_alloc(CACHE_LINE, bytes);
    if (!pool)
        return error_out_of_memory();
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->references = 1;
    pool->process = getpid();
    *out_pool = pool;
    return NULL;
}

Pool *pool_retain(Pool *pool) {
    if (pool)
        atomic_fetch_add(&pool->references, 1);
    return pool;
}

void pool_release(Pool *pool) {
    if (!pool || atomic_fetch_sub(&pool->references, 1) > 1)
        return;
    pool_revive(pool);
    atomic_store(&pool->stopping, true);
    advance_gate(pool, GATE_NEXT_JOB);
    for (int i = 1; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    free(pool);
}

int pool_threads(const Pool *pool) {
    return pool ? pool->threads : 1;
}
