// The thread pool. Its workers start at the first need, spin briefly between jobs, and then sleep.
//
// Each thread begins with its own stretch of a job's indices, so consecutive kernels that split their work
// alike find their data in their own caches; one that finishes early steals from the others. The caller
// never waits for a worker to wake.
#pragma once

#include "base/error.h"

typedef struct rabbet_pool Pool;
typedef void (*PoolTask)(void *context, int64_t index, int worker);

enum { POOL_MAX_THREADS = 1024 };

// 0 threads means as many as affinity and the cgroup's quota allow.
Error *pool_create(int threads, Pool **out_pool);
Pool *pool_retain(Pool *pool);
void pool_release(Pool *pool);

// Everywhere below, a NULL pool is the caller's thread alone.
int pool_threads(const Pool *pool);
// Runs the task for each index below `count`. `worker` is below pool_threads, and picks private scratch.
void pool_run(Pool *pool, int64_t count, PoolTask task, void *context);
// A fork leaves the workers behind. This notices, at the cost of a system call: once for each model run.
void pool_revive(Pool *pool);
