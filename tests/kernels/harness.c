#include "kernels/harness.h"

#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

enum { GUARD_BYTES = 256, GUARD = 0xFF }; // as floats, the guard bytes are NaN

typedef struct Guarded {
    uint8_t *mapping;
    size_t mapped_bytes;
    uint8_t *data;
} Guarded;

int64_t harness_between(Harness *harness, int64_t low, int64_t high) {
    return low + (int64_t)random_below(&harness->seed, high - low + 1);
}

static void release_guarded(void *resource) {
    const Guarded *guarded = resource;
    for (int i = 1; i <= GUARD_BYTES; i++)
        assert_int_equal(guarded->data[-i], GUARD);
    munmap(guarded->mapping, guarded->mapped_bytes);
}

void *harness_bytes(Harness *harness, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t usable = (size_t)round_up((int64_t)(bytes + GUARD_BYTES), (int64_t)page);
    uint8_t *mapping = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(mapping != MAP_FAILED);
    assert_int_equal(mprotect(mapping + usable, page, PROT_NONE), 0);
    memset(mapping, GUARD, usable);
    Guarded *guarded = ARENA_NEW(harness->arena, Guarded);
    *guarded = (Guarded){mapping, usable + page, mapping + usable - bytes};
    arena_defer(harness->arena, release_guarded, guarded);
    return guarded->data;
}

float *harness_floats(Harness *harness, int64_t count) {
    float *floats = harness_bytes(harness, count * sizeof(float));
    random_floats(&harness->seed, floats, count);
    return floats;
}

uint8_t *harness_random_bytes(Harness *harness, int64_t count) {
    static const uint8_t extremes[] = {0, 127, 128, 255};
    uint8_t *bytes = harness_bytes(harness, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t number = harness_between(harness, 0, 511);
        bytes[i] = number < 256 ? (uint8_t)number : extremes[number % 4];
    }
    return bytes;
}

void harness_compare(const char *what, int64_t index, float actual, double expected, double absolute,
                     double relative) {
    if (actual == (float)expected || (isnan(actual) && isnan(expected)))
        return;
    if (!isfinite(expected) || !(fabs(actual - expected) <= absolute + relative * fabs(expected)))
        fail_msg("%s: element %lld is %.9g, but should be %.9g", what, (long long)index, actual, expected);
}

void harness_time(const Harness *harness, const char *label, double work, const char *unit,
                  void (*run)(void *context), void *context) {
    double best = INFINITY;
    for (double end = clock_seconds() + 0.05; clock_seconds() < end;) {
        double start = clock_seconds();
        run(context);
        double seconds = clock_seconds() - start;
        best = MIN(best, seconds);
    }
    printf("%-7s %-44s %10.2f us %8.2f G%s/s\n", harness->kernels->name, label, best * 1e6,
           work / best * 1e-9, unit);
}
