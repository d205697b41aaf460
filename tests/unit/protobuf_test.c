#include "wire/protobuf.h"

#include <stdlib.h>

#include "support/testing.h"

typedef struct Sample {
    ProtoHeader header;
    int64_t count;
    float ratio;
    double precise;
    const char *name;
    Bytes blob;
    const struct Sample *inner;
    VECTOR(int64_t) sizes;
    VECTOR(float) weights;
    VECTOR(const char *) labels;
    VECTOR(const struct Sample *) children;
    ProtoPacked levels;
    ProtoPacked reals;
} Sample;

static const ProtoSchema schema;

static const ProtoField fields[] = {
    PROTO_FIELD(Sample, count, 1, SINGLE, INT),
    PROTO_FIELD(Sample, ratio, 2, SINGLE, FLOAT),
    PROTO_FIELD(Sample, precise, 3, SINGLE, DOUBLE),
    PROTO_FIELD(Sample, name, 4, SINGLE, TEXT),
    PROTO_FIELD(Sample, blob, 5, SINGLE, BYTES),
    PROTO_FIELD(Sample, inner, 6, SINGLE, MESSAGE, &schema),
    PROTO_FIELD(Sample, sizes, 7, REPEATED, INT),
    PROTO_FIELD(Sample, weights, 8, REPEATED, FLOAT),
    PROTO_FIELD(Sample, labels, 9, REPEATED, TEXT),
    PROTO_FIELD(Sample, children, 10, REPEATED, MESSAGE, &schema),
    PROTO_FIELD(Sample, levels, 11, PACKED, INT),
    PROTO_FIELD(Sample, reals, 12, PACKED, FLOAT),
};
static const ProtoSchema schema = PROTO_SCHEMA("Sample", Sample, fields);

// clang-format off
#define BYTES(text) {(const uint8_t *)(text), sizeof(text) - 1}
// clang-format on

// The outermost fields of one message.
static const Bytes pieces[] = {
    BYTES("\x08\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"), // count: -2
    BYTES("\x15\0\0\0\x3f"),                               // ratio: 0.5
    BYTES("\x19\0\0\0\0\0\0\x04\x40"),                     // precise: 2.5
    BYTES("\x22\x02hi"),                                   // name
    BYTES("\x2a\x03x\0z"),                                 // blob
    BYTES("\x32\x02\x08\x07"),                             // inner { count: 7 }
    BYTES("\x32\x03\x22\x01n"),                            // inner { name: "n" }
    BYTES("\x38\x01"),                                     // sizes: 1
    BYTES("\x3a\x03\xac\x02\x03"),                         // sizes: [300, 3]
    BYTES("\x42\x04\0\0\x80\x3f"),                         // weights: [1]
    BYTES("\x45\0\0\0\x40"),                               // weights: 2
    BYTES("\x4a\x01p"),                                    // labels
    BYTES("\x4a\x00"),                                     // labels: ""
    BYTES("\x52\x02\x08\x00"),                             // children { count: 0 }
    BYTES("\x52\x00"),                                     // children {}
    BYTES("\x5a\x02\x05\x06"),                             // levels: [5, 6]
    BYTES("\x58\x81\x02"),                                 // levels: 257
    BYTES("\x62\x04\0\0\x40\x40"),                         // reals: [3]
    BYTES("\xa2\x06\x02??"),                               // field 100
};

static Bytes join_pieces(Arena *arena, int count) {
    VECTOR(uint8_t) bytes = {0};
    for (int i = 0; i < count; i++) {
        for (size_t at = 0; at < pieces[i].size; at++)
            VECTOR_PUSH(arena, &bytes, pieces[i].data[at]);
    }
    return (Bytes){bytes.items, bytes.count};
}

static const Sample *decode_sample(Arena *arena, Bytes bytes) {
    void *message = NULL;
    assert_succeeds(proto_decode(arena, &schema, bytes, &message));
    return message;
}

// From a block of exactly that size, so that a sanitizer sees any read past the end.
static Error *try_decode(Arena *arena, Bytes bytes) {
    uint8_t *copy = malloc(MAX(bytes.size, 1));
    void *message = NULL;
    Bytes exact = {memcpy(copy, bytes.data, bytes.size), bytes.size};
    Error *error = proto_decode(arena, &schema, exact, &message);
    assert_true(error || !proto_glance(&schema, exact).has_misfit);
    free(copy);
    return error;
}

ARENA_TEST(single_fields_are_decoded) {
    Bytes bytes = join_pieces(arena, COUNT_OF(pieces));
    const Sample *sample = decode_sample(arena, bytes);
    assert_true(sample->count == -2 && sample->ratio == 0.5F && sample->precise == 2.5);
    assert_string_equal(sample->name, "hi");
    assert_int_equal(sample->blob.size, 3);
    assert_ptr_equal(sample->blob.data, memmem(bytes.data, bytes.size, "x\0z", 3));
}

ARENA_TEST(a_message_that_comes_twice_is_merged) {
    const Sample *inner = decode_sample(arena, join_pieces(arena, COUNT_OF(pieces)))->inner;
    assert_int_equal(inner->count, 7);
    assert_string_equal(inner->name, "n");
}

ARENA_TEST(repeats_may_be_packed_or_not) {
    const Sample *sample = decode_sample(arena, join_pieces(arena, COUNT_OF(pieces)));
    assert_true(sample->sizes.count == 3 && sample->weights.count == 2 && sample->labels.count == 2);
    assert_memory_equal(sample->sizes.items, ((int64_t[]){1, 300, 3}), 3 * sizeof(int64_t));
    assert_memory_equal(sample->weights.items, ((float[]){1, 2}), 2 * sizeof(float));
    assert_string_equal(sample->labels.items[0], "p");
    assert_string_equal(sample->labels.items[1], "");
}

ARENA_TEST(packed_arrays_are_views_unless_they_come_in_pieces) {
    Bytes bytes = join_pieces(arena, COUNT_OF(pieces));
    const Sample *sample = decode_sample(arena, bytes);
    assert_int_equal(sample->reals.capacity, 0);
    assert_ptr_equal(sample->reals.bytes.data, memmem(bytes.data, bytes.size, "\0\0\x40\x40", 4));
    int16_t levels[4] = {0};
    assert_succeeds(proto_unpack_integers(sample->levels.bytes, 3, sizeof *levels, levels));
    assert_memory_equal(levels, ((int16_t[]){5, 6, 257, 0}), sizeof levels);
    assert_fails(proto_unpack_integers(sample->levels.bytes, 2, 2, levels), RABBET_INVALID, "there are 3");
    assert_fails(proto_unpack_integers(sample->levels.bytes, 4, 2, levels), RABBET_INVALID, "there are 3");
    assert_fails(proto_unpack_integers((Bytes)BYTES("\x80"), 1, 2, levels), RABBET_INVALID, "malformed");
}

ARENA_TEST(presence_and_unknown_fields_are_kept) {
    const Sample *sample = decode_sample(arena, join_pieces(arena, COUNT_OF(pieces)));
    assert_true(PROTO_HAS(sample->children.items[0], count));
    assert_false(PROTO_HAS(sample->children.items[1], count));
    assert_string_equal(sample->children.items[1]->name, "");
    assert_null(sample->children.items[1]->inner);
    const Bytes *last = &pieces[COUNT_OF(pieces) - 1];
    assert_int_equal(sample->header.unknown.count, 1);
    assert_int_equal(sample->header.unknown.items[0].size, last->size);
    assert_memory_equal(sample->header.unknown.items[0].data, last->data, last->size);
}

ARENA_TEST(a_cut_within_any_field_is_called_truncation) {
    for (int whole = 0; whole < COUNT_OF(pieces); whole++) {
        Bytes bytes = join_pieces(arena, whole + 1);
        assert_succeeds(try_decode(arena, bytes));
        for (size_t missing = 1; missing < pieces[whole].size; missing++) {
            Bytes cut = {bytes.data, bytes.size - missing};
            assert_fails(try_decode(arena, cut), RABBET_INVALID, "truncated");
            assert_false(proto_glance(&schema, cut).has_misfit);
        }
    }
    assert_fails(try_decode(arena, (Bytes)BYTES("\x2a\x64xy")), RABBET_INVALID,
                 "has 4 bytes, and needs at least 102");
}

ARENA_TEST(damage_is_named_and_placed) {
    static const struct {
        Bytes bytes;
        const char *mention;
    } cases[] = {
        {BYTES("\x08\x01\x00\x00"), "byte 2: Sample has a malformed field"},
        {BYTES("\x0f"), "malformed"},
        {BYTES("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"), "malformed"},
        {BYTES("\x32\x02\x22\x05\x08\x01\x08\x01\x08\x01"), "damaged at byte 2"},
        {BYTES("\x0a\x01\x01"), "count is encoded as another type"},
        {BYTES("\x22\x02h\0"), "name holds a zero byte"},
        {BYTES("\x42\x03\0\0\0"), "weights holds part of a number"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(try_decode(arena, cases[i].bytes), RABBET_INVALID, cases[i].mention);
}

static Bytes nest(Arena *arena, int depth) {
    enum { PREFIX = 3 }; // the tag, and the length in two bytes
    uint8_t *bytes = ARENA_ARRAY(arena, uint8_t, depth * PREFIX);
    for (int level = 0; level < depth; level++) {
        int length = (depth - level - 1) * PREFIX;
        memcpy(bytes + level * PREFIX, (uint8_t[]){0x32, 0x80 | (length & 0x7f), length >> 7}, PREFIX);
    }
    return (Bytes){bytes, depth * PREFIX};
}

ARENA_TEST(nesting_is_limited) {
    assert_succeeds(try_decode(arena, nest(arena, PROTO_MAX_DEPTH)));
    assert_fails(try_decode(arena, nest(arena, PROTO_MAX_DEPTH + 1)), RABBET_UNSUPPORTED, "nested");
}

ARENA_TEST(mutated_input_is_decoded_or_refused) {
    enum { ROUNDS = 20000 };
    Bytes original = join_pieces(arena, COUNT_OF(pieces));
    Arena *scratch = arena_child(arena);
    uint64_t seed = 1;
    int refused = 0;
    for (int round = 0; round < ROUNDS; round++) {
        arena_reset(scratch);
        uint8_t *bytes = arena_copy(scratch, original.data, original.size);
        for (int change = 0; change <= round % 3; change++)
            bytes[random_below(&seed, original.size)] = (uint8_t)random_below(&seed, 256);
        Error *error = try_decode(scratch, (Bytes){bytes, original.size});
        if (error) {
            assert_fails(error, RABBET_INVALID, "the file is");
            refused++;
        }
    }
    assert_in_range(refused, 1, ROUNDS - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(single_fields_are_decoded),
        cmocka_unit_test(a_message_that_comes_twice_is_merged),
        cmocka_unit_test(repeats_may_be_packed_or_not),
        cmocka_unit_test(packed_arrays_are_views_unless_they_come_in_pieces),
        cmocka_unit_test(presence_and_unknown_fields_are_kept),
        cmocka_unit_test(a_cut_within_any_field_is_called_truncation),
        cmocka_unit_test(damage_is_named_and_placed),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(mutated_input_is_decoded_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
