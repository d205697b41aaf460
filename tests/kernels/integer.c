// Elementwise work on quantized values, and windows over images of bytes.
#include <math.h>

#include "kernels/harness.h"

static Coding random_coding(Harness *harness) {
    return (Coding){harness_between(harness, 0, 1) ? 0x80 : 0, (int32_t)harness_between(harness, 0, 255)};
}

static Rounder random_rounder(Harness *harness, int32_t lowest, int32_t steps) {
    int32_t below = (int32_t)harness_between(harness, 0, steps - 1);
    return (Rounder){(float)-below, (float)(steps - 1 - below), lowest + below,
                     harness_between(harness, 0, 1)};
}

static int decode(Coding coding, uint8_t byte) {
    return (byte ^ coding.flip) - coding.zero_point;
}

static int reference_round(const Rounder *rounder, double steps) {
    steps = isnan(steps) ? rounder->low : CLAMP(steps, rounder->low, rounder->high);
    return (int)(rounder->ties_away ? round(steps) : nearbyint(steps)) + rounder->zero_point;
}

// Half of the numbers are ties.
static void check_conversions(Harness *harness, DType dtype, int64_t count) {
    static const float oddities[] = {NAN, INFINITY, -INFINITY, 1e30F};
    int32_t steps = 1 << dtype_bits(dtype);
    Rounder rounder = random_rounder(harness, dtype_in(dtype, DTYPES_SIGNED) ? -steps / 2 : 0, steps);
    float *reals = harness_floats(harness, count);
    for (int64_t i = 0; i < count; i++)
        reals[i] = i % 9 == 8 ? oddities[i % 4] : (float)harness_between(harness, -steps, steps) / 8;
    Tensor integers = {dtype, .shape = SHAPE(count),
                       .data = harness_bytes(harness, dtype_bytes(dtype, count))};
    float *back = harness_floats(harness, count);
    harness->kernels->integer->quantize(reals, 0.25F, &rounder, dtype, integers.data, count);
    harness->kernels->integer->dequantize(integers.data, dtype, 0.25F, rounder.zero_point, back, count);
    for (int64_t i = 0; i < count; i++) {
        int expected = reference_round(&rounder, reals[i] * 4.0);
        assert_int_equal(tensor_int(&integers, i), expected);
        harness_compare("dequantize", i, back[i], (expected - rounder.zero_point) * 0.25, 0, 0);
    }
}

static void check_arithmetic(Harness *harness, int64_t count) {
    const IntegerKernels *kernels = harness->kernels->integer;
    ByteOperand operands[] = {{harness_random_bytes(harness, count), random_coding(harness), 0.75F},
                              {harness_random_bytes(harness, count), random_coding(harness), -0x1p-6F}};
    Rounder rounder = random_rounder(harness, -128, 256);
    const uint8_t *table = harness_random_bytes(harness, 256);
    uint8_t *sums = harness_bytes(harness, count);
    uint8_t *products = harness_bytes(harness, count);
    uint8_t *found = harness_bytes(harness, count);
    kernels->add(operands, &rounder, sums, count);
    kernels->multiply(operands, &rounder, products, count);
    kernels->look_up(table, operands[0].data, found, count);
    for (int64_t i = 0; i < count; i++) {
        double a = decode(operands[0].coding, operands[0].data[i]) * (double)operands[0].scale;
        double b = decode(operands[1].coding, operands[1].data[i]) * (double)operands[1].scale;
        assert_int_equal((int8_t)sums[i], reference_round(&rounder, a + b));
        assert_int_equal((int8_t)products[i], reference_round(&rounder, a * b));
        assert_int_equal(found[i], table[operands[0].data[i]]);
    }
}

static void check_pools(Harness *harness, int64_t channels) {
    int64_t rows = harness_between(harness, 1, 4);
    int64_t columns = harness_between(harness, 1, 4);
    ByteWindow window = {harness_random_bytes(harness, rows * columns * channels),
                         rows,
                         columns * channels,
                         columns,
                         channels,
                         channels,
                         random_coding(harness),
                         harness_bytes(harness, channels)};
    harness->kernels->integer_windows->largest(&window);
    const uint8_t *largest = window.output;
    window.output = harness_bytes(harness, channels);
    Rounder rounder = random_rounder(harness, 0, 256);
    harness->kernels->integer_windows->average(&window, (float)(rows * columns), &rounder);
    for (int64_t channel = 0; channel < channels; channel++) {
        int most = INT32_MIN;
        double sum = 0;
        for (int64_t tap = 0; tap < rows * columns; tap++) {
            int steps = decode(window.coding, window.first[tap * channels + channel]);
            most = MAX(most, steps);
            sum += steps;
        }
        assert_int_equal(decode(window.coding, largest[channel]), most);
        assert_int_equal(window.output[channel], reference_round(&rounder, sum / (double)(rows * columns)));
    }
}

static WindowAxis random_band_axis(Harness *harness) {
    WindowAxis axis = {.kernel = harness_between(harness, 1, 5),
                       .stride = harness_between(harness, 1, 2),
                       .dilation = harness_between(harness, 1, 2),
                       .pad_before = harness_between(harness, 0, 3),
                       .input = harness_between(harness, 1, 20),
                       .output = harness_between(harness, 1, 14)};
    return axis;
}

static int64_t reference_band_sum(const IntegerBand *band, int lanes, int64_t pixel, int64_t channel) {
    const Plane *plane = band->plane;
    int64_t sum = band->weights[channel];
    int64_t taps = 2 * band_pairs(plane);
    for (int64_t i = 0; i < plane->y.kernel * taps; i++) {
        int64_t y = axis_position(&plane->y, pixel / plane->x.output, i / taps);
        int64_t x = axis_position(&plane->x, pixel % plane->x.output, i % taps);
        int byte = axis_holds(&plane->y, y) && axis_holds(&plane->x, x)
                       ? band->image[(y * plane->x.input + x) * plane->channels + channel] ^ band->coding.flip
                       : band->coding.zero_point;
        sum += (int64_t)byte * (int16_t)(band->weights[(1 + i / 2) * lanes + channel] >> i % 2 * 16);
    }
    return sum;
}

static void check_band(Harness *harness) {
    int lanes = harness->kernels->lanes;
    Plane plane = {random_band_axis(harness), random_band_axis(harness), 1, harness_between(harness, 1, 20)};
    int64_t bytes = plane.y.input * plane.x.input * plane.channels;
    int64_t words = (1 + plane.y.kernel * band_pairs(&plane)) * lanes;
    int32_t *weights = harness_bytes(harness, words * sizeof(int32_t));
    for (int64_t i = 0; i < words; i++)
        weights[i] =
            (int32_t)(harness_between(harness, -255, 255) * 0x10000 + harness_between(harness, -255, 255));
    int64_t staged = axis_span(&plane.y, plane.y.output) * band_staged_width(&plane) + INTEGER_BAND_TILE;
    const uint8_t *image = harness_random_bytes(harness, bytes);
    IntegerBand band = {
        &plane,
        image,
        image + bytes,
        random_coding(harness),
        {0, plane.y.output},
        weights,
        harness_bytes(harness, staged * lanes * sizeof(int32_t)),
        harness_bytes(harness, (plane_pixels(&plane) + INTEGER_BAND_TILE) * 2 * lanes * sizeof(int32_t))};
    harness->kernels->integer_windows->depthwise(&band);
    for (int64_t pixel = 0; pixel < plane_pixels(&plane); pixel++) {
        for (int64_t channel = 0; channel < MIN(plane.channels, lanes); channel++)
            assert_int_equal(band.sums[pixel * 2 * lanes + channel],
                             reference_band_sum(&band, lanes, pixel, channel));
    }
}

static int64_t reference_quad_sum(const QuadStrip *job, const Kernels *kernels, int64_t place,
                                  int64_t channel) {
    const Plane *plane = job->plane;
    int64_t lanes = kernels->lanes;
    const int32_t *weights =
        job->weights + channel / lanes * lanes * (1 + quad_count(plane) * plane->x.kernel) + channel % lanes;
    int64_t sum = weights[0];
    for (int64_t i = 0; i < quad_count(plane) * QUAD_ROWS * plane->x.kernel; i++) {
        int64_t row = i / plane->x.kernel;
        int64_t y = axis_position(&plane->y, job->strip.y, row);
        int64_t x = axis_position(&plane->x, place, i % plane->x.kernel);
        uint8_t byte = row < plane->y.kernel && axis_holds(&plane->y, y) && axis_holds(&plane->x, x)
                           ? job->input[(y * plane->x.input + x) * plane->channels + channel] ^ job->flip
                           : job->padding;
        int32_t word = weights[(1 + row / QUAD_ROWS * plane->x.kernel + i % plane->x.kernel) * lanes];
        sum += (int64_t)(kernels->integer_gemm->wants_unsigned ? byte : (int8_t)byte) *
               (int8_t)(word >> row % QUAD_ROWS * 8);
    }
    return sum;
}

static void check_quads(Harness *harness) {
    const Kernels *kernels = harness->kernels;
    Plane plane = {random_band_axis(harness), random_band_axis(harness), 1, harness_between(harness, 1, 70)};
    int64_t width = round_up(plane.channels, kernels->lanes);
    int64_t words = (1 + quad_count(&plane) * plane.x.kernel) * width;
    int32_t *weights = harness_bytes(harness, words * sizeof(int32_t));
    for (int64_t i = 0; i < words; i++)
        weights[i] = (int32_t)harness_between(harness, -0x7F000000, 0x7F000000);
    Strip strip = {.y = harness_between(harness, 0, plane.y.output - 1),
                   .x = harness_between(harness, 0, plane.x.output - 1)};
    strip.count = harness_between(harness, 1, plane.x.output - strip.x);
    QuadStrip job = {
        &plane,
        harness_random_bytes(harness, plane.y.input * plane.x.input * plane.channels),
        random_coding(harness).flip,
        (uint8_t)harness_between(harness, 0, 255),
        strip,
        weights,
        harness_bytes(harness, quad_count(&plane) * quad_staged_words(&plane, strip.count) * sizeof(int32_t)),
        harness_bytes(harness, strip.count * width * sizeof(int32_t))};
    kernels->integer_quads(&job);
    for (int64_t i = 0; i < strip.count; i++) {
        for (int64_t channel = 0; channel < plane.channels; channel++)
            assert_int_equal(job.sums[i * width + channel],
                             reference_quad_sum(&job, kernels, strip.x + i, channel));
    }
}

void check_integer(Harness *harness) {
    static const DType dtypes[] = {RABBET_INT8, RABBET_UINT8, RABBET_INT16, RABBET_UINT16};
    for (int count = 1; count <= 150; count++) {
        check_conversions(harness, dtypes[harness_between(harness, 0, 3)], count);
        check_arithmetic(harness, count);
        check_pools(harness, count);
        check_band(harness);
        if (harness->kernels->integer_quads)
            check_quads(harness);
        arena_reset(harness->arena);
    }
}

enum { TIMED_BYTES = 1 << 16 };

typedef struct Trial {
    const IntegerKernels *kernels;
    ByteOperand operands[2];
    uint8_t *output;
} Trial;

static void run_add(void *context) {
    const Trial *trial = context;
    trial->kernels->add(trial->operands, &(Rounder){0, 255}, trial->output, TIMED_BYTES);
}

static void run_look_up(void *context) {
    const Trial *trial = context;
    trial->kernels->look_up(trial->operands[0].data, trial->operands[1].data, trial->output, TIMED_BYTES);
}

void time_integer(Harness *harness) {
    Trial trial = {harness->kernels->integer, .output = harness_bytes(harness, TIMED_BYTES)};
    for (int side = 0; side < 2; side++)
        trial.operands[side] =
            (ByteOperand){harness_random_bytes(harness, TIMED_BYTES), random_coding(harness), 0.5F};
    harness_time(harness, "integer add", TIMED_BYTES, "B", run_add, &trial);
    harness_time(harness, "table", TIMED_BYTES, "B", run_look_up, &trial);
}
