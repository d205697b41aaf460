#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/simd/panel.h"
#include "backends/cpu/simd/rounding.h"

// ---- Winograd's transforms ----

typedef int16_t Shorts __attribute__((vector_size(sizeof(Vector))));

INLINE void spread_line(Shorts *line, int64_t step) {
    Shorts second = line[step];
    Shorts third = line[2 * step];
    line[0] -= third;
    line[step] = second + third;
    line[2 * step] = third - second;
    line[3 * step] = second - line[3 * step];
}

// A constant added to every pixel reaches only the second point of the second row.
static void spread_tile(const IntegerTile *tile) {
    int16_t flip = tile->coding.flip ? 0 : -0x80;
    int16_t offset = (int16_t)(4 * (tile->coding.zero_point - 128));
    int64_t stride = tile->point_stride;
    for (int64_t channel = 0; channel < tile->channels; channel += 2 * LANES) {
        Shorts points[INTEGER_POINTS];
        uint8_t *to = tile->points + channel * sizeof(int16_t);
        UNROLL
        for (int i = 0; i < INTEGER_POINTS; i++)
            points[i] = (Shorts)bits_load_pairs(tile->pixels[i] + channel) ^ flip;
        UNROLL
        for (int i = 0; i < 4; i++)
            spread_line(points + 4 * i, 1);
        UNROLL
        for (int i = 0; i < 4; i++)
            spread_line(points + i, 4);
        points[5] -= offset;
        UNROLL
        for (int i = 0; i < INTEGER_POINTS; i++)
            bits_store(to + i * stride, (Bits)points[i]);
    }
}

INLINE void gather_line(const Words line[4], Words *to, int64_t step) {
    to[0] = line[0] + line[1] + line[2];
    to[step] = line[1] - line[2] - line[3];
}

static void gather_tiles(const IntegerTileSums *shared_sums) {
    const IntegerTileSums sums = *shared_sums;
    for (int64_t column = 0; column < sums.columns; column += LANES) {
        Bits bias = sums.bias ? bits_load_up_to(sums.bias + column, sums.columns - column) : (Bits){0};
        for (int64_t tile = 0; tile < sums.tiles; tile++) {
            const int32_t *from = sums.points + tile * PANEL_COLUMNS + column;
            Words halfway[8];
            Words pixels[4];
            UNROLL
            for (int y = 0; y < 4; y++) {
                Words line[4];
                UNROLL
                for (int x = 0; x < 4; x++, from += sums.point_stride)
                    line[x] = (Words)bits_load(from);
                gather_line(line, halfway + y, 4);
            }
            gather_line(halfway, pixels, 2);
            gather_line(halfway + 4, pixels + 1, 2);
            UNROLL
            for (int i = 0; i < 4; i++)
                bits_store(sums.pixels + (2 * (i / 2 * sums.tiles + tile) + i % 2) * PANEL_COLUMNS + column,
                           ((Bits)pixels[i] >> 2) + bias);
        }
    }
}

// ---- Depthwise convolution ----

// Any place in a row, or outside it. Lanes past the last channel hold whatever follows, if that can be read.
INLINE Bits load_carefully(const IntegerBand *band, const uint8_t *row, int64_t x) {
    if (!axis_holds(&band->plane->x, x))
        return bits_splat(band->coding.zero_point ^ band->coding.flip);
    const uint8_t *from = row + x * band->plane->channels;
    return bits_load_bytes_up_to(from, band->end - from);
}

INLINE void stage_edge(const IntegerBand *band, const uint8_t *row, Range places, int32_t *to) {
    const WindowAxis *axis = &band->plane->x;
    for (int64_t i = places.begin; i < places.end; i++) {
        Bits pair = load_carefully(band, row, axis_position(axis, i, 0)) |
                    load_carefully(band, row, axis_position(axis, i, 1)) << 16;
        bits_store(to + i * LANES, pair ^ band->coding.flip * 0x10001);
    }
}

static void stage_band(const IntegerBand *band) {
    const Plane *plane = band->plane;
    int64_t width = band_staged_width(plane);
    int64_t row_bytes = plane->x.input * plane->channels;
    int64_t step = plane->x.stride * plane->channels;
    int64_t apart = plane->x.dilation * plane->channels;
    Range inside = axis_outputs_inside(&plane->x, 1, axis_outputs_inside(&plane->x, 0, (Range){0, width}));
    Bits flip = bits_splat(band->coding.flip * 0x10001);
    Bits padding = bits_splat(band->coding.zero_point * 0x10001);
    int64_t top = axis_position(&plane->y, band->rows.begin, 0);
    int64_t bottom = top + axis_span(&plane->y, band->rows.end - band->rows.begin);
    int32_t *to = band->staged;
    for (int64_t y = top; y < bottom; y++, to += width * LANES) {
        if (!axis_holds(&plane->y, y)) {
            for (int64_t i = 0; i < width; i++)
                bits_store(to + i * LANES, padding);
            continue;
        }
        const uint8_t *row = band->image + y * row_bytes;
        bool is_safe = band->end - row >= row_bytes - plane->channels + LANES;
        int64_t end = is_safe ? inside.end : inside.begin;
        int64_t at = axis_position(&plane->x, inside.begin, 0) * plane->channels;
        stage_edge(band, row, (Range){0, inside.begin}, to);

#pragma GCC unroll 4
        for (int64_t i = inside.begin; i < end; i++, at += step)
            bits_store(to + i * LANES,
                       (bits_load_bytes(row + at) | bits_load_bytes(row + at + apart) << 16) ^ flip);
        stage_edge(band, row, (Range){end, width}, to);
    }
}

// Where the pairs of a window lie among the staged words.
typedef struct Pairs {
    int64_t rows;
    int64_t row_step;
    int64_t columns;
    int64_t column_step;
} Pairs;

INLINE void sum_tile(int pixels, Pairs pairs, const int32_t *weights, const int32_t *staged, int32_t *to) {
    Bits sums[INTEGER_BAND_TILE];
    UNROLL
    for (int i = 0; i < pixels; i++)
        sums[i] = bits_load(weights);
    for (int64_t row = 0; row < pairs.rows; row++, staged += pairs.row_step) {
#pragma GCC unroll 2
        for (int64_t column = 0; column < pairs.columns; column++) {
            weights += LANES;
            Bits weight = bits_load(weights);
            UNROLL
            for (int i = 0; i < pixels; i++)
                sums[i] = bits_dot_pairs(sums[i], weight,
                                         bits_load(staged + column * pairs.column_step + i * LANES));
        }
    }
    UNROLL
    for (int i = 0; i < pixels; i++)
        bits_store(to + i * 2 * LANES, sums[i]);
}

// A row's last tile spills into the next row, which is written after it.
INLINE void sum_band(const IntegerBand *band, int64_t row_pairs) {
    enum { HALF_TILE = INTEGER_BAND_TILE / 2 };
    const Plane *plane = band->plane;
    const int32_t *weights = band->weights;
    int64_t width = plane->x.output;
    int64_t row_words = band_staged_width(plane) * LANES;
    Pairs pairs = {plane->y.kernel, plane->y.dilation * row_words, row_pairs,
                   2 * plane->x.dilation / plane->x.stride * LANES};
    for (int64_t y = 0; y < band->rows.end - band->rows.begin; y++) {
        const int32_t *staged = band->staged + y * plane->y.stride * row_words;
        int32_t *sums = band->sums + y * width * 2 * LANES;
        int64_t x = 0;
        for (; x + HALF_TILE < width; x += INTEGER_BAND_TILE)
            sum_tile(INTEGER_BAND_TILE, pairs, weights, staged + x * LANES, sums + x * 2 * LANES);
        if (x < width)
            sum_tile(HALF_TILE, pairs, weights, staged + x * LANES, sums + x * 2 * LANES);
    }
}

static void depthwise(const IntegerBand *band) {
    const Plane plane = *band->plane;
    IntegerBand own = *band;
    own.plane = &plane;
    stage_band(&own);
    if (band_pairs(&plane) == 2)
        sum_band(&own, 2);
    else
        sum_band(&own, band_pairs(&plane));
}

INLINE void sum_pixel(IntegerPixel pixel, int64_t channel, int64_t count) {
    const int32_t *weights = pixel.weights + channel * (1 + pixel.pairs);
    Bits flip = bits_splat(pixel.coding.flip * 0x10001);
    Bits sum = bits_load(weights);
    for (int64_t i = 0; i < pixel.pairs; i++) {
        Bits pair = bits_load_bytes_up_to(pixel.taps[2 * i] + channel, count) |
                    bits_load_bytes_up_to(pixel.taps[2 * i + 1] + channel, count) << 16;
        sum = bits_dot_pairs(sum, bits_load(weights + (1 + i) * LANES), pair ^ flip);
    }
    bits_store(pixel.sums + channel, sum);
}

static void depthwise_pixel(const IntegerPixel *shared_pixel) {
    const IntegerPixel pixel = *shared_pixel;
    int64_t channel = 0;
    for (; channel + LANES <= pixel.channels; channel += LANES)
        sum_pixel(pixel, channel, LANES);
    if (channel < pixel.channels)
        sum_pixel(pixel, channel, pixel.channels - channel);
}

// ---- Pooling ----

INLINE void take_largest(const ByteWindow *window, int64_t channel, int64_t count) {
    Octets most = {0};
    for (int64_t row = 0; row < window->rows; row++) {
        const uint8_t *from = window->first + row * window->row_stride + channel;
        for (int64_t column = 0; column < window->columns; column++) {
            Octets bytes = {0};
            copy_few_bytes(&bytes, from + column * window->column_stride, count);
            most = octets_max(most, bytes ^ window->coding.flip);
        }
    }
    most ^= window->coding.flip;
    copy_few_bytes(window->output + channel, &most, count);
}

// The last vector overlaps the one before it.
static void largest(const ByteWindow *window) {
    enum { BYTES = sizeof(Octets) };
    if (window->channels < BYTES)
        take_largest(window, 0, window->channels & (BYTES - 1));
    for (int64_t channel = 0; window->channels >= BYTES && channel < window->channels; channel += BYTES)
        take_largest(window, MIN(channel, window->channels - BYTES), BYTES);
}

static void average(const ByteWindow *window, float divisor, const Rounder *shared_rounder) {
    enum { RUN = 1 << 16 }; // so many steps cannot overflow
    const LaneRounder rounder = lane_rounder(shared_rounder);
    for (int64_t channel = 0; channel < window->channels; channel += LANES) {
        int64_t count = window->channels - channel;
        Vector total = vector_zero();
        for (int64_t row = 0; row < window->rows; row++) {
            const uint8_t *from = window->first + row * window->row_stride + channel;
            for (int64_t column = 0; column < window->columns;) {
                Bits sum = {0};
                for (int64_t end = MIN(column + RUN, window->columns); column < end; column++)
                    sum += decode_bytes(bits_load_bytes_up_to(from + column * window->column_stride, count),
                                        window->coding);
                total += bits_to_floats(sum);
            }
        }
        bits_store_bytes_up_to(window->output + channel, round_steps(&rounder, total / divisor), count);
    }
}

const IntegerWindowKernels ISA_NAME(integer_windows_kernels) = {spread_tile,     gather_tiles, depthwise,
                                                                depthwise_pixel, largest,      average};
