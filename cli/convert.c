#include <stdio.h>

#include "interrupt.h"
#include "load.h"

static void convert(const Call *call) {
    check_extension(call->destination);
    interrupt_watch(call->destination);
    Loaded loaded = load_model(call);
    check(rabbet_model_save(loaded.model, call->destination, loaded.options));
    printf("Wrote %s\n", text_printable(call->destination));
    load_free(&loaded);
}

const Command convert_command = {
    .name = "convert",
    .summary = "Write a model out again: in another format, cut, simplified or at another opset",
    .examples = "  rabbet convert model.onnx simpler.onnx --optimize\n"
                "  rabbet convert model.onnx model.tflite --channels-last\n"
                "  rabbet convert saved_model exported.onnx\n"
                "  rabbet convert model.tflite model.circle\n"
                "  rabbet convert model.onnx trunk.onnx --outputs features --dim batch=1\n",
    .takes_destination = true,
    .option_groups = OPTIONS_OPTIMIZE | OPTIONS_CONVERT,
    .perform = convert,
};
