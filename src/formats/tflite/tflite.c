#include "formats/tflite/tflite.h"

#include "formats/tflite/lower/lower.h"
#include "formats/tflite/raise/raise.h"
#include "formats/tflite/read.h"
#include "formats/tflite/state.h"
#include "formats/tflite/write.h"

static bool recognizes_tflite(Bytes bytes) {
    return flat_has_identifier(bytes, TFLITE_IDENTIFIER);
}

static bool recognizes_circle(Bytes bytes) {
    return flat_has_identifier(bytes, CIRCLE_IDENTIFIER);
}

// A quantized op is whole by itself here, so QUANTIZE and DEQUANTIZE are ops like any other. Only those that
// unpack weights belong with their readers, and so do handles, which cannot pass between parts.
static Nature nature_of(const Node *node) {
    if (node->input_count == 0 && (node_is(node, "VAR_HANDLE") || node_is(node, "HASHTABLE")))
        return NATURE_CONSTANT;
    const Value *source = node_input(node, 0);
    if (*node->domain || node->input_count != 1 || !source)
        return NATURE_ORDINARY;
    if (node_is(node, "DEQUANTIZE") && node_is(source->producer, "DENSIFY"))
        source = node_input(source->producer, 0);
    bool unpacks = node_is(node, "DEQUANTIZE") || node_is(node, "DENSIFY");
    return unpacks && value_is_constant(source) ? NATURE_CONSTANT : NATURE_ORDINARY;
}

static Error *check_tflite(const Model *model, Arena *scratch) {
    return tflite_check_variant(model, VARIANT_TFLITE, scratch);
}

static Error *check_circle(const Model *model, Arena *scratch) {
    return tflite_check_variant(model, VARIANT_CIRCLE, scratch);
}

static Error *write_file(const Model *model, Arena *scratch, const char *path, const Extension *extension) {
    return tflite_write(model, extension == circle_format.extensions ? VARIANT_CIRCLE : VARIANT_TFLITE,
                        scratch, path);
}

static int tflite_opset(const Model *source) {
    (void)source;
    return TFLITE_OPSET;
}

static int circle_opset(const Model *source) {
    (void)source;
    return CIRCLE_OPSET;
}

#define SHARED_MEMBERS                                                                                \
    .has_signatures = true, .read = tflite_read, .supports = tflite_supports, .nature_of = nature_of, \
    .lower = tflite_lower, .raise = tflite_raise, .unwanted_passes = tflite_unwanted_passes,          \
    .has_channels_last = true, .check_part = tflite_check_part, .write = write_file

const Format tflite_format = {
    .name = "tflite",
    .recognizes = recognizes_tflite,
    .natural_opset = tflite_opset,
    .extensions = (const Extension[]){{".tflite"}, {0}},
    .check_expressible = check_tflite,
    SHARED_MEMBERS,
};

const Format circle_format = {
    .name = "circle",
    .recognizes = recognizes_circle,
    .natural_opset = circle_opset,
    .extensions = (const Extension[]){{".circle"}, {0}},
    .check_expressible = check_circle,
    SHARED_MEMBERS,
};
