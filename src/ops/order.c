#include "ops/order.h"

#include "graph/convert.h"

#define SIGN_BIT ((uint64_t)1 << 63)
#define INFINITY_BITS ((uint64_t)0x7FF << 52)
#define FLOAT32_INFINITY_BITS (0xFF << 23)

// Below this, insertion beats merging.
enum { SHORT_RUN = 8 };

// Scores are float32, and in 32 bits this loop vectorizes on any processor.
static void float32_keys(uint64_t *restrict to, const uint8_t *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, from + i * sizeof bits, sizeof bits);
        int32_t magnitude = bits & INT32_MAX;
        int32_t rank = bits < 0 ? -magnitude : magnitude;
        to[i] = (uint32_t)(magnitude > FLOAT32_INFINITY_BITS ? INT32_MAX : rank) ^ (uint32_t)INT32_MIN;
    }
}

void order_keys(uint64_t *to, const Tensor *tensor, int64_t offset, int64_t count) {
    const uint8_t *from = (const uint8_t *)tensor->data + offset * dtype_size(tensor->dtype);
    if (tensor->dtype == RABBET_FLOAT32) {
        float32_keys(to, from, count);
        return;
    }
    bool is_float = dtype_is_float(tensor->dtype);
    convert_elements(to, is_float ? RABBET_FLOAT64 : RABBET_INT64, from, tensor->dtype, count);
    if (is_float) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t magnitude = to[i] & ~SIGN_BIT;
            uint64_t sign = -(to[i] >> 63);
            to[i] = magnitude > INFINITY_BITS ? UINT64_MAX : SIGN_BIT + ((magnitude ^ sign) - sign);
        }
    } else if (tensor->dtype != RABBET_UINT64) {
        for (int64_t i = 0; i < count; i++)
            to[i] ^= SIGN_BIT;
    }
}

static void sort_by_insertion(Keyed *items, int64_t count) {
    for (int64_t next = 1; next < count; next++) {
        Keyed item = items[next];
        int64_t place = next;
        for (; place > 0 && items[place - 1].key > item.key; place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
}

// NOLINTNEXTLINE(misc-no-recursion): each level halves the count.
void order_sort(Keyed *items, Keyed *spare, int64_t count) {
    if (count <= SHORT_RUN) {
        sort_by_insertion(items, count);
        return;
    }
    int64_t half = count / 2;
    order_sort(items, spare, half);
    order_sort(items + half, spare, count - half);
    if (items[half - 1].key <= items[half].key)
        return;
    memcpy(spare, items, half * sizeof(Keyed));
    const Keyed *left = spare;
    const Keyed *right = items + half;
    Keyed *to = items;
    while (left < spare + half && right < items + count) {
        bool takes_right = right->key < left->key;
        *to++ = *(takes_right ? right : left);
        right += takes_right;
        left += !takes_right;
    }
    memcpy(to, left, (spare + half - left) * sizeof(Keyed));
}
