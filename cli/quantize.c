#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "calibration.h"
#include "json.h"
#include "load.h"

enum { BAR_WIDTH = 30 };

// ---- Options ----

static rabbet_quantization_mode parse_mode(const char *argument) {
    static const char *const names[] = {[RABBET_QUANTIZE_STATIC] = "static",
                                        [RABBET_QUANTIZE_DYNAMIC] = "dynamic",
                                        [RABBET_QUANTIZE_WEIGHTS] = "weights"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!argument || strcasecmp(argument, names[i]) == 0)
            return i;
    fail_usage("--mode takes static, dynamic or weights, not '%s'", argument);
}

static rabbet_dtype parse_type(const char *argument, const char *complaint) {
    static const rabbet_dtype dtypes[] = {RABBET_INT8, RABBET_UINT8, RABBET_INT16, RABBET_INT4};
    if (!argument)
        return RABBET_UNDEFINED;
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        if (strcasecmp(argument, rabbet_dtype_name(dtypes[i])) == 0)
            return dtypes[i];
    fail_usage("%s, not '%s'", complaint, argument);
}

static double parse_max_error(const char *argument) {
    char *end = NULL;
    double error = strtod(argument, &end);
    if (*end || !(error > 0) || isinf(error))
        fail_usage("--max-error takes a number above 0, as in 0.05, not '%s'", argument);
    return error;
}

static void check_call(const Call *call, rabbet_quantization_mode mode) {
    if (!call->output)
        fail_usage("quantize needs a file to write, as in -o int8.onnx");
    if (mode == RABBET_QUANTIZE_STATIC && !call->calibration)
        fail_usage(
            "static quantization needs samples: give --calibration DATA, or --mode dynamic or weights");
    if (call->error_limit && !call->calibration)
        fail_usage("--max-error needs samples to measure on: give --calibration DATA");
    if (call->method && mode != RABBET_QUANTIZE_STATIC)
        fail_usage("--method is only for --mode static, since the others take no ranges from samples");
}

static void set_options(const Call *call, rabbet_quantization_mode mode, rabbet_options *options) {
    unsigned flags = (call->per_tensor ? RABBET_PER_TENSOR : 0) |
                     (call->integer_inputs ? RABBET_INTEGER_INPUTS : 0) |
                     (call->integer_outputs ? RABBET_INTEGER_OUTPUTS : 0);
    check_option(rabbet_options_set_quantization(
        options, mode, parse_type(call->activations, "--activations takes int8, uint8 or int16"),
        parse_type(call->weights, "--weights takes int8 or int4"), flags));
    if (call->method)
        check_option(rabbet_options_set_calibration(options, call->method));
    if (call->error_limit)
        rabbet_options_set_max_error(options, parse_max_error(call->error_limit));
}

// The cursor stays on the line below, so that a message can follow at any time.
static void draw_progress(void *context, const char *task, int64_t done, int64_t total) {
    const char **latest_task = context;
    static const char full[BAR_WIDTH + 1] = "##############################";
    fprintf(stderr, "%s%-28s [%-*.*s] %lld/%lld\033[K\n", task == *latest_task && done > 1 ? "\033[A" : "",
            task, BAR_WIDTH, (int)(done * BAR_WIDTH / total), full, (long long)done, (long long)total);
    *latest_task = task;
}

// ---- The report ----

// Weights that are outside the file were written just before it. An older file is some other model's.
static json_int_t size_written(const char *path, time_t start) {
    struct stat status;
    json_int_t bytes = stat(path, &status) == 0 ? status.st_size : 0;
    if (stat(text_format("%s.data", path), &status) == 0 && status.st_mtime >= start)
        bytes += status.st_size;
    return bytes;
}

// JSON has no infinity.
static json_t *number_or_null(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

static void print_json(const Call *call, const rabbet_quantization *done, json_int_t bytes) {
    json_t *layers = json_array();
    for (int i = 0; i < done->float_layer_count; i++)
        json_array_append_new(layers, json_pack("{ss so}", "node", json_safe(done->float_layers[i]), "harm",
                                                number_or_null(done->harms[i])));
    json_t *ends = json_array();
    for (int i = 0; i < done->integer_end_count; i++)
        json_array_append_new(ends, json_pack("{ss sf si}", "name", json_safe(done->integer_ends[i]), "scale",
                                              (double)done->scales[i], "zero_point", done->zero_points[i]));
    json_t *report = check_memory(json_pack(
        "{ss sI ss? so sI si so so}", "file", json_safe(call->output), "size_bytes", bytes, "method",
        done->method, "relative_error", number_or_null(done->measured_count > 0 ? done->error : NAN),
        "measured_samples", (json_int_t)done->measured_count, "quantized_layers", done->layer_count,
        "float_layers", layers, "integer_ends", ends));
    puts(json_format(report));
    json_decref(report);
}

static void print_report(const Call *call, const rabbet_quantization *done, json_int_t bytes) {
    printf("Wrote %s: %.3g %s, with %s quantized%s%s\n", text_printable(call->output),
           (double)bytes / (bytes < 999500 ? 1e3 : 1e6), bytes < 999500 ? "kB" : "MB",
           text_counted(done->layer_count, "layer"), done->method ? ", calibrated by " : "",
           done->method ? done->method : "");
    if (done->measured_count > 0)
        printf(
            "Relative error: %.3g on %s\n", done->error,
            text_counted(done->measured_count, call->error_limit ? "held-out sample" : "calibration sample"));
    if (done->float_layer_count > 0)
        printf("Kept in float, with the error that each would cause alone:\n");
    for (int i = 0; i < done->float_layer_count; i++)
        printf("  %-9.3g %s\n", done->harms[i], text_printable(done->float_layers[i]));
    for (int i = 0; i < done->integer_end_count; i++)
        printf("'%s' has the scale %.9g and the zero point %d\n", text_printable(done->integer_ends[i]),
               done->scales[i], done->zero_points[i]);
}

static void quantize(const Call *call) {
    rabbet_quantization_mode mode = parse_mode(call->mode);
    check_call(call, mode);
    check_extension(call->output);
    file_check_destination(call->output, call->model);
    Loaded loaded = load_model(call);
    set_options(call, mode, loaded.options);
    Calibration *calibration =
        call->calibration
            ? calibration_open(call->calibration, rabbet_model_graph(loaded.model), loaded.options)
            : NULL;
    const char *latest_task = NULL;
    if (isatty(STDERR_FILENO))
        rabbet_options_set_progress_handler(loaded.options, draw_progress, &latest_task);
    time_t start = time(NULL);
    rabbet_quantization *done = NULL;
    check(rabbet_model_quantize(loaded.model, call->output, loaded.options, &done));
    (call->json ? print_json : print_report)(call, done, size_written(call->output, start));
    rabbet_quantization_free(done);
    calibration_close(calibration);
    load_free(&loaded);
}

const Command quantize_command = {
    .name = "quantize",
    .summary = "Write a model in integers, within an error that you set",
    .examples = "  rabbet quantize model.onnx -o int8.onnx --calibration samples/ --max-error 0.05\n"
                "  rabbet quantize model.pb -o int8.tflite --calibration data.npz --integer-inputs\n"
                "  rabbet quantize bert.onnx -o int8.onnx --mode dynamic\n"
                "  rabbet quantize gpt.onnx -o int4.onnx --mode weights --weights int4\n",
    .option_groups = OPTIONS_QUANTIZE | OPTIONS_JSON,
    .perform = quantize,
};
