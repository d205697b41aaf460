// Checks every kernel on every instruction set that this processor has.
//
//     kernels_test [--time] [PATTERN]
//
// --time also prints each kernel's speed. A pattern such as 'gemm on avx*' picks some of the tests.
#include <stdio.h>

#include "backends/cpu/isa.h"
#include "kernels/harness.h"

typedef struct Suite {
    const char *name;
    void (*check)(Harness *harness);
    void (*time)(Harness *harness);
} Suite;

#define LIST_SUITE(name) {#name, check_##name, time_##name},
static const Suite suites[] = {KERNEL_SUITES(LIST_SUITE)};

typedef struct Case {
    char name[64];
    const Suite *suite;
    bool is_timed;
    Harness harness;
} Case;

static Error *run_suite(void *context) {
    Case *test = context;
    test->suite->check(&test->harness);
    if (test->is_timed)
        test->suite->time(&test->harness);
    return NULL;
}

static void run_case(void **state) {
    Case *test = *state;
    test->harness.arena = arena_create();
    assert_non_null(test->harness.arena);
    assert_succeeds(arena_protect(test->harness.arena, run_suite, test));
    arena_destroy(test->harness.arena);
}

int main(int argc, char **argv) {
    enum { MOST_CASES = 4 * COUNT_OF(suites) };
    bool is_timed = argc > 1 && text_equal(argv[1], "--time");
    if (argc > 1 + is_timed)
        cmocka_set_test_filter(argv[1 + is_timed]);

    Case cases[MOST_CASES];
    struct CMUnitTest tests[MOST_CASES];
    int count = 0;
    for (int isa = 0; isa_available(isa); isa++) {
        for (int i = 0; i < COUNT_OF(suites); i++, count++) {
            Case *test = &cases[count];
            *test = (Case){.suite = &suites[i], .is_timed = is_timed, .harness.kernels = isa_available(isa)};
            snprintf(test->name, sizeof test->name, "%s on %s%s", suites[i].name, test->harness.kernels->name,
                     test->harness.kernels->integer_gemm->has_dot_product ? " with dot products" : "");
            tests[count] = (struct CMUnitTest){test->name, run_case, .initial_state = test};
        }
    }
    return _cmocka_run_group_tests("kernels", tests, count, NULL, NULL);
}
