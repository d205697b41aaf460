#include "formats/onnx/onnx.h"

#include "formats/onnx/lower/lower.h"
#include "formats/onnx/read.h"

enum { IR_VERSION_TAG = 0x08, TELLING_FIELD_COUNT = 3 };

// ONNX has no signature, but writers begin with ir_version, and other files seldom fit the schema for long.
static bool recognizes(Bytes bytes) {
    ProtoGlance glance = proto_glance(&onnx_model_schema, bytes);
    return glance.known_fields >= TELLING_FIELD_COUNT ||
           (glance.known_fields > 0 && !glance.has_misfit && bytes.data[0] == IR_VERSION_TAG);
}

const Format onnx_format = {
    .name = "onnx",
    .recognizes = recognizes,
    .read = onnx_read,
    .supports = onnx_supports,
    .lower = onnx_lower,
};
