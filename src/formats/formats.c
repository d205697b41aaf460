#include "formats/formats.h"

#include "formats/foreign.h"
#include "formats/onnx/onnx.h"

static const Format *const formats[] = {&onnx_format};

Error *format_detect(Bytes bytes, const Format **out_format) {
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i]->recognizes(bytes)) {
            *out_format = formats[i];
            return NULL;
        }
    }
    return foreign_explain(bytes);
}
