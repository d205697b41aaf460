#include "graph/convert.h"

#include <math.h>

#include "support/testing.h"

static const DType halves[] = {RABBET_FLOAT16, RABBET_BFLOAT16};

ARENA_TEST(every_code_survives_decoding_and_encoding) {
    for (DType dtype = 0; dtype <= RABBET_INT2; dtype++) {
        for (uint32_t code = 0; dtype_in(dtype, DTYPES_MINIFLOAT) && code < 1U << dtype_bits(dtype); code++) {
            double number = minifloat_decode(dtype, code);
            uint32_t back = minifloat_encode(dtype, number, false);
            assert_true(isnan(number) ? isnan(minifloat_decode(dtype, back)) : back == code);
        }
    }
}

ARENA_TEST(the_fast_loops_widen_as_the_general_one_does) {
    for (int i = 0; i < COUNT_OF(halves); i++) {
        for (uint32_t code = 0; code <= UINT16_MAX; code++) {
            float wide = 0;
            convert_elements(&wide, RABBET_FLOAT32, &(uint16_t){code}, halves[i], 1);
            double expected = minifloat_decode(halves[i], code);
            assert_true(isnan(expected) ? isnan(wide)
                                        : wide == expected && !signbit(wide) == !signbit(expected));
        }
    }
}

// Every tie of either format is a multiple of 2^12, so those and their neighbours are the hard cases.
ARENA_TEST(the_fast_loops_narrow_as_the_general_one_does) {
    enum { COUNT = 3 << 20 };
    float *numbers = arena_buffer(arena, COUNT * sizeof(float));
    uint16_t *codes = arena_buffer(arena, COUNT * sizeof(uint16_t));
    for (uint32_t k = 0; k < COUNT; k++)
        memcpy(&numbers[k], &(uint32_t){(k / 3 << 12) + k % 3 - 1}, sizeof(float));
    for (int i = 0; i < COUNT_OF(halves); i++) {
        convert_elements(codes, halves[i], numbers, RABBET_FLOAT32, COUNT);
        for (int k = 0; k < COUNT; k++)
            assert_int_equal(codes[k], minifloat_encode(halves[i], numbers[k], false));
    }
}

ARENA_TEST(large_integers_round_once) {
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++) {
        int shift = (int)random_below(&seed, 40);
        uint64_t near_tie = ((random_below(&seed, 1 << 25) | 1) << shift) + random_below(&seed, 3) - 1;
        uint64_t bits = round % 2 ? near_tie : -near_tie;
        float number = 0;
        convert_elements(&number, RABBET_FLOAT32, &bits, RABBET_UINT64, 1);
        assert_true(number == (float)bits);
        convert_elements(&number, RABBET_FLOAT32, &bits, RABBET_INT64, 1);
        assert_true(number == (float)(int64_t)bits);
    }
}

ARENA_TEST(floats_truncate_and_then_wrap) {
    const float numbers[] = {-1.9F, 1.9F, 200, NAN, -0.0F};
    int8_t bytes[COUNT_OF(numbers)];
    convert_elements(bytes, RABBET_INT8, numbers, RABBET_FLOAT32, COUNT_OF(numbers));
    assert_memory_equal(bytes, ((int8_t[]){-1, 1, -56, 0, 0}), sizeof bytes);
    convert_elements(bytes, RABBET_BOOL, numbers, RABBET_FLOAT32, COUNT_OF(numbers));
    assert_memory_equal(bytes, ((int8_t[]){1, 1, 1, 1, 0}), sizeof bytes);
}

ARENA_TEST(packed_integers_fill_the_low_bits_first) {
    uint8_t packed[2];
    int64_t back[3];
    convert_elements(packed, RABBET_INT4, (int64_t[]){-8, 7, 9}, RABBET_INT64, 3);
    assert_memory_equal(packed, ((uint8_t[]){0x78, 0x09}), sizeof packed);
    convert_elements(back, RABBET_INT64, packed, RABBET_INT4, 3);
    assert_memory_equal(back, ((int64_t[]){-8, 7, -7}), sizeof back);
}

ARENA_TEST(any_type_converts_to_any_other_from_unaligned_memory) {
    enum { COUNT = 601 };
    uint8_t *source = ARENA_ARRAY(arena, uint8_t, COUNT * sizeof(double) + 1);
    double *middle = ARENA_ARRAY(arena, double, COUNT);
    uint8_t bits[COUNT];
    uint8_t back[COUNT];
    for (int i = 0; i < COUNT; i++)
        bits[i] = i % 7 < 3;
    const DTypeSet have_zero = DTYPES_ALL & ~DTYPE(FLOAT8_E8M0);
    for (DType from = 0; from <= RABBET_INT2; from++) {
        for (DType to = 0; to <= RABBET_INT2; to++) {
            if (!dtype_in(from, have_zero) || !dtype_in(to, have_zero))
                continue;
            convert_elements(middle, from, bits, RABBET_UINT8, COUNT);
            memcpy(source + 1, middle, dtype_bytes(from, COUNT));
            convert_elements(middle, to, source + 1, from, COUNT);
            convert_elements(back, RABBET_UINT8, middle, to, COUNT);
            assert_memory_equal(back, bits, COUNT);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_survives_decoding_and_encoding),
        cmocka_unit_test(the_fast_loops_widen_as_the_general_one_does),
        cmocka_unit_test(the_fast_loops_narrow_as_the_general_one_does),
        cmocka_unit_test(large_integers_round_once),
        cmocka_unit_test(floats_truncate_and_then_wrap),
        cmocka_unit_test(packed_integers_fill_the_low_bits_first),
        cmocka_unit_test(any_type_converts_to_any_other_from_unaligned_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
