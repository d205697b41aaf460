#include "device/compiler.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

static Error *check(nvrtcResult result) {
    if (result == NVRTC_SUCCESS)
        return NULL;
    return error_create(RABBET_DEVICE_FAILED, "NVRTC failed: %s", nvrtcGetErrorString(result));
}

const char *compiler_identity(Arena *arena) {
    int major = 0;
    int minor = 0;
    error_free(check(nvrtcVersion(&major, &minor)));
    return arena_format(arena, "NVRTC %d.%d, kernels %s", major, minor, kernel_files_digest);
}

static Error *explain(nvrtcProgram program, Error *error) {
    size_t size = 0;
    char *log = nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS ? malloc(size) : NULL;
    if (log && nvrtcGetProgramLog(program, log) == NVRTC_SUCCESS)
        error = error_context(error, "%s", log);
    free(log);
    return error;
}

static Error *take_image(nvrtcProgram program, Bytes *out_image) {
    size_t size = 0;
    TRY(check(nvrtcGetCUBINSize(program, &size)));
    char *image = malloc(size);
    Error *error = image ? check(nvrtcGetCUBIN(program, image)) : error_out_of_memory();
    if (error)
        free(image);
    else
        *out_image = (Bytes){(const uint8_t *)image, size};
    return error;
}

Error *compiler_compile(int architecture, const char *source, Bytes *out_image) {
    nvrtcProgram program = NULL;
    TRY(check(nvrtcCreateProgram(&program, source, "generated.cu", kernel_file_count, kernel_file_texts,
                                 kernel_file_names)));
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    const char *options[] = {target, "--std=c++17", "--device-as-default-execution-space", "--minimal",
                             "--disable-warnings"};
    Error *error = check(nvrtcCompileProgram(program, COUNT_OF(options), options));
    error = error ? explain(program, error) : take_image(program, out_image);
    error_free(check(nvrtcDestroyProgram(&program)));
    return error;
}
