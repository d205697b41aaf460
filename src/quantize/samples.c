#include "quantize/samples.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "graph/convert.h"
#include "graph/tally.h"
#include "runtime/state.h"

enum { HOLD_OUT_PERIOD = 4, MAX_ANSWER_BYTES = 16 << 20, CHUNK = 512 };

// ---- Subsets. The second of every four is held out, so that sorted data is covered evenly. ----

Subset samples_held_out(const Samples *samples) {
    const Request *request = samples->request;
    return (Subset){HELD_OUT_SAMPLES,
                    request->max_error > 0 ? divide_up(request->samples.count - 1, HOLD_OUT_PERIOD) : 0};
}

Subset samples_for_calibration(const Samples *samples, int64_t most) {
    int64_t held_out = samples_held_out(samples).count;
    return (Subset){held_out > 0 ? CALIBRATION_SAMPLES : ALL_SAMPLES,
                    MIN(samples->request->samples.count - held_out, most)};
}

static int64_t index_of(Subset subset, int64_t place) {
    if (subset.kind == ALL_SAMPLES)
        return place;
    return subset.kind == HELD_OUT_SAMPLES ? 1 + place * HOLD_OUT_PERIOD
                                           : place + divide_up(place, HOLD_OUT_PERIOD - 1);
}

// ---- Reading ----

static const Graph *model_graph(const Samples *samples) {
    return program_graph(samples->reference->program);
}

static Error *blame(const Samples *samples, Error *error) {
    return error_context(error, "%s", samples->name);
}

static Error *read_sample(Samples *samples, int64_t index) {
    const SampleSource *source = &samples->request->samples;
    const Graph *graph = model_graph(samples);
    snprintf(samples->numbered_name, sizeof samples->numbered_name, "sample %" PRId64, index);
    samples->name = samples->numbered_name;
    memset(samples->inputs, 0, graph->inputs.count * sizeof(rabbet_tensor *));
    const char *complaint = source->read(source->context, index, samples->inputs, &samples->name);
    REQUIRE(!complaint, "%s: %s", samples->name, complaint);
    for (int i = 0; i < graph_visible_input_count(graph); i++) {
        REQUIRE(samples->inputs[i] && !samples->inputs[i]->device_type,
                "%s: input '%s' must be given, in the host's memory", samples->name,
                graph->inputs.items[i]->name);
    }
    return NULL;
}

static Error *feed(const Samples *samples, Session *session) {
    const Graph *graph = program_graph(session->program);
    state_reset(session);
    for (int i = 0; i < graph_visible_input_count(graph); i++)
        TRY(blame(samples, session_set_input(session, graph->inputs.items[i]->name, samples->inputs[i])));
    return NULL;
}

static Error *run(const Samples *samples, Session *session) {
    TRY(feed(samples, session));
    return blame(samples, session_run(session));
}

// The chunk that starts at an element. It gives the chunk's length.
static int widen_chunk(const Tensor *tensor, int64_t start, double chunk[CHUNK]) {
    int count = (int)MIN(CHUNK, tensor_count(tensor) - start);
    convert_elements(chunk, RABBET_FLOAT64, (const char *)tensor->data + dtype_bytes(tensor->dtype, start),
                     tensor->dtype, count);
    return count;
}

static Error *check_finite(const Tensor *tensor, const char *name) {
    for (int64_t start = 0; dtype_is_float(tensor->dtype) && start < tensor_count(tensor); start += CHUNK) {
        double chunk[CHUNK];
        for (int i = 0, count = widen_chunk(tensor, start, chunk); i < count; i++) {
            REQUIRE(isfinite(chunk[i]), "input '%s' holds %s, at element %" PRId64, name,
                    isnan(chunk[i]) ? "NaN" : "infinity", start + i);
        }
    }
    return NULL;
}

static Error *check_sample(const Samples *samples) {
    const Graph *graph = model_graph(samples);
    TRY(feed(samples, samples->reference));
    bool has_elements = false;
    for (int i = 0; i < graph_visible_input_count(graph); i++) {
        const Tensor *tensor = &samples->inputs[i]->datum.tensor;
        TRY(blame(samples, check_finite(tensor, graph->inputs.items[i]->name)));
        has_elements |= tensor_count(tensor) > 0;
    }
    REQUIRE(has_elements, "%s: the sample is empty", samples->name);
    return NULL;
}

Error *samples_open(Arena *arena, const Request *request, Session *reference, Samples **out_samples) {
    Samples *samples = *out_samples = ARENA_NEW(arena, Samples);
    samples->arena = arena;
    samples->request = request;
    samples->reference = reference;
    samples->inputs = ARENA_ARRAY(arena, const rabbet_tensor *, model_graph(samples)->inputs.count);
    for (int64_t i = 0; i < request->samples.count; i++) {
        TRY(read_sample(samples, i));
        TRY(check_sample(samples));
        progress_report(&request->progress, "Checking the samples", i + 1, request->samples.count);
    }
    return NULL;
}

Error *samples_run(Samples *samples, Subset subset, Session *session, const char *task) {
    for (int64_t place = 0; place < subset.count; place++) {
        TRY(read_sample(samples, index_of(subset, place)));
        TRY(run(samples, session));
        progress_report(&samples->request->progress, task, place + 1, subset.count);
    }
    return NULL;
}

// ---- Measuring ----

static void tally_output(Tally *tally, const Tensor *got, const Tensor *wanted) {
    if (!dtype_in(wanted->dtype, DTYPES_ALL))
        return;
    if (!shape_same(&got->shape, &wanted->shape)) {
        tally->wild_count++;
        return;
    }
    for (int64_t start = 0; start < tensor_count(wanted); start += CHUNK) {
        double gots[CHUNK];
        double wanteds[CHUNK];
        widen_chunk(got, start, gots);
        int count = widen_chunk(wanted, start, wanteds);
        tally_add_pairs(tally, wanteds, gots, count);
    }
}

static void remember_answers(Samples *samples, int64_t index, int count) {
    const rabbet_tensor *outputs = samples->reference->outputs;
    size_t bytes = samples->answer_bytes;
    for (int i = 0; i < count; i++)
        bytes += sizeof(Tensor) + tensor_bytes(&outputs[i].datum.tensor);
    if (index >= REMEMBERED_SAMPLES || bytes > MAX_ANSWER_BYTES)
        return;
    samples->answer_bytes = bytes;
    Tensor *answers = samples->answers[index] = ARENA_ARRAY(samples->arena, Tensor, count);
    for (int i = 0; i < count; i++) {
        answers[i] = outputs[i].datum.tensor;
        answers[i].data = arena_copy(samples->arena, answers[i].data, tensor_bytes(&answers[i]));
    }
}

static Error *measure_one(Samples *samples, int64_t index, Session *session, Tally *tallies, int count) {
    TRY(read_sample(samples, index));
    TRY(run(samples, session));
    const Tensor *answers = index < REMEMBERED_SAMPLES ? samples->answers[index] : NULL;
    if (!answers) {
        TRY(run(samples, samples->reference));
        remember_answers(samples, index, count);
    }
    for (int i = 0; i < count; i++)
        tally_output(&tallies[i], &session->outputs[i].datum.tensor,
                     answers ? &answers[i] : &samples->reference->outputs[i].datum.tensor);
    return NULL;
}

Error *samples_measure(Samples *samples, Subset subset, Session *session, const char *task,
                       double *out_error) {
    int count = graph_visible_output_count(model_graph(samples));
    Arena *scratch = arena_child(samples->arena);
    Tally *tallies = ARENA_ARRAY(scratch, Tally, count);
    for (int64_t place = 0; place < subset.count; place++) {
        TRY(measure_one(samples, index_of(subset, place), session, tallies, count));
        progress_report(&samples->request->progress, task, place + 1, subset.count);
    }
    *out_error = 0;
    for (int i = 0; i < count; i++) {
        // No relative limit can be promised for an output that should be all zeros and is not.
        bool is_unbounded = tallies[i].reference_squares == 0 && tallies[i].error_squares > 0;
        *out_error = MAX(*out_error, is_unbounded ? INFINITY : tally_relative_error(&tallies[i]));
    }
    arena_destroy(scratch);
    return NULL;
}
