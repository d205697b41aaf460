// Fourier transforms.
#include <math.h>

#include "formats/formulas/arranging.h"
#include "formats/tflite/raise/families.h"
#include "graph/constant.h"

enum { DFT_LENGTH = 1, DFT_AXIS };
enum { STFT_STEP = 1, STFT_WINDOW, STFT_LENGTH };
enum {
    LEAST_FFT_LENGTH = 64, // below it a product is as quick, and delegates can take it
    MAX_BASIS_ELEMENTS = 1 << 26,
};

// A DFT of [..., samples, parts], which gives [..., bins, result_parts].
typedef struct Transform {
    Dim length;
    Dim samples;
    Dim parts;
    Dim bins;
    Dim result_parts;
    bool is_inverse;
} Transform;

// From half of a spectrum, each sample also stands for its mirror image, unless it is its own.
static double sample_weight(const Transform *transform, int64_t sample) {
    if (!transform->is_inverse)
        return 1;
    bool has_image = transform->result_parts == 1 && sample > 0 && 2 * sample < transform->length;
    return (has_image ? 2 : 1) / (double)transform->length;
}

// [samples * parts, bins * result_parts]
static Value *build_basis(Builder *builder, const Transform *transform) {
    Shape shape = SHAPE(transform->samples * transform->parts, transform->bins * transform->result_parts);
    Value *basis = constant_create(builder->graph, RABBET_FLOAT32, shape);
    float *element = basis->tensor.data;
    double turn = (transform->is_inverse ? 2 : -2) * M_PI / (double)transform->length;
    for (int64_t row = 0; row < shape.dims[0]; row++) {
        int64_t sample = row / transform->parts;
        double weight = sample_weight(transform, sample);
        for (int64_t bin = 0; bin < transform->bins; bin++) {
            double angle = turn * (double)(sample * bin % transform->length);
            bool is_imaginary = row % transform->parts == 1;
            *element++ = (float)(weight * (is_imaginary ? -sin(angle) : cos(angle)));
            if (transform->result_parts == 2)
                *element++ = (float)(weight * (is_imaginary ? cos(angle) : sin(angle)));
        }
    }
    return basis;
}

// Cuts or pads the axis of samples.
static Value *build_fitted(Builder *builder, Value *x, Dim samples) {
    Dim present = shape_dim(value_shape(x), -2);
    if (present == samples)
        return x;
    if (!dim_is_known(present) || present < samples)
        x = build(builder, "Pad", x, build_ints(builder, INTS(0, samples)), NULL, build_size(builder, -2));
    return build_stretch(builder, x, -2, NULL, build_size(builder, samples));
}

static bool fits_rfft(const Transform *transform) {
    Dim length = transform->length;
    return !transform->is_inverse && transform->parts == 1 && transform->bins == length / 2 + 1 &&
           length >= LEAST_FFT_LENGTH && length <= INT32_MAX && (length & (length - 1)) == 0;
}

// Each row is an image of height 1.
static Value *build_rfft(Builder *builder, Value *rows, const Transform *transform) {
    Shape shape = SHAPE(shape_dim(value_shape(rows), 0), 1, transform->bins);
    ValueList operands =
        VALUES(build_unsqueezed(builder, rows, 1), build_int32_list(builder, INTS(1, transform->length)));
    Value *spectrum = tflite_emit(builder, "RFFT2D", NO_ATTRIBUTES, operands, RABBET_COMPLEX64, shape);
    Value *real = tflite_emit(builder, "REAL", NO_ATTRIBUTES, VALUES(spectrum), RABBET_FLOAT32, shape);
    Value *imaginary = tflite_emit(builder, "IMAG", NO_ATTRIBUTES, VALUES(spectrum), RABBET_FLOAT32, shape);
    return build_pack(builder, VALUES(real, imaginary), 3);
}

static Value *build_transform(Builder *builder, Value *x, const Transform *transform) {
    Value *outer = build_dims(builder, x, 0, -2);
    Value *rows = build(builder, "Reshape", build_fitted(builder, x, transform->samples),
                        build_ints(builder, INTS(-1, transform->samples * transform->parts)));
    Value *spectra = fits_rfft(transform) ? build_rfft(builder, rows, transform)
                                          : build(builder, "MatMul", rows, build_basis(builder, transform));
    return build_reshaped(builder, spectra,
                          VALUES(outer, build_ints(builder, INTS(transform->bins, transform->result_parts))));
}

// The fallback if it is omitted, and unknown unless it is a constant.
static Dim constant_operand(const Node *node, int slot, Dim fallback) {
    const Value *operand = node_input(node, slot);
    return operand ? tensor_element(&operand->tensor, 0) : fallback;
}

static Transform read_transform(const Node *node, int axis) {
    const Shape *input = value_shape(node->inputs[0]);
    const Shape *output = value_shape(node->outputs[0]);
    Transform transform = {
        .parts = shape_dim(input, -1),
        .bins = shape_dim(output, axis),
        .result_parts = shape_dim(output, -1),
        .is_inverse = node_int(node, "inverse") != 0,
    };
    Dim present = input->dims[axis];
    transform.length = constant_operand(node, DFT_LENGTH, transform.is_inverse ? transform.bins : present);
    transform.samples = transform.result_parts == 1 ? transform.length / 2 + 1 : transform.length;
    if (present > 0)
        transform.samples = MIN(transform.samples, present);
    return transform;
}

static Error *raise_dft(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *x = node->inputs[0];
    TRY(tflite_require_rank(raising, x, MAX_RANK));
    int rank = value_rank(x);
    int axis = 0;
    Dim given_axis = constant_operand(node, DFT_AXIS, -2);
    if (!dim_is_known(given_axis))
        return tflite_refuse(raising, "along a computed axis");
    TRY(shape_axis(given_axis, rank, &axis));
    Transform transform = read_transform(node, axis);
    if (!shape_is_static(&SHAPE(transform.length, transform.parts, transform.bins)))
        return tflite_refuse(raising, "of an open length");
    double elements =
        (double)(transform.samples * transform.parts) * (double)(transform.bins * transform.result_parts);
    if (!fits_rfft(&transform) && elements > MAX_BASIS_ELEMENTS)
        return tflite_refuse(raising,
                             "of so great a length, unless it is real, one-sided and a power of two");
    Value *spectra = build_transform(builder, build_axes_swapped(builder, x, axis, rank - 2), &transform);
    return raise_to(raising, build_axes_swapped(builder, spectra, axis, rank - 2));
}

static Error *raise_stft(Raising *raising) {
    Builder *builder = raising->builder;
    const Node *node = raising->node;
    Value *signal = node->inputs[0];
    Value *window = node_input(node, STFT_WINDOW);
    Dim length = window ? tensor_count(&window->tensor) : shape_dim(value_shape(signal), 1);
    if (node_input(node, STFT_LENGTH))
        length = dim_merge(window ? length : DIM_UNKNOWN, constant_operand(node, STFT_LENGTH, 0));
    if (!dim_is_known(length))
        return tflite_refuse(raising, "of an open frame length");
    Value *step = build(builder, "Squeeze", build_cast(builder, node->inputs[STFT_STEP], RABBET_INT64));
    Value *limit = build_with_number(builder, "Sub", build_dim(builder, signal, 1), (double)(length - 1));
    Value *starts = build(builder, "Range", build_int(builder, 0), build(builder, "Squeeze", limit), step);
    Value *places = build(builder, "Add", build_unsqueezed(builder, starts, 1),
                          build_counting(builder, build_size(builder, length)));
    Value *frames = build_taken(builder, signal, 1, places);
    if (window) {
        Value *column = build_unsqueezed(builder, build_cast(builder, window, signal->tensor.dtype), 1);
        frames = build(builder, "Mul", frames, column);
    }
    return raise_to(raising,
                    build_with(builder, "DFT", node_attributes(node), frames, build_int(builder, length)));
}

static const TfliteRaisingRule rules[] = {
    {"DFT", TFLITE_REALS, raise_dft},
    {"STFT", TFLITE_REALS, raise_stft},
};

const TfliteRaisingFamily tflite_signal_raisings = {rules, COUNT_OF(rules)};
