// Fourier transforms, and the front end of TensorFlow's speech models.
#include <inttypes.h>
#include <math.h>

#include "formats/formulas/spectra.h"
#include "formats/tensorflow/lower/families.h"
#include "formats/tensorflow/lower/layers.h"

static const double half_turn = 3.14159265358979323846;

// The names end with 2D or 3D, unless there is one axis.
static int count_axes(const Node *node) {
    return strstr(node->op_name, "3D") ? 3 : strstr(node->op_name, "2D") ? 2 : 1;
}

static bool is_inverse(const Node *node) {
    return node->op_name[0] == 'I';
}

static Error *lower_complex_fft(Lowering *lowering) {
    const Node *node = lowering->node;
    return lower_to(lowering, build_complex_fft(lowering->builder, lowering_input(lowering, 0),
                                                count_axes(node), is_inverse(node)));
}

static Error *lower_real_fft(Lowering *lowering) {
    Builder *builder = lowering->builder;
    int count = count_axes(lowering->node);
    Value *x = lowering_input(lowering, 0);
    Value *lengths = lowering_input(lowering, 1);
    REQUIRE(!shape_differs(value_shape(lengths), &SHAPE(count)),
            "fft_length must be a list of %d, but has the shape %s", count,
            shape_text(value_shape(lengths)).text);
    return lower_to(lowering, is_inverse(lowering->node) ? build_inverse_real_fft(builder, x, lengths, count)
                                                         : build_real_fft(builder, x, lengths, count));
}

// ---- Speech. Its tables are computed in float64, and fold into constants. ----

static Value *build_double(Builder *builder, Value *value) {
    return build_cast(builder, value, RABBET_FLOAT64);
}

// `first`, and so on in steps of 1.
static Value *build_ramp(Builder *builder, Value *count, double first) {
    return build_with_number(builder, "Add", build_double(builder, build_counting(builder, count)), first);
}

static Value *build_hann_window(Builder *builder, int64_t length) {
    Value *angles = build_with_number(builder, "Mul", build_ramp(builder, build_size(builder, length), 0),
                                      half_turn / (double)length);
    Value *sines = build(builder, "Sin", angles);
    return build_cast(builder, build(builder, "Mul", sines, sines), RABBET_FLOAT32);
}

// From [samples, channels] to [channels, frames, bins]. A frame is padded to a power of two.
static Error *lower_spectrogram(Lowering *lowering) {
    Builder *builder = lowering->builder;
    int64_t window = lowering_take_int(lowering, "window_size", 0);
    int64_t stride = lowering_take_int(lowering, "stride", 0);
    REQUIRE(window >= 2 && window <= INT32_MAX && stride >= 1 && stride <= INT32_MAX,
            "there cannot be windows of %" PRId64 " samples with the stride %" PRId64, window, stride);
    int64_t length = 2;
    while (length < window)
        length *= 2;
    Value *channels = build_permuted(builder, tensorflow_ranked_input(lowering, 0, 2), INTS(1, 0));
    Sliding sliding = {1, .channels_last = true, .strides = {stride}, .dilations = {1}};
    Value *frames = build_windows_along(builder, &sliding, 0, window, channels, NULL);
    frames = build(builder, "Mul", frames, build_hann_window(builder, window));
    Value *spectra = build_real_fft(builder, frames, build_size(builder, length), 1);
    const char *op_name =
        lowering_take_int(lowering, "magnitude_squared", 0) ? "ReduceSumSquare" : "ReduceL2";
    return lower_to(lowering, build_with(builder, op_name, ATTRIBUTES(int_attribute("keepdims", 0)), spectra,
                                         build_size(builder, -1)));
}

typedef struct MelBands {
    double lowest; // in hertz
    double highest;
    int64_t count;
} MelBands;

// Pitch is the logarithm of 1 + frequency / this.
static const double mel_corner = 700;

// [bins, bands]: triangles that are evenly spaced in pitch, each reaching the centres of its neighbours.
static Value *build_mel_weights(Builder *builder, MelBands bands, Value *bin_count, Value *sample_rate) {
    Value *gaps = build_double(builder, build_with_number(builder, "Sub", bin_count, 1));
    Value *bin_width = build(
        builder, "Div", build_with_number(builder, "Mul", build_double(builder, sample_rate), 0.5), gaps);
    Value *bins = build_unsqueezed(builder, build_ramp(builder, bin_count, 0), 1);
    Value *ratios = build_with_number(builder, "Div", build(builder, "Mul", bins, bin_width), mel_corner);
    Value *pitches = build(builder, "Log", build_with_number(builder, "Add", ratios, 1));
    double bottom = log1p(bands.lowest / mel_corner);
    double spacing = (log1p(bands.highest / mel_corner) - bottom) / (double)(bands.count + 1);
    Value *places =
        build_with_number(builder, "Div", build_with_number(builder, "Sub", pitches, bottom), spacing);
    Value *distances =
        build(builder, "Abs",
              build(builder, "Sub", places, build_ramp(builder, build_size(builder, bands.count), 1)));
    Value *weights = build_with_number(
        builder, "Max", build(builder, "Sub", build_scalar(builder, RABBET_FLOAT64, 1), distances), 0);
    // The bin nearest to the lowest frequency is left out.
    Value *lowest = build(builder, "Div", build_scalar(builder, RABBET_FLOAT64, bands.lowest), bin_width);
    Value *is_heard = build(builder, "Greater", bins, build_with_number(builder, "Add", lowest, 0.5));
    return build_cast(builder, build(builder, "Mul", weights, build_double(builder, is_heard)),
                      RABBET_FLOAT32);
}

// [bands, coefficients]
static Value *build_cosine_weights(Builder *builder, int64_t bands, int64_t coefficients) {
    Value *middles = build_unsqueezed(builder, build_ramp(builder, build_size(builder, bands), 0.5), 1);
    Value *products =
        build(builder, "Mul", middles, build_ramp(builder, build_size(builder, coefficients), 0));
    Value *cosines =
        build(builder, "Cos", build_with_number(builder, "Mul", products, half_turn / (double)bands));
    return build_cast(builder, build_with_number(builder, "Mul", cosines, sqrt(2 / (double)bands)),
                      RABBET_FLOAT32);
}

// The input is a spectrogram of squared magnitudes.
static Error *lower_cepstrum(Lowering *lowering) {
    Builder *builder = lowering->builder;
    MelBands bands = {lowering_take_float(lowering, "lower_frequency_limit", 20),
                      lowering_take_float(lowering, "upper_frequency_limit", 4000),
                      lowering_take_int(lowering, "filterbank_channel_count", 40)};
    int64_t coefficients = lowering_take_int(lowering, "dct_coefficient_count", 13);
    REQUIRE(bands.lowest >= 0 && bands.highest > bands.lowest, "the frequencies cannot run from %g to %g",
            bands.lowest, bands.highest);
    REQUIRE(coefficients >= 1 && coefficients <= bands.count && bands.count <= INT32_MAX,
            "%" PRId64 " bands cannot give %" PRId64 " coefficients", bands.count, coefficients);
    Value *powers = tensorflow_ranked_input(lowering, 0, 3);
    Value *weights = build_mel_weights(builder, bands, build_dim(builder, powers, 2),
                                       build_lone(builder, lowering_input(lowering, 1)));
    Value *energies = build(builder, "MatMul", build(builder, "Sqrt", powers), weights);
    Value *levels = build(builder, "Log", build_with_number(builder, "Max", energies, 1e-12));
    return lower_to(
        lowering, build(builder, "MatMul", levels, build_cosine_weights(builder, bands.count, coefficients)));
}

static const TensorflowRule rules[] = {
    {"AudioSpectrogram", lower_spectrogram},
    {"FFT", lower_complex_fft, .takes_complex = true},
    {"FFT2D", lower_complex_fft, .takes_complex = true},
    {"FFT3D", lower_complex_fft, .takes_complex = true},
    {"IFFT", lower_complex_fft, .takes_complex = true},
    {"IFFT2D", lower_complex_fft, .takes_complex = true},
    {"IFFT3D", lower_complex_fft, .takes_complex = true},
    {"IRFFT", lower_real_fft, .takes_complex = true},
    {"IRFFT2D", lower_real_fft, .takes_complex = true},
    {"IRFFT3D", lower_real_fft, .takes_complex = true},
    {"Mfcc", lower_cepstrum},
    {"RFFT", lower_real_fft, .takes_complex = true},
    {"RFFT2D", lower_real_fft, .takes_complex = true},
    {"RFFT3D", lower_real_fft, .takes_complex = true},
};

const TensorflowFamily tensorflow_signal_lowerings = {rules, COUNT_OF(rules)};
