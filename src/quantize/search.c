#include "quantize/search.h"

#include <math.h>
#include <stdlib.h>

enum {
    HARM_SAMPLES = 4,      // ranking needs few, since neighbours in the ranking are alike anyway
    METHOD_SAMPLES = 16,   // also for the error that is reported when none is to be met
    MAX_HARM_TRIALS = 128, // past that, neighbours are tried together and share their harm
    MAX_SECOND_CHANCES = 8,
    CONFIRMING_SAMPLES = 64,
};

// How far the calibration samples may exceed an error that those held out have met.
#define LUCK_ALLOWED 1.2

static bool *create_choice(const Search *search, bool is_quantized) {
    const Survey *survey = search->survey;
    bool *choice = ARENA_ARRAY(survey->arena, bool, survey->units.count);
    for (int i = 0; i < survey->units.count; i++)
        choice[i] = is_quantized;
    return choice;
}

static bool *choose_all(const Search *search) {
    bool *choice = create_choice(search, true);
    survey_settle(search->survey, choice);
    return choice;
}

Error *search_method(Search *search, Method *out_method) {
    static const Method methods[] = {
        {METHOD_MINMAX}, {METHOD_PERCENTILE, 99.999}, {METHOD_PERCENTILE, 99.99}};
    Subset subset = samples_for_calibration(search->samples, METHOD_SAMPLES);
    double least = INFINITY;
    *out_method = methods[0];
    for (int i = 0; i < COUNT_OF(methods); i++) {
        double error = 0;
        survey_set_grids(search->survey, methods[i]);
        TRY(search->trial(search->context, choose_all(search), subset, NULL, &error));
        if (error < least) {
            least = error;
            *out_method = methods[i];
        }
        progress_report(&search->samples->request->progress, "Choosing a method", i + 1, COUNT_OF(methods));
    }
    survey_set_grids(search->survey, *out_method);
    return NULL;
}

// ---- Ranking ----

static int compare_suspects(const void *one, const void *other) {
    const Suspect *a = one;
    const Suspect *b = other;
    return a->harm != b->harm ? (a->harm < b->harm ? 1 : -1) : a->unit->index - b->unit->index;
}

static Error *rank_units(Search *search) {
    const Survey *survey = search->survey;
    for (int i = 0; i < survey->units.count; i++) {
        if (search->choice[i] && survey->units.items[i]->role != ROLE_MOVER)
            VECTOR_PUSH(survey->arena, &search->kept, (Suspect){survey->units.items[i]});
    }
    Suspect *suspects = search->kept.items;
    int count = search->kept.count;
    int together = (int)divide_up(count, MAX_HARM_TRIALS);
    Subset subset = samples_for_calibration(search->samples, HARM_SAMPLES);
    for (int begin = 0; begin < count; begin += together) {
        int end = MIN(begin + together, count);
        bool *choice = create_choice(search, false);
        for (int i = begin; i < end; i++)
            choice[suspects[i].unit->index] = true;
        double harm = 0;
        TRY(search->trial(search->context, choice, subset, NULL, &harm));
        for (int i = begin; i < end; i++)
            suspects[i].harm = harm;
        progress_report(&search->samples->request->progress, "Measuring each layer's harm", end, count);
    }
    qsort(suspects, count, sizeof(Suspect), compare_suspects);
    return NULL;
}

// ---- Meeting the error ----

typedef struct Attempt {
    int kept_count;
    int spared; // the place of one among those that is quantized all the same, or -1
    double error;
    bool is_met;
} Attempt;

// A few samples may all be easy ones, and a search would seize on that.
static Error *confirm(const Search *search, const bool *choice, Attempt *attempt) {
    double max_error = search->samples->request->max_error;
    attempt->is_met = attempt->error <= max_error;
    if (!attempt->is_met)
        return NULL;
    double error = 0;
    Subset subset = samples_for_calibration(search->samples, CONFIRMING_SAMPLES);
    TRY(search->trial(search->context, choice, subset, NULL, &error));
    attempt->is_met = error <= LUCK_ALLOWED * max_error;
    attempt->error = attempt->is_met ? attempt->error : error;
    return NULL;
}

// An attempt that meets the error becomes the search's choice.
static Error *try_keeping(Search *search, Attempt *attempt) {
    bool *choice = create_choice(search, true);
    for (int i = 0; i < attempt->kept_count; i++)
        choice[search->kept.items[i].unit->index] = i == attempt->spared;
    survey_settle(search->survey, choice);
    TRY(search->trial(search->context, choice, samples_held_out(search->samples), NULL, &attempt->error));
    TRY(confirm(search, choice, attempt));
    if (attempt->is_met) {
        search->choice = choice;
        search->error = attempt->error;
    }
    return NULL;
}

// A model with no weights quantized would be no answer.
static int most_that_can_be_kept(const Search *search) {
    int count = search->kept.count - 1;
    while (count > 0 && !unit_has_weights(search->kept.items[count].unit))
        count--;
    return count;
}

static Error *bisect(Search *search) {
    const Request *request = search->samples->request;
    Attempt enough = {most_that_can_be_kept(search), -1};
    TRY(try_keeping(search, &enough));
    REQUIRE(enough.is_met,
            "an error of %g cannot be met: it is %.3g even with only the least harmful layer quantized, "
            "and %.3g with all",
            request->max_error, enough.error, search->error);
    int total = (int)ceil(log2(MAX(enough.kept_count, 1)));
    for (int too_few = 0, step = 1; enough.kept_count - too_few > 1; step++) {
        Attempt middle = {(too_few + enough.kept_count) / 2, -1};
        TRY(try_keeping(search, &middle));
        if (middle.is_met)
            enough = middle;
        else
            too_few = middle.kept_count;
        progress_report(&request->progress, "Choosing layers", enough.kept_count - too_few > 1 ? step : total,
                        total);
    }
    search->kept.count = enough.kept_count;
    return NULL;
}

// The last that was kept is needed. But one before it may have looked worse on a few samples than it is.
static Error *give_second_chances(Search *search) {
    Suspect *suspects = search->kept.items;
    int first = search->kept.count - 2;
    int total = MIN(first + 1, MAX_SECOND_CHANCES);
    for (int step = 0; step < total; step++) {
        Attempt attempt = {search->kept.count, first - step};
        TRY(try_keeping(search, &attempt));
        if (attempt.is_met) {
            search->kept.count--;
            memmove(&suspects[attempt.spared], &suspects[attempt.spared + 1],
                    (search->kept.count - attempt.spared) * sizeof(Suspect));
        }
        progress_report(&search->samples->request->progress, "Trying layers again", step + 1, total);
    }
    return NULL;
}

Error *search_choice(Search *search) {
    search->choice = choose_all(search);
    if (!search->samples)
        return NULL;
    double max_error = search->samples->request->max_error;
    Subset subset = max_error > 0 ? samples_held_out(search->samples)
                                  : samples_for_calibration(search->samples, METHOD_SAMPLES);
    search->measured_count = subset.count;
    TRY(search->trial(search->context, search->choice, subset, "Measuring the error", &search->error));
    if (max_error == 0)
        return NULL;
    Attempt all = {.error = search->error};
    TRY(confirm(search, search->choice, &all));
    if (all.is_met)
        return NULL;
    search->error = all.error;
    TRY(rank_units(search));
    TRY(bisect(search));
    return give_second_chances(search);
}
