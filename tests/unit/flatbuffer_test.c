#include "wire/flatbuffer.h"

#include <stdlib.h>

#include "support/testing.h"
#include "wire/flexbuffer.h"

typedef struct Sample {
    const FlatSchema *schema;
    int64_t small;
    int64_t large;
    float ratio;
    const char *name;
    FlatArray sizes;
    FlatArray blob;
    VECTOR(struct Sample *) children;
    FlatUnion choice;
} Sample;

enum { LEAF_FIELD_COUNT = 6, FLIP_COUNT = 20000 };

static const FlatSchema leaves[2];

static const FlatField fields[] = {
    FLAT_FIELD(Sample, small, 0, SINGLE, INT8, .fallback = 1),
    FLAT_FIELD(Sample, large, 1, SINGLE, INT64),
    FLAT_FIELD(Sample, ratio, 2, SINGLE, FLOAT, .variants = 1),
    FLAT_FIELD(Sample, name, 3, SINGLE, TEXT),
    FLAT_FIELD(Sample, sizes, 4, REPEATED, INT64),
    FLAT_FIELD(Sample, blob, 5, BULK, UINT8),
    FLAT_FIELD(Sample, children, 6, REPEATED, TABLE, .schema = &leaves[1]),
    FLAT_FIELD(Sample, choice, 7, SINGLE, UNION, .schema = leaves, .tag_count = 2),
};
static const FlatSchema leaves[2] = {[1] = {"Leaf", sizeof(Sample), fields, LEAF_FIELD_COUNT}};
static const FlatSchema schema = FLAT_SCHEMA("Sample", Sample, fields);

static Bytes write_out(Arena *arena, const Sample *sample) {
    FlatEncoding encoding = flat_encode(arena, sample, 1, "TEST");
    char *data = arena_buffer(arena, encoding.size + 1);
    FILE *stream = fmemopen(data, encoding.size + 1, "w");
    flat_write(&encoding, stream);
    assert_int_equal(ftell(stream), encoding.size);
    fclose(stream);
    return (Bytes){(const uint8_t *)data, encoding.size};
}

static Bytes sample_bytes(Arena *arena) {
    Sample leaf = {&leaves[1], 1, .name = "leaf", .blob = {"weights", 7, FLAT_UINT8}};
    Sample root = {
        &schema, -3, INT64_MIN, 0.5F, "root", {(int64_t[]){4, -5}, 2, FLAT_INT64}, .choice = {1, &leaf}};
    VECTOR_PUSH(arena, &root.children, &leaf);
    return write_out(arena, &root);
}

ARENA_TEST(what_is_written_is_read) {
    Bytes bytes = sample_bytes(arena);
    assert_true(flat_has_identifier(bytes, "TEST"));
    Sample *root = NULL;
    assert_succeeds(flat_decode(arena, &schema, 1, bytes, (void **)&root));
    assert_true(root->small == -3 && root->large == INT64_MIN && root->ratio == 0.5F);
    assert_int_equal(flat_int(root->sizes, 1), -5);
    assert_int_equal((uintptr_t)root->sizes.data % sizeof(int64_t), 0);
    const Sample *leaf = root->choice.table;
    assert_string_equal(leaf->name, "leaf");
    assert_int_equal(leaf->small, 1);
    assert_memory_equal(leaf->blob.data, "weights", 7);
    assert_int_equal((uintptr_t)leaf->blob.data % FLAT_BULK_ALIGNMENT, 0);
    assert_ptr_equal(root->children.items[0]->blob.data, leaf->blob.data);
    assert_succeeds(flat_decode(arena, &schema, 2, bytes, (void **)&root));
    assert_true(root->ratio == 0);
}

// In memory of just that size, so that a sanitizer sees any read past the end.
static Bytes damaged_copy(Arena *arena, Bytes bytes, uint64_t *state) {
    uint8_t *copy = memcpy(malloc(bytes.size), bytes.data, bytes.size);
    arena_defer(arena, free, copy);
    for (int flips = 0; flips < 2 && state; flips++)
        copy[random_below(state, bytes.size)] ^= 1 << random_below(state, 8);
    return (Bytes){copy, bytes.size};
}

ARENA_TEST(every_truncation_is_noticed) {
    Bytes bytes = sample_bytes(arena);
    void *root = NULL;
    for (bytes.size--; bytes.size > 0; bytes.size--)
        assert_fails(flat_decode(arena, &schema, 1, damaged_copy(arena, bytes, NULL), &root), RABBET_INVALID,
                     "truncated");
}

ARENA_TEST(flipped_bits_are_refused_or_can_be_written_again) {
    Bytes bytes = sample_bytes(arena);
    uint64_t state = 1;
    for (int i = 0; i < FLIP_COUNT; i++) {
        Arena *scratch = arena_child(arena);
        void *root = NULL;
        Error *error = flat_decode(scratch, &schema, 1, damaged_copy(scratch, bytes, &state), &root);
        if (error)
            assert_fails(error, RABBET_INVALID, "damaged");
        else
            write_out(scratch, root);
        arena_destroy(scratch);
    }
}

ARENA_TEST(aliased_tables_cannot_multiply_the_work) {
    enum { COUNT = 2000 };
    Sample small = {&leaves[1]};
    Sample large = {&leaves[1], .sizes = {ARENA_ARRAY(arena, int64_t, COUNT), COUNT, FLAT_INT64}};
    Sample sample = {&schema, 1};
    for (int i = 0; i < COUNT; i++)
        VECTOR_PUSH(arena, &sample.children, i == 0 ? &large : &small);
    Bytes bytes = write_out(arena, &sample);
    uint32_t *references =
        (uint32_t *)memmem(bytes.data, bytes.size, &(uint32_t){COUNT}, sizeof(uint32_t)) + 1;
    for (int i = 1; i < COUNT; i++)
        references[i] = references[i - 1] - sizeof(uint32_t);
    void *root = NULL;
    assert_fails(flat_decode(arena, &schema, 1, bytes, &root), RABBET_INVALID, "over and over");
}

static void visit(Flex value, int depth) {
    if (value.bytes.size > 0)
        assert_non_null(memchr(value.bytes.data, value.bytes.data[value.bytes.size - 1], value.bytes.size));
    for (int i = 0; i < value.count && depth > 0; i++) {
        flex_key(&value, i);
        visit(flex_item(&value, i), depth - 1);
    }
}

ARENA_TEST(a_flexible_map_is_read_back_and_survives_damage) {
    FlexEntry entries[] = {
        {"z", FLEX_INT, -7}, {"ratio", FLEX_FLOAT, .real = 0.25}, {"a", FLEX_TEXT, .text = "same"}};
    Bytes bytes = flex_build_map(arena, entries, COUNT_OF(entries));
    Flex map = flex_root(bytes);
    assert_string_equal(flex_key(&map, 0), "a");
    assert_string_equal(flex_key(&map, 2), "z");
    assert_int_equal(flex_item(&map, 2).integer, -7);
    assert_true(flex_item(&map, 1).real == 0.25);
    assert_memory_equal(flex_item(&map, 0).bytes.data, "same", 4);
    assert_int_equal(flex_item(&map, 3).kind, FLEX_INVALID);
    uint64_t state = 1;
    for (int i = 0; i < FLIP_COUNT; i++)
        visit(flex_root(damaged_copy(arena, bytes, &state)), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read),
        cmocka_unit_test(every_truncation_is_noticed),
        cmocka_unit_test(flipped_bits_are_refused_or_can_be_written_again),
        cmocka_unit_test(aliased_tables_cannot_multiply_the_work),
        cmocka_unit_test(a_flexible_map_is_read_back_and_survives_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
