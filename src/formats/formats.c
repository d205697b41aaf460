#include "formats/formats.h"

#include <strings.h>

#include "base/text.h"
#include "formats/engine/engine.h"
#include "formats/foreign.h"
#include "formats/onnx/onnx.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/tflite.h"

static const Format *const formats[] = {&engine_format, &tflite_format, &circle_format, &tensorflow_format,
                                        &onnx_format};

static const Format *recognize(Bytes bytes) {
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i]->recognizes(bytes))
            return formats[i];
    }
    return NULL;
}

Error *format_detect(Bytes bytes, const Format **out_format) {
    *out_format = recognize(bytes);
    if (*out_format)
        return NULL;
    REQUIRE(!onnx_is_tensor(bytes), "this is an ONNX tensor, not a model");
    return foreign_explain_model(bytes);
}

Error *format_read_tensor(Arena *arena, Bytes bytes, Tensor *out_tensor) {
    Error *error = onnx_read_tensor(arena, bytes, out_tensor);
    if (!error || error->status == RABBET_OUT_OF_MEMORY)
        return error;
    const Format *format = recognize(bytes);
    if (!format && onnx_is_tensor(bytes))
        return foreign_note_zeros(error, bytes);
    error_free(error);
    return format ? error_unsupported("this is a model (%s), not a tensor", format->name)
                  : foreign_explain_tensor(bytes);
}

Error *format_for_path(Arena *scratch, const char *path, const Format **out_format,
                       const Extension **out_extension) {
    const char *dot = strrchr(path, '.');
    const char *suffix = dot ? dot : "";
    StringVector suffixes = {0};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        for (const Extension *extension = formats[i]->extensions; extension->suffix; extension++) {
            if (strcasecmp(suffix, extension->suffix) == 0) {
                *out_format = formats[i];
                *out_extension = extension;
                return NULL;
            }
            VECTOR_PUSH(scratch, &suffixes, extension->suffix);
        }
    }
    if (strcasecmp(suffix, ".onnxtxt") == 0)
        return error_unsupported(".onnxtxt is for ONNX's other text syntax, which Rabbet does not write; "
                                 ".textproto gives the text form of the protobuf");
    return error_invalid("the extension decides the format, and those that Rabbet writes are %s",
                         text_join(scratch, &suffixes, "", NAMES_IN_A_MESSAGE));
}
