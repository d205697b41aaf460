// From a model to a program: lower, optimize, partition, and compile the engines.
#pragma once

#include "driver/load.h"

// `host` is what modules are given.
Error *model_compile(rabbet_model *model, const Options *options, const rabbet_host *host,
                     Program **out_program);
// Writes the model as an engine file.
Error *model_build(rabbet_model *model, const char *path, const Options *options, const rabbet_host *host);
