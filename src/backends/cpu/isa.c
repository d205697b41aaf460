#include "backends/cpu/isa.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/auxv.h>

extern const Kernels kernels_dot_avx512;
extern const Kernels kernels_avx512;
extern const Kernels kernels_avx2;
extern const Kernels kernels_dot_neon;
extern const Kernels kernels_neon;
extern const Kernels kernels_scalar;
extern const Bf16Kernels bf16_kernels_avx512;
extern const Bf16Kernels bf16_kernels_scalar;

const Kernels *isa_available(int index) {
    const Kernels *available[4] = {0};
    int count = 0;
#if defined(__x86_64__)
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    if (has_avx512 && __builtin_cpu_supports("avx512vnni"))
        available[count++] = &kernels_dot_avx512;
    if (has_avx512)
        available[count++] = &kernels_avx512;
    // Every processor with these two also has F16C.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        available[count++] = &kernels_avx2;
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        available[count++] = &kernels_dot_neon;
    available[count++] = &kernels_neon;
#endif
    available[count++] = &kernels_scalar;
    return index < count ? available[index] : NULL;
}

const Bf16Kernels *isa_bf16(const Kernels *kernels) {
#if defined(__x86_64__)
    if (kernels->gemm == kernels_avx512.gemm && __builtin_cpu_supports("avx512bf16"))
        return &bf16_kernels_avx512;
#endif
    return kernels == &kernels_scalar ? &bf16_kernels_scalar : NULL;
}

Error *isa_choose(const Kernels **out_kernels) {
    // A cap is a vector's width, so any of them means something on any processor.
    static const struct {
        const char *name;
        int lanes;
    } caps[] = {{"avx512", 16}, {"avx2", 8}, {"neon", 4}, {"scalar", 1}};

    *out_kernels = isa_available(0);
    const char *name = getenv("RABBET_ISA");
    if (!name || !*name)
        return NULL;
    for (int i = 0; i < COUNT_OF(caps); i++) {
        if (strcasecmp(name, caps[i].name) != 0)
            continue;
        for (int next = 1; (*out_kernels)->lanes > caps[i].lanes; next++)
            *out_kernels = isa_available(next);
        return NULL;
    }
    return error_invalid("RABBET_ISA is '%s', but must be avx512, avx2, neon or scalar", name);
}
