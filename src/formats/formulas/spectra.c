#include "formats/formulas/spectra.h"

Value *build_real_fft(Builder *builder, Value *x, Value *lengths, int axis_count) {
    Value *spectrum = build_unsqueezed(builder, x, -1);
    for (int axis = -1; axis >= -axis_count; axis--) {
        Value *length = build(builder, "Gather", lengths, build_int(builder, axis_count + axis));
        // A transform along one axis is often written as one along two.
        if (axis < -1 && shape_dim(value_shape(x), axis) == 1 && value_is_constant(length) &&
            tensor_float(&length->tensor, 0) == 1)
            continue;
        spectrum = build_with(builder, "DFT", ATTRIBUTES(int_attribute("onesided", axis == -1)), spectrum,
                              build_cast(builder, length, RABBET_INT64), build_int(builder, axis - 1));
    }
    return spectrum;
}

Value *build_inverse_real_fft(Builder *builder, Value *spectrum, Value *lengths, int axis_count) {
    for (int axis = -axis_count; axis < 0; axis++) {
        Value *length = build(builder, "Gather", lengths, build_int(builder, axis_count + axis));
        AttributeList attributes =
            ATTRIBUTES(int_attribute("inverse", 1), int_attribute("onesided", axis == -1));
        spectrum = build_with(builder, "DFT", attributes, spectrum, build_cast(builder, length, RABBET_INT64),
                              build_int(builder, axis - 1));
    }
    return build_without_axis(builder, spectrum, -1);
}

Value *build_complex_fft(Builder *builder, Value *x, int axis_count, bool is_inverse) {
    for (int axis = -axis_count; axis < 0; axis++) {
        x = build_with(builder, "DFT", ATTRIBUTES(int_attribute("inverse", is_inverse)), x, NULL,
                       build_int(builder, axis - 1));
    }
    return x;
}
