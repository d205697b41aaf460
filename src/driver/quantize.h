// From a float model to a quantized file: optimize, calibrate, choose what stays in float, and raise.
#pragma once

#include "driver/load.h"
#include "quantize/report.h"

Error *model_quantize(rabbet_model *model, const char *path, const Options *options, const rabbet_host *host,
                      rabbet_quantization **out_quantization);
