// What the files that call CUDA share.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include "device/library.h"

struct Queue {
    Arena *arena;
    const Device *device;
    cudaStream_t stream;
    cudaEvent_t events[2]; // for timing, and for the two halves of the staging buffer
    uint8_t *staging;
    Fault *fault;
    // The libraries are slow to start, so each waits for its first use.
    cublasLtHandle_t blas;
    cudnnHandle_t dnn;
};

// Each library's offer begins with this.
struct Offer {
    Error *(*prepare)(Offer *offer, int variant);
    Error *(*run)(Offer *offer, int variant, void *const *operands);
};

Error *blas_ask(Queue *queue, Arena *arena, const Problem *problem, Offer **out_offer);
Error *dnn_ask(Queue *queue, Arena *arena, const Problem *problem, Offer **out_offer);
