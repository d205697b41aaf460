// Where the time of one run goes, kernel by kernel.
#pragma once

#include "json.h"
#include "runner.h"

typedef struct Profile {
    rabbet_timing *timings;
    int count;
    double seconds; // of the whole run
} Profile;

// Profiles several runs and keeps the median one, so that a disturbed run does not mislead.
Profile profile_record(const Runner *runner, int runs);

// {"kernels": [...], "ops": [...]}, each slowest first.
json_t *profile_report(const Profile *profile);
void profile_print(const json_t *report);

// In the Trace Event format, which Perfetto and chrome://tracing read.
void profile_write_trace(const Profile *profile, const char *path);
