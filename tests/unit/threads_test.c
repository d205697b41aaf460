// All that the API lets threads share, used by many at once. `make test-threads` runs it under
// ThreadSanitizer.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/testing.h"

enum { THREADS = 6, ROUNDS = 6, PIXELS = 64, CLASSES = 10, MOST_IMAGES = 150 };

typedef struct Shared {
    rabbet_model *model;
    rabbet_pool *pool;
    rabbet_program *program;
    float images[MOST_IMAGES][PIXELS];
    float scores[MOST_IMAGES][CLASSES];
    atomic_int next_thread;
} Shared;

static Error *compile(const Shared *shared, const char *backend, rabbet_program **out_program) {
    rabbet_options *options = NULL;
    TRY(rabbet_options_create(&options));
    rabbet_options_set_pool(options, shared->pool);
    TRY(rabbet_options_add_backend(options, backend));
    TRY(rabbet_program_compile(shared->model, options, out_program));
    rabbet_options_free(options);
    return NULL;
}

static Error *feed(Shared *shared, rabbet_session *session, int64_t count) {
    rabbet_tensor *images = NULL;
    TRY(rabbet_tensor_wrap(RABBET_FLOAT32, 4, (int64_t[]){count, 1, 8, 8}, shared->images, &images));
    Error *error = rabbet_session_set_input(session, "image", images);
    rabbet_tensor_free(images);
    return error;
}

static Error *check_run(Shared *shared, rabbet_session *session, int64_t count) {
    TRY(feed(shared, session, count));
    TRY(rabbet_session_run(session));
    const float *scores = rabbet_tensor_data(rabbet_session_output(session, 0));
    for (int64_t i = 0; i < count * CLASSES; i++) {
        float difference = scores[i] - shared->scores[i / CLASSES][i % CLASSES];
        REQUIRE(difference * difference < 1e-8F, "a score differs by %g", difference);
    }
    return NULL;
}

// Some threads share the program, and the others compile their own from the shared model.
static Error *work(Shared *shared) {
    static const char *const backends[] = {NULL, "cpu", NULL, "portable"};
    uint64_t state = atomic_fetch_add(&shared->next_thread, 1);
    const char *backend = backends[state % COUNT_OF(backends)];
    rabbet_program *own = NULL;
    if (backend)
        TRY(compile(shared, backend, &own));
    rabbet_session *session = NULL;
    TRY(rabbet_session_create(own ? own : shared->program, &session));
    rabbet_program_free(own);
    for (int round = 0; round < ROUNDS; round++)
        TRY(check_run(shared, session, 1 + (int64_t)random_below(&state, round % 2 ? MOST_IMAGES : 4)));
    rabbet_session_free(session);
    return NULL;
}

static void *start(void *shared) {
    return work(shared);
}

static Shared *open_shared(Arena *arena, const char *path) {
    Shared *shared = ARENA_NEW(arena, Shared);
    random_floats(&(uint64_t){0}, (float *)shared->images, MOST_IMAGES * PIXELS);
    assert_succeeds(rabbet_pool_create(3, &shared->pool));
    assert_succeeds(rabbet_model_open(path, NULL, &shared->model));
    assert_succeeds(compile(shared, "cpu", &shared->program));
    rabbet_session *session = NULL;
    assert_succeeds(rabbet_session_create(shared->program, &session));
    assert_succeeds(feed(shared, session, MOST_IMAGES));
    assert_succeeds(rabbet_session_run(session));
    memcpy(shared->scores, rabbet_tensor_data(rabbet_session_output(session, 0)), sizeof shared->scores);
    rabbet_session_free(session);
    return shared;
}

static void close_shared(Shared *shared) {
    rabbet_program_free(shared->program);
    rabbet_model_free(shared->model);
    rabbet_pool_free(shared->pool);
}

static void check_threads(Arena *arena, const char *path) {
    Shared *shared = open_shared(arena, path);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, start, shared), 0);
    void *errors[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], &errors[i]);
    for (int i = 0; i < THREADS; i++)
        assert_succeeds(errors[i]);
    close_shared(shared);
}

ARENA_TEST(threads_share_a_model_a_program_and_a_pool) {
    check_threads(arena, DIGITS_MODEL);
}

ARENA_TEST(so_they_do_in_other_formats) {
    static const char *const extensions[] = {"tflite", "rabbet"};
    rabbet_model *model = NULL;
    assert_succeeds(rabbet_model_open(DIGITS_MODEL, NULL, &model));
    for (int i = 0; i < COUNT_OF(extensions); i++) {
        const char *path = arena_format(arena, "threads-%d.%s", getpid(), extensions[i]);
        assert_succeeds(rabbet_model_save(model, path, NULL));
        check_threads(arena, path);
        unlink(path);
    }
    rabbet_model_free(model);
}

static void *run_until_cancelled(void *session) {
    Error *error = NULL;
    while (!error)
        error = rabbet_session_run(session);
    return error;
}

ARENA_TEST(another_thread_may_cancel) {
    Shared *shared = open_shared(arena, DIGITS_MODEL);
    rabbet_session *session = NULL;
    assert_succeeds(rabbet_session_create(shared->program, &session));
    assert_succeeds(feed(shared, session, MOST_IMAGES));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_until_cancelled, session), 0);
    void *error = NULL;
    while (pthread_tryjoin_np(thread, &error) != 0)
        rabbet_session_cancel(session);
    assert_fails(error, RABBET_CANCELLED, "cancelled");
    assert_succeeds(check_run(shared, session, MOST_IMAGES));
    rabbet_session_free(session);
    close_shared(shared);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_model_a_program_and_a_pool),
        cmocka_unit_test(so_they_do_in_other_formats),
        cmocka_unit_test(another_thread_may_cancel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
