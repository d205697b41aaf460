// Quantizing a model, and the options for that.
#include "driver/quantize.h"

#include "api/host.h"
#include "quantize/ranges.h"

rabbet_error *rabbet_options_set_quantization(rabbet_options *options, rabbet_quantization_mode mode,
                                              rabbet_dtype activations, rabbet_dtype weights,
                                              unsigned flags) {
    unsigned ends = RABBET_INTEGER_INPUTS | RABBET_INTEGER_OUTPUTS;
    REQUIRE((unsigned)mode <= RABBET_QUANTIZE_WEIGHTS, "there is no mode of quantization %d", (int)mode);
    REQUIRE(!(flags & ~(ends | RABBET_PER_TENSOR)), "there are no flags of quantization %#x", flags);
    REQUIRE(dtype_in(activations, DTYPE(UNDEFINED) | DTYPE(INT8) | DTYPE(UINT8) | DTYPE(INT16)),
            "activations can be int8, uint8 or int16, not %s", dtype_name(activations));
    REQUIRE(dtype_in(weights, DTYPE(UNDEFINED) | DTYPE(INT8) | DTYPE(INT4)),
            "weights can be int8 or int4, not %s", dtype_name(weights));
    REQUIRE(mode == RABBET_QUANTIZE_STATIC || (!activations && !(flags & ends)),
            "only static quantization has a type of activations, and integer inputs and outputs");
    REQUIRE(mode == RABBET_QUANTIZE_WEIGHTS || weights != RABBET_INT4,
            "int4 is only for the mode that quantizes weights alone");
    options->quantizing.scheme = (Scheme){mode,
                                          activations,
                                          weights,
                                          .is_per_tensor = flags & RABBET_PER_TENSOR,
                                          .has_integer_inputs = flags & RABBET_INTEGER_INPUTS,
                                          .has_integer_outputs = flags & RABBET_INTEGER_OUTPUTS};
    return NULL;
}

rabbet_error *rabbet_options_set_calibration(rabbet_options *options, const char *method) {
    return method_parse(method, &options->quantizing.method);
}

void rabbet_options_set_samples(rabbet_options *options, int64_t count, rabbet_sample_function read,
                                void *context) {
    options->quantizing.samples = (SampleSource){count, read, context};
}

void rabbet_options_set_max_error(rabbet_options *options, double max_error) {
    options->quantizing.max_error = max_error;
}

void rabbet_options_set_progress_handler(rabbet_options *options,
                                         void (*handler)(void *context, const char *task, int64_t done,
                                                         int64_t total),
                                         void *context) {
    options->quantizing.progress = (Progress){handler, context};
}

rabbet_error *rabbet_model_quantize(rabbet_model *model, const char *path, const rabbet_options *options,
                                    rabbet_quantization **out_quantization) {
    return model_quantize(model, path, options_or_defaults(options), &host_table, out_quantization);
}

void rabbet_quantization_free(rabbet_quantization *quantization) {
    quantization_free(quantization);
}
