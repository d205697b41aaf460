#include "base/arena.h"

#include "base/layout.h"
#include "base/machine.h"
#include "base/map.h"
#include "base/vector.h"
#include "support/testing.h"

ARENA_TEST(allocations_are_zeroed_aligned_and_apart) {
    enum { COUNT = 200 };
    uint64_t seed = 1;
    uint8_t *pieces[COUNT];
    size_t sizes[COUNT];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT; i++) {
            sizes[i] = 1 + random_below(&seed, i % 10 == 0 ? 40000 : 300);
            pieces[i] = ARENA_ARRAY(arena, uint8_t, sizes[i]);
            assert_int_equal(pieces[i][0] | pieces[i][sizes[i] - 1], 0);
            memset(pieces[i], i + 1, sizes[i]);
            assert_int_equal((uintptr_t)arena_buffer(arena, i) % BUFFER_ALIGNMENT, 0);
        }
        for (int i = 0; i < COUNT; i++)
            assert_true(pieces[i][0] == i + 1 && pieces[i][sizes[i] - 1] == i + 1);
        arena_reset(arena);
    }
}

ARENA_TEST(a_reset_arena_reuses_its_memory) {
    void *small = arena_buffer(arena, 100);
    void *large = arena_buffer(arena, 1 << 20);
    arena_reset(arena);
    assert_ptr_equal(arena_buffer(arena, 1 << 19), large);
    assert_ptr_equal(arena_buffer(arena, 200), small);
}

typedef struct Mark {
    char *log;
    char letter;
} Mark;

static void write_mark(void *resource) {
    const Mark *mark = resource;
    mark->log[strlen(mark->log)] = mark->letter;
}

ARENA_TEST(cleanups_run_children_first_and_latest_first) {
    char log[8] = "";
    Mark marks[] = {{log, 'a'}, {log, 'b'}, {log, 'c'}};
    Arena *parent = arena_child(arena);
    arena_defer(arena_child(parent), write_mark, &marks[0]);
    arena_defer(parent, write_mark, &marks[2]);
    arena_defer(parent, write_mark, &marks[1]);
    arena_reset(parent);
    arena_destroy(parent);
    assert_string_equal(log, "abc");
}

static Error *ask_for_too_much(void *arena) {
    arena_buffer(arena_child(arena), SIZE_MAX / 2);
    return NULL;
}

static Error *overflow_the_size(void *arena) {
    arena_allocate(arena, SIZE_MAX / 8 + 2, 8);
    return NULL;
}

ARENA_TEST(exhaustion_is_an_error_and_the_arena_lives_on) {
    const char *kept = arena_format(arena, "%s %d", "kept", 1);
    assert_fails(arena_protect(arena, ask_for_too_much, arena), RABBET_OUT_OF_MEMORY, "memory");
    assert_fails(arena_protect(arena, overflow_the_size, arena), RABBET_OUT_OF_MEMORY, "memory");
    assert_string_equal(arena_string(arena, kept), "kept 1");
}

ARENA_TEST(a_map_and_a_vector_keep_everything_as_they_grow) {
    enum { COUNT = 5000 };
    Map map = {0};
    VECTOR(char *) keys = {0};
    assert_null(map_get(&map, ""));
    for (int i = 0; i < COUNT; i++) {
        VECTOR_PUSH(arena, &keys, arena_format(arena, "layer%d", i));
        map_put(arena, &map, keys.items[i], keys.items[i]);
    }
    for (int i = 0; i < COUNT; i++)
        assert_ptr_equal(map_get(&map, arena_format(arena, "layer%d", i)), keys.items[i]);
    assert_null(map_get(&map, "layer"));
    map_put(arena, &map, "layer7", &map);
    assert_ptr_equal(map_get(&map, keys.items[7]), &map);
    assert_int_equal(map.count, COUNT);
}

static bool collide(const rabbet_lifetime *a, const rabbet_lifetime *b) {
    return MAX(a->first_step, b->first_step) <= MIN(a->last_step, b->last_step) &&
           MAX(a->offset, b->offset) < MIN(a->offset + a->bytes, b->offset + b->bytes);
}

ARENA_TEST(buffers_that_live_together_never_overlap) {
    uint64_t seed = 2;
    for (int round = 0; round < 300; round++) {
        int count = (int)random_below(&seed, 40);
        rabbet_lifetime *buffers = ARENA_ARRAY(arena, rabbet_lifetime, count);
        for (int i = 0; i < count; i++) {
            buffers[i].bytes = random_below(&seed, 5) * random_below(&seed, 1000);
            buffers[i].first_step = (int)random_below(&seed, 20);
            buffers[i].last_step = buffers[i].first_step + (int)random_below(&seed, 6);
        }
        size_t total = layout_place(arena, buffers, count);
        for (int i = 0; i < count; i++) {
            assert_int_equal(buffers[i].offset % LAYOUT_ALIGNMENT, 0);
            assert_true(buffers[i].offset + buffers[i].bytes <= total);
            for (int other = 0; other < i; other++)
                assert_false(collide(&buffers[i], &buffers[other]));
        }
    }
}

ARENA_TEST(a_chain_needs_two_buffers) {
    rabbet_lifetime buffers[50];
    for (int i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = (rabbet_lifetime){1024, i, i + 1};
    assert_int_equal(layout_place(arena, buffers, COUNT_OF(buffers)), 2048);
}

ARENA_TEST(a_huge_layout_keeps_living_buffers_apart) {
    enum { COUNT = 4000 };
    rabbet_lifetime *buffers = ARENA_ARRAY(arena, rabbet_lifetime, COUNT);
    uint64_t seed = 1;
    for (int i = 0; i < COUNT; i++)
        buffers[i] = (rabbet_lifetime){1 + random_below(&seed, 900), i,
                                       i + (int)random_below(&seed, i % 4 ? COUNT : 9)};
    layout_place(arena, buffers, COUNT);
    int clashes = 0;
    for (const rabbet_lifetime *a = buffers; a < buffers + COUNT; a++) {
        for (const rabbet_lifetime *b = a + 1; b < buffers + COUNT && b->first_step <= a->last_step; b++)
            clashes += a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
    }
    assert_int_equal(clashes, 0);
}

ARENA_TEST(an_impossible_layout_does_not_wrap_to_a_small_one) {
    rabbet_lifetime buffers[32];
    for (int i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = (rabbet_lifetime){(size_t)1 << 59, 0, 0};
    assert_true(layout_place(arena, buffers, COUNT_OF(buffers)) >= (size_t)1 << 59);
}

static Error *take_twice_the_machine(void *arena) {
    enum { PARTS = 4 };
    for (int i = 0; i < 2 * PARTS; i++)
        arena_allocate(arena, memory_available() / PARTS, 1);
    return NULL;
}

// The kernel would grant each part, since none is touched.
static void more_than_the_machine_has_is_refused(void **state) {
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip(); // it would touch the shadow of it all
#endif
    Arena *arena = arena_create();
    assert_fails(arena_initialize(arena, take_twice_the_machine, arena), RABBET_OUT_OF_MEMORY,
                 "more are needed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_are_zeroed_aligned_and_apart),
        cmocka_unit_test(a_reset_arena_reuses_its_memory),
        cmocka_unit_test(cleanups_run_children_first_and_latest_first),
        cmocka_unit_test(exhaustion_is_an_error_and_the_arena_lives_on),
        cmocka_unit_test(more_than_the_machine_has_is_refused),
        cmocka_unit_test(a_map_and_a_vector_keep_everything_as_they_grow),
        cmocka_unit_test(buffers_that_live_together_never_overlap),
        cmocka_unit_test(a_chain_needs_two_buffers),
        cmocka_unit_test(a_huge_layout_keeps_living_buffers_apart),
        cmocka_unit_test(an_impossible_layout_does_not_wrap_to_a_small_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
