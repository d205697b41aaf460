// The choice of precision: which units stay in float, so that the model meets an error.
//
// Each unit's harm is the error with it alone quantized. The most harmful are kept in float, as few as
// bisection finds to be enough, and then some of them are tried as integers again.
#pragma once

#include "quantize/samples.h"
#include "quantize/survey.h"

// Builds the model for a choice, and measures it as samples_measure does.
typedef Error *(*Trial)(void *context, const bool *choice, Subset subset, const char *task,
                        double *out_error);

typedef struct Suspect {
    const Unit *unit;
    double harm;
} Suspect;

typedef struct Search {
    Survey *survey;
    Samples *samples; // NULL if there are none
    Trial trial;
    void *context;

    // What was found:
    bool *choice;
    double error;
    int64_t measured_count;
    VECTOR(Suspect) kept; // in float, the most harmful first
} Search;

// Tries a few methods of calibration on a few samples, and leaves the survey with the grids of the best.
Error *search_method(Search *search, Method *out_method);
// With no largest error to meet, every unit is chosen.
Error *search_choice(Search *search);
