// What this process may use of the machine, or of its container.
#pragma once

#include <stddef.h>

// The processors in the affinity mask, or fewer if the container's CPU quota is lower. At least 1.
int processors_available(void);
// The bytes of memory and swap, or fewer if the container's limit is lower.
size_t memory_available(void);
