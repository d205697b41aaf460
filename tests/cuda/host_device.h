// What the parts of the host's device share.
#pragma once

#include "device/library.h"

// Does the work, or adds it to the recording in progress. The arguments are copied.
Error *host_submit(Queue *queue, void (*work)(const void *subject, Grid grid, const void *arguments),
                   const void *subject, Grid grid, const void *arguments, size_t bytes);
// Whether the environment variable HOST_DEVICE_FAILS names this call.
bool host_should_fail(const char *call);
