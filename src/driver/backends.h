// Finds and opens the back ends that the options name.
#pragma once

#include "driver/options.h"

// They stay open as long as the program's arena. One that cannot be opened is left out, with a warning,
// if another follows it; the last one's failure is an error. If a device was opened, `out_fallbacks` gets
// the names of the back ends after the last such.
Error *backends_open(Program *program, const Options *options, const rabbet_host *host,
                     StringVector *out_fallbacks);
// Once the engines are compiled: warns if only the CPU could have used the precision, and has not.
void backends_check_use_of_precision(const Program *program, const Options *options);
// One layout serves the whole graph: that of the first back end that asks for one or takes convolutions.
bool backends_want_channels_last(const Program *program);
