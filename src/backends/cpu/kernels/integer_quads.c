#include "backends/cpu/kernels/integer_words.h"

#ifdef ISA_DOT

// ---- Staging ----

// May spill over what follows.
static void fill_words(int32_t *to, int64_t count, Octets bytes) {
    for (int64_t i = 0; i < count; i += LANES)
        bits_store(to + i, (Bits)bytes);
}

// A row in the padding has a mask of 0, and so always gives the same vector.
typedef struct Quad {
    const uint8_t *rows[QUAD_ROWS];
    int64_t masks[QUAD_ROWS];
} Quad;

INLINE void interleave(const Quad *quad, uint8_t flip, int64_t at, int64_t count, int32_t *to) {
    Octets rows[QUAD_ROWS] = {0};
    UNROLL
    for (int i = 0; i < QUAD_ROWS; i++) {
        copy_few_bytes(&rows[i], quad->rows[i] + (at & quad->masks[i]), count);
        rows[i] ^= flip;
    }
    octets_store_interleaved(to + at, rows);
}

static void stage_quad(const QuadStrip *job, int64_t first_tap, int32_t *to) {
    enum { BYTES = sizeof(Octets) };
    const Plane *plane = job->plane;
    int64_t left = axis_position(&plane->x, job->strip.x, 0);
    int64_t right = left + axis_span(&plane->x, job->strip.count);
    int64_t begin = CLAMP(0, left, right);
    int64_t end = CLAMP(plane->x.input, begin, right);
    int64_t bytes = (end - begin) * plane->channels;
    uint8_t flip = job->flip;
    Octets padding = (Octets){0} + job->padding;
    Octets outside = padding ^ flip;
    Quad quad;
    for (int i = 0; i < QUAD_ROWS; i++) {
        int64_t y = axis_position(&plane->y, job->strip.y, first_tap + i);
        bool is_inside = first_tap + i < plane->y.kernel && axis_holds(&plane->y, y) && bytes > 0;
        quad.masks[i] = is_inside ? -1 : 0;
        quad.rows[i] = is_inside
                           ? job->input + ((job->strip.image * plane->y.input + y) * plane->x.input + begin) *
                                              plane->channels
                           : (const uint8_t *)&outside;
    }
    fill_words(to, (begin - left) * plane->channels, padding);
    to += (begin - left) * plane->channels;
    if (bytes < BYTES)
        interleave(&quad, flip, 0, bytes & (BYTES - 1), to);
    // The last vector overlaps the one before it.
    for (int64_t at = 0; bytes >= BYTES && at < bytes; at += BYTES)
        interleave(&quad, flip, MIN(at, bytes - BYTES), BYTES, to);
    fill_words(to + bytes, (right - end) * plane->channels, padding);
}

// ---- Summing. With a constant size of window, the weights stay in registers. ----

enum { MOST_HELD_WEIGHTS = 1 + 2 * 5 };

INLINE void sum_strip(const QuadStrip *job, int64_t quads, int64_t taps, bool holds_weights) {
    const Plane *plane = job->plane;
    int64_t channels = plane->channels;
    int64_t pixels = job->strip.count;
    int64_t quad_step = quad_staged_words(plane, pixels);
    int64_t tap_step = plane->x.dilation * channels;
    int64_t pixel_step = plane->x.stride * channels;
    int64_t held_count = holds_weights ? 1 + quads * taps : 1;
    int64_t sum_step = round_up(channels, LANES);
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        const int32_t *weights = job->weights + channel * (1 + quads * taps);
        Bits held[MOST_HELD_WEIGHTS];
        UNROLL
        for (int64_t i = 0; i < held_count; i++)
            held[i] = bits_load(weights + i * LANES);
        const int32_t *from = job->staged + channel;
        int32_t *to = job->sums + channel;
        for (int64_t pixel = 0; pixel < pixels; pixel++, from += pixel_step, to += sum_step) {
            Bits sum = held[0];
#pragma GCC unroll 2
            for (int64_t quad = 0; quad < quads; quad++) {
#pragma GCC unroll 5
                for (int64_t tap = 0; tap < taps; tap++) {
                    int64_t i = 1 + quad * taps + tap;
                    sum = bits_dot_quads(sum, bits_load(from + quad * quad_step + tap * tap_step),
                                         holds_weights ? held[i] : bits_load(weights + i * LANES));
                }
            }
            bits_store(to, sum);
        }
    }
}

void DOT_NAME(integer_quads)(const QuadStrip *job) {
    int64_t quads = quad_count(job->plane);
    int64_t taps = job->plane->x.kernel;
    for (int64_t quad = 0; quad < quads; quad++)
        stage_quad(job, quad * QUAD_ROWS,
                   job->staged + quad * quad_staged_words(job->plane, job->strip.count));
    if (quads == 1 && taps == 3)
        sum_strip(job, 1, 3, true);
    else if (quads == 2 && taps == 5)
        sum_strip(job, 2, 5, true);
    else
        sum_strip(job, quads, taps, false);
}

#endif
