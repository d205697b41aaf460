// One pool serves every engine, as one of TensorFlow's serves every op, and it has as many threads as that.
#pragma once

#include "api.h"

rabbet_error *threads_share(rabbet_options *options, TF_OpKernelContext *context);
