#include "formats/onnx/onnx.h"

#include "formats/onnx/lower/functions.h"
#include "formats/onnx/lower/lower.h"
#include "formats/onnx/raise/raise.h"
#include "formats/onnx/read.h"
#include "formats/onnx/write.h"
#include "wire/protobuf_fields.h"

enum { IR_VERSION_TAG = 0x08, TELLING_FIELD_COUNT = 3, DIMS_FIELD = 1, DATA_TYPE_FIELD = 2 };

// Its dimensions are followed by a number, where a model of any protobuf format has text or a message.
bool onnx_is_tensor(Bytes bytes) {
    for (Record record; bytes.size > 0 && scan_record(&bytes, &record) == SCAN_DONE;) {
        if (record.number != DIMS_FIELD)
            return record.number == DATA_TYPE_FIELD && record.wire_type == WIRE_VARINT;
    }
    return false;
}

// ONNX has no signature, but writers begin with ir_version, and other files seldom fit the schema for long.
static bool recognizes(Bytes bytes) {
    if (onnx_is_tensor(bytes))
        return false;
    ProtoGlance glance = proto_glance(&onnx_model_schema, bytes);
    if (glance.known_fields >= TELLING_FIELD_COUNT || proto_is_text(&onnx_model_schema, bytes))
        return true;
    // A TensorFlow SavedModel begins as if with version 1.
    return !glance.has_misfit && bytes.size > 0 && bytes.data[0] == IR_VERSION_TAG &&
           (bytes.size == 1 || bytes.data[1] != 1);
}

static Nature nature_of(const Node *node) {
    static const struct {
        const char *op_name;
        Nature nature;
    } natures[] = {
        {"Constant", NATURE_CONSTANT},
        {"Identity", NATURE_FREE},
        {"QuantizeLinear", NATURE_QUANTIZE},
        {"DequantizeLinear", NATURE_DEQUANTIZE},
    };
    bool is_standard = !*node->domain || text_equal(node->domain, "com.microsoft");
    for (int i = 0; i < COUNT_OF(natures) && is_standard; i++) {
        if (node_is(node, natures[i].op_name))
            return natures[i].nature == NATURE_CONSTANT && node->input_count > 0 ? NATURE_ORDINARY
                                                                                 : natures[i].nature;
    }
    return NATURE_ORDINARY;
}

// .pb and .pbtxt are TensorFlow's.
static const Extension extensions[] = {
    {".onnx"},
    {".textproto", .is_text = true},
    {".prototxt", .is_text = true},
    {".txtpb", .is_text = true},
    {".txtproto", .is_text = true},
    {0},
};

static Error *read_and_survey(Model *model, const ModelFile *file) {
    TRY(onnx_read(model, file));
    functions_survey(model);
    return NULL;
}

const Format onnx_format = {
    .name = "onnx",
    .has_opsets = true,
    .recognizes = recognizes,
    .read = read_and_survey,
    .supports = onnx_supports,
    .callee = onnx_callee,
    .nature_of = nature_of,
    .lower = onnx_lower,
    .extensions = extensions,
    .write = onnx_write,
    .raise = onnx_raise,
    .natural_opset = onnx_natural_opset,
    .unwanted_passes = onnx_unwanted_passes,
};
