#include "base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/common.h"

// The word at `position` in the file's first line, as a number; 0 if it is none, as "max" is.
static int64_t read_number(const char *path, int position) {
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char line[64];
    const char *word = fgets(line, sizeof line, file);
    fclose(file);
    for (; word && position > 0; position--)
        word = strchr(word + 1, ' ');
    return word ? strtoll(word, NULL, 10) : 0;
}

static int64_t quota_in_processors(int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? divide_up(quota, period) : INT_MAX;
}

int processors_available(void) {
    cpu_set_t allowed;
    int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                        : sysconf(_SC_NPROCESSORS_ONLN);
    int64_t version_2 = quota_in_processors(read_number("/sys/fs/cgroup/cpu.max", 0),
                                            read_number("/sys/fs/cgroup/cpu.max", 1));
    int64_t version_1 = quota_in_processors(read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0),
                                            read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0));
    int64_t quota = MIN(version_1, version_2);
    return (int)CLAMP(count, 1, quota);
}

size_t memory_available(void) {
    static const char *const limits[] = {"/sys/fs/cgroup/memory.max",
                                         "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    struct sysinfo machine;
    if (sysinfo(&machine) != 0)
        return SIZE_MAX;
    size_t bytes = machine.totalram * machine.mem_unit;
    for (int i = 0; i < COUNT_OF(limits); i++) {
        size_t limit = read_number(limits[i], 0);
        bytes = limit > 0 ? MIN(bytes, limit) : bytes;
    }
    return bytes + machine.totalswap * machine.mem_unit;
}
