#include "prepare.h"

#include <math.h>

#include "build.h"
#include "cache.h"
#include "weights.h"

// A later method must win by more than the noise of a timing.
#define CLEAR_WIN 0.98

typedef struct Preparation {
    Plan *plan;
    const rabbet_call *call;
    Context *context;
    Arena *scratch;
} Preparation;

// Layers of the same sizes share an offer.
static Error *find_offer(const Preparation *preparation, Launch *launch) {
    Plan *plan = preparation->plan;
    const uint8_t *bytes = (const uint8_t *)launch->problem;
    char *key = ARENA_ARRAY(plan->arena, char, 2 * sizeof(Problem) + 1);
    for (size_t i = 0; i < 2 * sizeof(Problem); i++)
        key[i] = (char)('a' + (bytes[i / 2] >> i % 2 * 4 & 0xF));
    Offer *offer = map_get(&plan->offers, key);
    if (!offer) {
        TRY(library_ask(plan->stream->queue, plan->arena, launch->problem, &offer));
        map_put(plan->arena, &plan->offers, key, offer);
    }
    launch->offer = offer;
    return NULL;
}

static Error *run_once(const Preparation *preparation, const Method *method) {
    Launch *first = method->launches[0];
    if (first->problem && !first->offer)
        TRY(find_offer(preparation, first));
    if (first->problem)
        TRY(library_prepare(first->offer, method->variant));
    Kernels kernels = {0};
    kernels_collect(preparation->scratch, &kernels, method);
    TRY(kernels_build(preparation->context, preparation->scratch, kernels));
    for (int i = 0; i < COUNT_OF(method->launches) && method->launches[i]; i++)
        TRY(weights_provide(preparation->plan, preparation->scratch, method->launches[i]));
    return method_run(preparation->plan, method);
}

// A library that refuses is no failure: the step has other methods.
static Error *try_method(const Preparation *preparation, const Method *method, bool *out_works) {
    Error *error = run_once(preparation, method);
    *out_works = !error;
    return library_forgive(error);
}

// ---- Choices ----

static void keep_choice(Context *context, const Step *step, int index) {
    map_put(context->arena, &context->choices, arena_string(context->arena, step->key),
            arena_copy(context->arena, &index, sizeof index));
}

static const Method *known_choice(const Preparation *preparation, const Step *step) {
    Context *context = preparation->context;
    if (step->methods.count == 1)
        return step->methods.items;
    const int *kept = map_get(&context->choices, step->key);
    if (kept)
        return &step->methods.items[*kept];
    Bytes stored = cache_read(context, preparation->scratch, step->key);
    if (!stored.data || stored.data[0] >= step->methods.count)
        return NULL;
    keep_choice(context, step, stored.data[0]);
    return &step->methods.items[stored.data[0]];
}

static Error *race(const Preparation *preparation, const Step *step, const Method **out_winner) {
    const Method *end = step->methods.items + step->methods.count;
    double best = INFINITY;
    for (const Method *method = step->methods.items; method < end; method++) {
        bool works = false;
        double seconds = INFINITY;
        if (!method->is_last_resort)
            TRY(try_method(preparation, method, &works));
        if (works)
            TRY(library_forgive(method_time(preparation->plan, method, &seconds)));
        if (seconds < best * CLEAR_WIN) {
            best = seconds;
            *out_winner = method;
        }
    }
    for (const Method *method = step->methods.items; method < end && !*out_winner; method++) {
        bool works = false;
        TRY(try_method(preparation, method, &works));
        *out_winner = works ? method : NULL;
    }
    return *out_winner ? NULL : error_create(RABBET_DEVICE_FAILED, "nothing could run %s", end[-1].name);
}

static Error *choose(const Preparation *preparation, Step *step) {
    const Method *method = known_choice(preparation, step);
    bool works = false;
    if (method)
        TRY(try_method(preparation, method, &works));
    if (!works) {
        method = NULL;
        TRY(race(preparation, step, &method));
        uint8_t index = (uint8_t)(method - step->methods.items);
        keep_choice(preparation->context, step, index);
        cache_write(preparation->context, preparation->scratch, step->key, (Bytes){&index, 1});
    }
    step->chosen = method;
    return NULL;
}

// ---- The whole ----

static Error *build_likely_kernels(const Preparation *preparation) {
    Kernels kernels = {0};
    for (int i = 0; i < preparation->plan->steps.count; i++) {
        const Step *step = &preparation->plan->steps.items[i];
        const Method *known = known_choice(preparation, step);
        for (int j = 0; j < step->methods.count; j++) {
            const Method *method = &step->methods.items[j];
            if (known ? method == known : !method->is_last_resort)
                kernels_collect(preparation->scratch, &kernels, method);
        }
    }
    return kernels_build(preparation->context, preparation->scratch, kernels);
}

static Error *prepare_steps(const Preparation *preparation) {
    Plan *plan = preparation->plan;
    TRY(build_likely_kernels(preparation));
    for (int i = 0; i < plan->steps.count; i++) {
        if (preparation->call->is_cancelled(preparation->call))
            return NULL;
        arena_reset(preparation->scratch);
        TRY(choose(preparation, &plan->steps.items[i]));
    }
    for (int i = 0; i < REPLAYS_PER_PLAN; i++)
        plan->replays[i].addresses = ARENA_ARRAY(plan->arena, void *, plan->boundary.count + 1);
    plan->is_prepared = true;
    return NULL;
}

static Error *prepare(void *argument) {
    Preparation *preparation = argument;
    preparation->scratch = arena_child(preparation->plan->arena);
    Error *error = prepare_steps(preparation);
    arena_destroy(preparation->scratch);
    return error;
}

Error *plan_prepare(Plan *plan, const rabbet_call *call) {
    Context *context = plan->stream->context;
    return context_enter(context, prepare, &(Preparation){plan, call, context});
}
