// What every C test needs: cmocka, an arena, and assertions about errors.
#pragma once

// cmocka's header does not include what it uses.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"

// Defines a test whose body has a fresh `arena`. List it with cmocka_unit_test.
#define ARENA_TEST(name)                   \
    static void name##_body(Arena *arena); \
    static void name(void **state) {       \
        (void)state;                       \
        run_in_arena(name##_body);         \
    }                                      \
    static void name##_body(Arena *arena __attribute__((unused)))

void run_in_arena(void (*body)(Arena *arena));

#define assert_succeeds(expression) check_outcome(expression, 0, "", __FILE__, __LINE__)
// The message must contain `mention`.
#define assert_fails(expression, status, mention) \
    check_outcome(expression, status, mention, __FILE__, __LINE__)

void check_outcome(Error *error, int status, const char *mention, const char *file, int line);

// Seeded, so that a failure repeats. The state may start at any number.
uint64_t random_below(uint64_t *state, uint64_t limit);
// Uniform in [-1, 1).
void random_floats(uint64_t *state, float *out_floats, int64_t count);
