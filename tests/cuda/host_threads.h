// Runs a kernel's threads on the host, one block at a time. Threads that wait for one another are fibers.
#pragma once

// What a kernel sees, through the intrinsics.cuh of this folder.
typedef struct HostThread {
    int thread;
    int block;
    void *shared;
    void (*await_block)(struct HostThread *self);
    // Waits for the warp. Each of its threads shows some memory, which the others may read until the next
    // call.
    const void *const *(*meet_warp)(struct HostThread *self, const void *shown);
} HostThread;

typedef void (*HostKernel)(HostThread *thread, const void *arguments);

#ifndef __cplusplus
#include "device/device.h"

void host_run_grid(HostKernel kernel, Grid grid, const void *arguments);
#endif
