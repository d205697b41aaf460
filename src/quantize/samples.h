// Running a model on the user's samples, one at a time, and measuring how far it is from the float model.
#pragma once

#include "quantize/request.h"
#include "runtime/session.h"

// Some of the samples, in rising order.
typedef struct Subset {
    enum { ALL_SAMPLES, CALIBRATION_SAMPLES, HELD_OUT_SAMPLES } kind;
    int64_t count;
} Subset;

enum { REMEMBERED_SAMPLES = 1024 };

typedef struct Samples {
    Arena *arena;
    const Request *request;
    Session *reference; // of the float model
    const rabbet_tensor **inputs;
    const char *name; // of the sample that was read last
    char numbered_name[32];
    // The float model's outputs for the first samples, up to a fixed amount of memory.
    Tensor *answers[REMEMBERED_SAMPLES];
    size_t answer_bytes;
} Samples;

// Reads every sample once, and refuses any that is empty, is not finite or does not fit the model.
Error *samples_open(Arena *arena, const Request *request, Session *reference, Samples **out_samples);

// With a largest error to meet, a quarter are held out. Otherwise all are for calibration.
Subset samples_for_calibration(const Samples *samples, int64_t most);
Subset samples_held_out(const Samples *samples);

// Progress is reported under the task's name, unless that is NULL.
Error *samples_run(Samples *samples, Subset subset, Session *session, const char *task);
// The relative error of the worst output, over the whole subset. Infinite if a shape differs.
Error *samples_measure(Samples *samples, Subset subset, Session *session, const char *task,
                       double *out_error);
