#include "base/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/testing.h"

enum { THREADS = 3, MOST_INDICES = 100 };

typedef struct Tally {
    atomic_int visits[MOST_INDICES];
    atomic_bool is_working[THREADS];
    atomic_bool has_fault;
} Tally;

static void visit(void *context, int64_t index, int worker) {
    Tally *tally = context;
    if (worker < 0 || worker >= THREADS || atomic_exchange(&tally->is_working[worker], true)) {
        tally->has_fault = true;
        return;
    }
    tally->visits[index]++;
    tally->is_working[worker] = false;
}

// Whether jobs of every size visit each index once, with no two threads under one worker's number.
static bool runs_rightly(Pool *pool) {
    for (int count = 0; count <= MOST_INDICES; count++) {
        Tally tally = {0};
        pool_run(pool, count, visit, &tally);
        for (int i = 0; i < MOST_INDICES; i++) {
            if (tally.has_fault || tally.visits[i] != (i < count))
                return false;
        }
    }
    return true;
}

static Pool *create_pool(void) {
    Pool *pool = NULL;
    assert_succeeds(pool_create(THREADS, &pool));
    return pool;
}

ARENA_TEST(each_index_runs_once) {
    Pool *pool = create_pool();
    assert_int_equal(pool_threads(pool), THREADS);
    pool_release(pool_retain(pool));
    assert_true(runs_rightly(pool));
    assert_true(runs_rightly(NULL));
    pool_release(pool);
}

ARENA_TEST(the_number_of_threads_is_checked) {
    Pool *pool = NULL;
    assert_fails(pool_create(-1, &pool), RABBET_INVALID, "-1 threads");
    assert_fails(pool_create(POOL_MAX_THREADS + 1, &pool), RABBET_INVALID, "the limit");
    assert_succeeds(pool_create(0, &pool));
    assert_true(pool_threads(pool) >= 1);
    pool_release(pool);
}

typedef struct Caller {
    Pool *pool;
    atomic_int successes;
} Caller;

static void call_from_task(void *context, int64_t index, int worker) {
    (void)index;
    (void)worker;
    Caller *caller = context;
    caller->successes += runs_rightly(caller->pool);
}

static void *call_from_thread(void *caller) {
    call_from_task(caller, 0, 0);
    return NULL;
}

ARENA_TEST(a_task_that_finds_the_pool_busy_runs_inline) {
    Caller caller = {create_pool()};
    pool_run(caller.pool, 8, call_from_task, &caller);
    assert_int_equal(caller.successes, 8);
    pool_release(caller.pool);
}

ARENA_TEST(several_threads_share_a_pool) {
    Caller caller = {create_pool()};
    pthread_t threads[4];
    for (int i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_from_thread, &caller), 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(caller.successes, COUNT_OF(threads));
    pool_release(caller.pool);
}

// Neither of two tasks can finish until the other has begun, so one thread cannot run both.
static void meet(void *context, int64_t index, int worker) {
    (void)index;
    (void)worker;
    atomic_int *arrivals = context;
    for (++*arrivals; *arrivals < 2;)
        sched_yield();
}

ARENA_TEST(a_forked_child_gets_workers_of_its_own) {
#ifdef __SANITIZE_THREAD__
    skip(); // ThreadSanitizer cannot follow threads that start after a fork
#endif
    enum { HANG_SECONDS = 60 };
    Pool *pool = create_pool();
    atomic_int arrivals = 0;
    pool_run(pool, 2, meet, &arrivals);
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        pool_revive(pool);
        arrivals = 0;
        pool_run(pool, 2, meet, &arrivals);
        bool is_right = runs_rightly(pool);
        pool_release(pool);
        _exit(is_right ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(runs_rightly(pool));
    pool_release(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_index_runs_once),
        cmocka_unit_test(the_number_of_threads_is_checked),
        cmocka_unit_test(a_task_that_finds_the_pool_busy_runs_inline),
        cmocka_unit_test(several_threads_share_a_pool),
        cmocka_unit_test(a_forked_child_gets_workers_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
