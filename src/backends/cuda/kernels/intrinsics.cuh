// All that the kernels ask of the hardware. The tests have a file of this name that does the same on the
// host.
#pragma once

#define DEVICE __device__ __forceinline__
#define KERNEL \
    extern "C" __global__ void __launch_bounds__(THREADS) run(const __grid_constant__ Arguments given)

DEVICE int thread_index() {
    return threadIdx.x;
}

DEVICE int block_index() {
    return blockIdx.x;
}

DEVICE void *shared_memory() {
    extern __shared__ __align__(16) char memory[];
    return memory;
}

DEVICE void await_block() {
    __syncthreads();
}

// A kernel may start while the one before it is ending. Until this returns it may only read weights.
DEVICE void await_inputs() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The value of the thread in this warp whose index differs in these bits.
DEVICE float exchange(float value, int bits) {
    return __shfl_xor_sync(0xFFFFFFFF, value, bits);
}

DEVICE float from_bits(unsigned bits) {
    return __uint_as_float(bits);
}

DEVICE float quick_exp(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504F));
    return power;
}

// ---- The 16-bit floats ----

struct Half {
    unsigned short bits;
};

struct Brain {
    unsigned short bits;
};

DEVICE float widen(Half x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

DEVICE void put(Half &to, float x) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
}

DEVICE void put(Brain &to, float x) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
}

DEVICE unsigned pair_of(Half, float low, float high) {
    unsigned pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE unsigned pair_of(Brain, float low, float high) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// ---- Copies to shared memory that run in the background ----

DEVICE unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

// Sixteen bytes, or as many zeros.
DEVICE void start_copy(void *to, const void *from, bool is_present) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                 "r"(is_present ? 16 : 0)
                 : "memory");
}

DEVICE void end_copy_group() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int GROUPS_LEFT> DEVICE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(GROUPS_LEFT) : "memory");
}

// ---- The tensor cores, which a whole warp uses together ----

// Four 8 x 8 matrices, of which each thread names a row. Thread t gets two neighbours in row t / 4 of each.
DEVICE void load_matrices(unsigned (&to)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

DEVICE void load_matrices_transposed(unsigned (&to)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// Adds a 16 x 16 matrix times a 16 x 8 one. Thread t has columns 2 (t % 4) and the next, of rows t / 4 and
// t / 4 + 8.
#define DEFINE_MULTIPLY_ADD(Element, type)                                                             \
    DEVICE void multiply_add(Element, float(&sums)[4], const unsigned(&left)[4], unsigned top,         \
                             unsigned bottom) {                                                        \
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
                     : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(top), "r"(bottom)); \
    }

DEFINE_MULTIPLY_ADD(Half, "f16")
DEFINE_MULTIPLY_ADD(Brain, "bf16")
