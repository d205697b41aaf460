#include "formats/tflite/tflite.h"

#include "formats/tflite/lower/lower.h"
#include "formats/tflite/read.h"
#include "formats/tflite/schema.h"

static bool recognizes_tflite(Bytes bytes) {
    return flat_has_identifier(bytes, TFLITE_IDENTIFIER);
}

static bool recognizes_circle(Bytes bytes) {
    return flat_has_identifier(bytes, CIRCLE_IDENTIFIER);
}

// A quantized op is whole by itself here, so QUANTIZE and DEQUANTIZE are ops like any other. Only those that
// unpack weights belong with their readers.
static Nature nature_of(const Node *node) {
    const Value *source = node_input(node, 0);
    if (*node->domain || node->input_count != 1 || !source)
        return NATURE_ORDINARY;
    if (node_is(node, "DEQUANTIZE") && node_is(source->producer, "DENSIFY"))
        source = node_input(source->producer, 0);
    bool unpacks = node_is(node, "DEQUANTIZE") || node_is(node, "DENSIFY");
    return unpacks && value_is_constant(source) ? NATURE_CONSTANT : NATURE_ORDINARY;
}

#define SHARED_MEMBERS                                                                              \
    .has_signatures = true, .read = tflite_read, .supports = tflite_supports, .nature_of = nature_of, \
    .lower = tflite_lower

const Format tflite_format = {
    .name = "tflite",
    .recognizes = recognizes_tflite,
    .extensions = (const Extension[]){{0}},
    SHARED_MEMBERS,
};

const Format circle_format = {
    .name = "circle",
    .recognizes = recognizes_circle,
    .extensions = (const Extension[]){{0}},
    SHARED_MEMBERS,
};
