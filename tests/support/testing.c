#include "support/testing.h"

typedef struct ArenaTest {
    void (*body)(Arena *arena);
    Arena *arena;
} ArenaTest;

static Error *run_body(void *context) {
    const ArenaTest *test = context;
    test->body(test->arena);
    return NULL;
}

void run_in_arena(void (*body)(Arena *arena)) {
    ArenaTest test = {body, arena_create()};
    assert_non_null(test.arena);
    assert_succeeds(arena_protect(test.arena, run_body, &test));
    arena_destroy(test.arena);
}

void check_outcome(Error *error, int status, const char *mention, const char *file, int line) {
    bool is_expected = error ? (int)error->status == status && strstr(error->message, mention) : status == 0;
    if (!is_expected)
        print_error("expected status %d and '%s', but got status %d and '%s'\n", status, mention,
                    error ? (int)error->status : 0, error ? error->message : "");
    error_free(error);
    if (!is_expected)
        _fail(file, line);
}

uint64_t random_below(uint64_t *state, uint64_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 24) % limit;
}

void random_floats(uint64_t *state, float *out_floats, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        out_floats[i] = (float)random_below(state, 1 << 24) / (1 << 23) - 1;
}
